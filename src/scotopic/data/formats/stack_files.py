"""Write a stack like the file that it was made from: the same axes, and the same pixel size."""

import re
import struct
import zlib
from pathlib import Path
from typing import IO, Any
from xml.etree import ElementTree

import numpy as np
import tifffile
from PIL import Image
from PIL.PngImagePlugin import PngImageFile

from scotopic.data.formats import png, tiff
from scotopic.data.formats.encode import encoded
from scotopic.data.formats.pillow import orientation_of
from scotopic.data.formats.stacks import Stack
from scotopic.data.formats.tiff_pages import whole_image
from scotopic.data.pixels import Pixels

_OF_IMAGEJ = ("spacing", "unit", "yunit", "zunit", "finterval", "tunit", "fps", "mode")
_OF_THE_FILE = ("shape", "axes", "truncated")
_IMAGEJ_TYPES = ("uint8", "uint16", "int16", "float32")
_IMAGEJ_AXES = re.compile("T?Z?C?YXS?")
_LARGEST_CLASSIC = 2**32 - 2**25
_PNG_HEADER = 33  # The signature and IHDR.
_METRES_PER_INCH = 0.0254


def write_stack(file: IO[bytes], suffix: str, values: Pixels, like: Stack) -> None:
    """`values` have the shape of `like`, and `suffix` names a format that can hold them."""
    source = Path(like.name)
    with source.open("rb") as stream:
        start = stream.read(8)
    if suffix.lower() == ".npy":
        np.save(file, values)
    elif suffix.lower() == ".png":
        (plane,) = like.views(values)
        content = encoded(plane, suffix)
        file.write(content[:_PNG_HEADER] + _density_chunk(source) + content[_PNG_HEADER:])
    elif start.startswith(tiff.SIGNATURES) and like.as_stored:
        with tifffile.TiffFile(source) as original:
            (page, *_), series = whole_image(original)
            options = _resolution(page) | _structure(page, series, values)
        tifffile.imwrite(file, values, **options)
    else:
        if start.startswith(tiff.SIGNATURES):
            with tifffile.TiffFile(source) as original:
                (page, *_), _ = whole_image(original)
                options = _resolution(page)
        else:
            dots = _dots_per_inch(source) if start == png.SIGNATURE or not like.as_stored else None
            options = {"resolution": dots, "resolutionunit": "INCH"} if dots else {}
        colour = like.roles == "CYX" and len(values) == 3
        values = values[0] if like.roles == "CYX" and len(values) == 1 else values
        plain = np.moveaxis(values, 0, 2) if colour else values
        tifffile.imwrite(file, plain, photometric="rgb" if colour else "minisblack", **options)


def _resolution(page: tifffile.TiffPage) -> dict[str, Any]:
    across, down = (page.tags.valueof(name) for name in ("XResolution", "YResolution"))
    if not across or not down or 0 in (*across, *down):
        return {}
    resolution = (down, across) if tiff.orientation_of(page) > 4 else (across, down)
    return {"resolution": resolution, "resolutionunit": page.resolutionunit}


def _structure(
    page: tifffile.TiffPage, series: tifffile.TiffPageSeries, values: Pixels
) -> dict[str, Any]:
    """The options under which readers find the same axes, spacings and units again."""
    original, letters = page.parent, series.axes
    axes = "Q" * (values.ndim - len(letters)) + letters
    options: dict[str, Any] = {"photometric": "minisblack", "metadata": {"axes": axes}}
    if "S" in axes:
        colour = values.shape[axes.index("S")] == 3 and page.photometric == tifffile.PHOTOMETRIC.RGB
        options["photometric"] = "rgb" if colour else "minisblack"
        options["planarconfig"] = "contig" if axes.endswith("S") else "separate"
    if original.is_imagej and series.kind != "ome":
        known = original.imagej_metadata or {}
        options["metadata"] |= {name: _escaped(known[name]) for name in _OF_IMAGEJ if name in known}
        options["metadata"] |= {"Labels": known["Labels"]} if "Labels" in known else {}
        named = re.sub("[IQ]", "Z", axes)  # As ImageJ opens planes of no known meaning.
        rgb = options["photometric"] == "rgb" and values.dtype == np.uint8
        held = rgb if "S" in axes else values.dtype.name in _IMAGEJ_TYPES
        if held and _IMAGEJ_AXES.fullmatch(named):
            return options | {"imagej": True, "metadata": options["metadata"] | {"axes": named}}
    elif series.kind == "ome":
        options["ome"] = True
        options["metadata"] |= _ome_sizes(original.ome_metadata or "")
    elif original.is_shaped and original.shaped_metadata:
        own = {k: v for k, v in original.shaped_metadata[0].items() if k not in _OF_THE_FILE}
        options["metadata"] |= own
    return options | {"bigtiff": values.nbytes > _LARGEST_CLASSIC}


def _escaped(value: Any) -> Any:
    """A TIFF's description is ASCII, so ImageJ spells the µ of a unit by its number."""
    if not isinstance(value, str):
        return value
    return "".join(one if one.isascii() else f"\\u{ord(one):04X}" for one in value)


def _ome_sizes(description: str) -> dict[str, Any]:
    pixels = ElementTree.fromstring(description).find(".//{*}Pixels")
    if pixels is None:
        return {}
    kept = ("PhysicalSize", "TimeIncrement")
    sizes: dict[str, Any] = {k: v for k, v in pixels.attrib.items() if k.startswith(kept)}
    names = [channel.get("Name") for channel in pixels.findall("{*}Channel")]
    return sizes | ({"Channel": {"Name": names}} if names and all(names) else {})


def _dots_per_inch(source: Path) -> tuple[float, float] | None:
    """Across and down the upright picture."""
    try:
        with source.open("rb") as stream:
            is_png = stream.read(8) == png.SIGNATURE
            stream.seek(0)
            # Opened by its class, a PNG is spared Pillow's own limit on pixels.
            picture = PngImageFile(stream) if is_png else Image.open(stream)
            dots = picture.info.get("dpi")
            turned = ("exif" in picture.info or not is_png) and orientation_of(picture) > 4
    except (OSError, SyntaxError):
        return None
    if not dots or not all(0 < one < 1e8 for one in dots):
        return None
    return float(dots[turned]), float(dots[not turned])


def _density_chunk(source: Path) -> bytes:
    if not (dots := _dots_per_inch(source)):
        return b""
    body = b"pHYs" + struct.pack(">IIB", *(round(one / _METRES_PER_INCH) for one in dots), 1)
    return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))
