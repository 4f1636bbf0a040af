"""Read and build OME (Open Microscopy Environment) metadata: names, physical sizes and channels."""

import re
from collections.abc import Mapping, Sequence
from typing import Any
from xml.etree.ElementTree import Element

from defusedxml import ElementTree

from scotopic.data.io.formats.grids import stride_of
from scotopic.data.io.formats.spacing import spacing_of

Channel = Mapping[str, str | float]  # The attributes of a Channel element, such as Name and Color.
# The attributes of an image and of its pixels, and its channels under "Channel".
ImageFields = Mapping[str, str | float | Sequence[Channel]]

_CHANNEL_ATTRIBUTES = ("Name", "Color", "Fluor", "Emission", "Excitation", "Pinhole")
_STEPS = {letter: (f"PhysicalSize{letter}", "µm") for letter in "ZYX"} | {
    "T": ("TimeIncrement", "s")
}


def fields_in(description: str) -> list[ImageFields]:
    """Parse the OME-XML `description`, and return the metadata fields of each image in it."""
    return list(map(fields_of, ElementTree.fromstring(description).findall(".//{*}Image")))


def fields_of(image: Element) -> ImageFields:
    """Read the fields of an Image element, in the form that tifffile takes for writing."""
    fields: dict[str, str | Sequence[Channel]] = {**_attributes(image.attrib, ("Name",))}
    for pixels in image.findall("{*}Pixels"):
        fields |= _attributes(pixels.attrib, ("PhysicalSize", "TimeIncrement"))
        if channels := pixels.findall("{*}Channel"):
            fields["Channel"] = [
                _attributes(channel.attrib, _CHANNEL_ATTRIBUTES) for channel in channels
            ]
    return fields


def fields_of_part(fields: ImageFields, indices: Mapping[str, Sequence[int]]) -> ImageFields:
    """Return a copy of an image's OME `fields` that describes only some of its planes.

    `indices` maps T, Z and C to the indices that are kept. Other channels are removed. The time and
    depth steps are multiplied by the stride of the indices, or removed if that is uneven.
    """
    part: dict[str, Any] = dict(fields)
    channels = part.pop("Channel", ())
    if max(indices["C"]) < len(channels):
        part["Channel"] = [channels[index] for index in indices["C"]]
    for letter in "TZ":
        name = _STEPS[letter][0]
        if name in part and (stride := stride_of(indices[letter])) != 1:
            step = float(part.pop(name))
            part |= {name: str(step * stride)} if stride else {}
    return part


def _attributes(attributes: dict[str, str], prefixes: tuple[str, ...]) -> dict[str, str]:
    """Select the `attributes` whose names start with one of the `prefixes`."""
    return {name: value for name, value in attributes.items() if name.startswith(prefixes)}


def can_hold(axes: str) -> bool:
    """Return whether one OME-TIFF image can have these `axes`, given in tifffile's letters.

    Besides rows and columns, OME has only T, Z and C. It folds any other axis into the one before
    it, or into an unused one.
    """
    has_unused = not {*"TZC"} <= {*axes}
    first = "[APRHEQ]?" if has_unused else ""
    fits = re.fullmatch(f"{first}([TZC][APRHEQ]?)*(YXS?|SYX)", axes)
    return bool(fits) and len({*axes}) == len(axes)


def spacing_in(fields: ImageFields, letters: str) -> dict[str, float]:
    """Return the step along each of the axes `letters`, in µm or seconds, from OME `fields`."""
    steps = {
        letter: (fields.get(name), fields.get(f"{name}Unit", unit))
        for letter, (name, unit) in _STEPS.items()
    }
    return spacing_of(letters, steps)


def spacing_fields(spacing: Mapping[str, float]) -> dict[str, str | float]:
    """Convert the steps along axes, in µm or seconds, to OME's fields such as PhysicalSizeX."""
    fields: dict[str, str | float] = {}
    for letter, step in spacing.items():
        name, unit = _STEPS[letter]
        fields |= {name: step, f"{name}Unit": unit}
    return fields


def channel_fields(name: str | None, rgb: Sequence[int] | None, **others: float | None) -> Channel:
    """Build the OME attributes of a channel from its name and colour, omitting unknown values.

    OME stores a colour as the signed integer whose bytes are R, G, B and A. `others` are further
    attributes, such as EmissionWavelength.
    """
    colour = int.from_bytes([*rgb, 255], signed=True) if rgb else None
    fields = {"Name": name, "Color": colour, **others}
    return {key: value for key, value in fields.items() if value}
