"""Write a stack so that ImageJ and Fiji open it as they did its source."""

import re
from typing import Any

import numpy as np
from tifffile import PHOTOMETRIC, TiffPage

from scotopic.data.io.formats.tiff_options import TiffOptions

_TYPES = ("uint8", "uint16", "int16", "float32")
_AXES = re.compile("T?Z?C?YXS?")
_COLOUR_MAP = 320
# What ImageJ keeps in a tag of its own. All else is text in the description.
_BINARY = ("Info", "Labels", "Ranges", "LUTs", "ROI", "Overlays", "Properties")
_OF_THE_LAYOUT = ("ImageJ", "images", "channels", "slices", "frames", "order", "hyperstack")
_OF_THE_VALUES = re.compile(r"min|max|Ranges|cf|c\d|vunit|zeroclip")  # Display and calibration.


def as_imagej(
    page: TiffPage, axes: str, shape: tuple[int, ...], dtype: np.dtype[Any], *, same_units: bool
) -> TiffOptions | None:
    """Choose the options for writing a stack in ImageJ's format, or None if that cannot hold it.

    The axes in the options' metadata may be in another order than `axes`.
    """
    known = page.parent.imagej_metadata or {}
    metadata = described(page, same_units=same_units) | _kept(page, _BINARY, same_units)
    axes = re.sub("[IQ]", "Z", axes)  # As ImageJ opens planes of no known meaning.
    colour = "S" in axes and page.photometric == PHOTOMETRIC.RGB
    rgb = colour and axes.endswith("S") and shape[-1] == 3 and dtype == np.uint8
    if "S" in axes and not rgb:  # ImageJ's colour pixels are bytes. It opens others as channels.
        samples = shape[axes.index("S")]
        axes = axes.replace("S", "").replace("YX", "CYX")
        if colour:
            metadata.setdefault("mode", "composite")
        if colour and axes == "CYX" and samples == 3:
            metadata["Labels"] = ["Red", "Green", "Blue"]
    if dtype.name not in _TYPES or not _AXES.fullmatch(axes):
        return None
    if "C" in axes:
        metadata.setdefault("mode", "color")  # ImageJ's default. That of tifffile is grey.
    else:
        metadata["hyperstack"] = known.get("hyperstack", False)
    tint = np.ravel(() if page.colormap is None else page.colormap)
    return {
        "metadata": metadata | {"axes": axes},
        "photometric": "rgb" if rgb else "minisblack",
        "extratags": [(_COLOUR_MAP, "H", len(tint), tint, False)] if len(tint) else [],
        "software": False,  # ImageJ would show it as the image's own information.
    }


def described(page: TiffPage, *, same_units: bool) -> dict[str, str | float]:
    """Read the units, spacings and display settings in the description of `page`'s file."""
    others = (*_BINARY, *_OF_THE_LAYOUT)
    names = tuple(name for name in page.parent.imagej_metadata or () if name not in others)
    kept = _kept(page, names, same_units).items()
    return {name: _escaped(value) for name, value in kept if isinstance(value, str | int | float)}


def _kept(page: TiffPage, names: tuple[str, ...], same_units: bool) -> dict[str, Any]:
    """Select ImageJ's metadata by name, without display ranges if the units have changed."""
    return {
        name: value
        for name, value in (page.parent.imagej_metadata or {}).items()
        if name in names and (same_units or not _OF_THE_VALUES.fullmatch(name))
    }


def _escaped(value: Any) -> Any:
    """A TIFF's description is ASCII, so ImageJ spells the µ of a unit by its number."""
    if not isinstance(value, str):
        return value
    return "".join(one if one.isascii() else f"\\u{ord(one):04X}" for one in value)
