"""Parse the XML files of annotation tools."""

from pathlib import Path
from xml.etree.ElementTree import Element

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import ParseError, fromstring

from scotopic.data.context import LoadContext
from scotopic.data.datasets.manifests.files import read_text
from scotopic.errors import InputError


def read_xml(file: Path, context: LoadContext) -> Element:
    """Parse the XML `file`, and return its root element.

    Raise `InputError` if the file is malformed or declares entities, which could expand without
    limit.
    """
    try:
        return fromstring(read_text(file, context).lstrip())
    except DefusedXmlException:
        raise InputError(
            f"{file} declares XML entities, which are not read. Remove them."
        ) from None
    except ParseError as error:
        raise InputError(f"{file} is cut short or damaged ({error}). Export it again.") from None


def number_in(text: str) -> float:
    """Read a number, which may have a decimal comma."""
    return float(text.replace(",", "."))
