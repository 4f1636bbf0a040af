"""Preserve ImageJ's metadata, so that ImageJ and Fiji open a written stack like its source."""

import re
from typing import Any

import numpy as np
from tifffile import PHOTOMETRIC, TiffPage

from scotopic.data.io.formats.tiff_options import TiffOptions

_TYPES = ("uint8", "uint16", "int16", "float32")
_AXES = re.compile("T?Z?C?YXS?")
_COLOUR_MAP = 320
# The metadata that ImageJ stores in a binary tag. The rest is text in the description.
_BINARY_KEYS = ("Info", "Labels", "Ranges", "LUTs", "ROI", "Overlays", "Properties")
_LAYOUT_KEYS = ("ImageJ", "images", "channels", "slices", "frames", "order", "hyperstack")
_VALUE_KEYS = re.compile(r"min|max|Ranges|cf|c\d|vunit|zeroclip")  # Display and calibration.


def as_imagej(
    page: TiffPage, axes: str, shape: tuple[int, ...], dtype: np.dtype[Any], *, same_units: bool
) -> TiffOptions | None:
    """Return tifffile's options for writing a stack in ImageJ's format, or None if it cannot be.

    `page` is the source file's first page, whose metadata is copied. Display ranges are only copied
    if the new values have the `same_units`. The axes in the returned metadata may be in a different
    order from `axes`.
    """
    source_metadata = page.parent.imagej_metadata or {}
    metadata = described(page, same_units=same_units) | _selected_metadata(
        page, _BINARY_KEYS, same_units
    )
    axes = re.sub("[IQ]", "Z", axes)  # ImageJ opens planes of unknown meaning as depths.
    colour = "S" in axes and page.photometric == PHOTOMETRIC.RGB
    rgb = colour and axes.endswith("S") and shape[-1] == 3 and dtype == np.uint8
    # ImageJ's RGB pixels are 8-bit. It opens any other samples as channels.
    if "S" in axes and not rgb:
        samples = shape[axes.index("S")]
        axes = axes.replace("S", "").replace("YX", "CYX")
        if colour:
            metadata.setdefault("mode", "composite")
        if colour and axes == "CYX" and samples == 3:
            metadata["Labels"] = ["Red", "Green", "Blue"]
    if dtype.name not in _TYPES or not _AXES.fullmatch(axes):
        return None
    if "C" in axes:
        # This is ImageJ's default, whereas tifffile's is grey.
        metadata.setdefault("mode", "color")
    else:
        metadata["hyperstack"] = source_metadata.get("hyperstack", False)
    colour_map = np.ravel(() if page.colormap is None else page.colormap)
    return {
        "metadata": metadata | {"axes": axes},
        "photometric": "rgb" if rgb else "minisblack",
        "extratags": [(_COLOUR_MAP, "H", len(colour_map), colour_map, False)]
        if len(colour_map)
        else [],
        "software": False,  # ImageJ would show it as the image's own information.
    }


def described(page: TiffPage, *, same_units: bool) -> dict[str, str | float]:
    """Return the units, spacings and display settings in the ImageJ description of `page`'s file.

    Display ranges and value calibration are left out unless `same_units` is true.
    """
    others = (*_BINARY_KEYS, *_LAYOUT_KEYS)
    names = tuple(name for name in page.parent.imagej_metadata or () if name not in others)
    kept = _selected_metadata(page, names, same_units).items()
    return {name: _escaped(value) for name, value in kept if isinstance(value, str | int | float)}


def _selected_metadata(page: TiffPage, names: tuple[str, ...], same_units: bool) -> dict[str, Any]:
    """Select ImageJ's metadata by name, without display ranges if the units have changed."""
    return {
        name: value
        for name, value in (page.parent.imagej_metadata or {}).items()
        if name in names and (same_units or not _VALUE_KEYS.fullmatch(name))
    }


def _escaped(value: Any) -> Any:
    """Escape the non-ASCII characters in a string as ImageJ does. Return other values unchanged.

    A TIFF's description must be ASCII, and units often contain µ.
    """
    if not isinstance(value, str):
        return value
    return "".join(char if char.isascii() else f"\\u{ord(char):04X}" for char in value)
