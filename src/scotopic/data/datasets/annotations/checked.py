"""Parse an export's JSON, and validate it against the fields that its format requires."""

from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from scotopic.data.context import LoadContext
from scotopic.data.datasets.manifests.files import read_text
from scotopic.errors import InputError

T = TypeVar("T")


class Entry(BaseModel):
    """The base model for objects in an export's JSON. Numeric ids and names are read as text."""

    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)


def read_checked(path: Path, kind: type[T], form: str, context: LoadContext) -> T:
    """Read the JSON file `path`, and validate it as the type `kind`.

    `form` is the name of the format, for the error message. The result is the parsed object. A file
    that does not fit the type raises `InputError`.
    """
    try:
        return TypeAdapter(kind).validate_json(read_text(path, context))
    except ValidationError as error:
        raise invalid_export_error(error, str(path), form) from None


def invalid_export_error(error: ValidationError, source: str, form: str) -> InputError:
    """Convert a validation `error` into an `InputError` that says where `source` is invalid.

    `form` is the name of the format that was expected.
    """
    first = error.errors(include_input=False)[0]
    place = "".join(f"[{key}]" if isinstance(key, int) else f".{key:.40}" for key in first["loc"])
    if first["type"] == "json_invalid":
        return InputError(f"{source} is cut short or damaged ({first['msg']}). Export it again.")
    where = f", {place.lstrip('.')}" if place else ""
    return InputError(f"{source}{where}: this is not {form} ({first['msg']}). Export it again.")
