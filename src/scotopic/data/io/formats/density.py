"""The pixel size that a PNG, a JPEG or the like declares."""

import struct
import zlib
from pathlib import Path

from PIL import Image
from PIL.PngImagePlugin import PngImageFile

from scotopic.data.io.formats import png
from scotopic.data.io.formats.pillow import orientation_of

_PNG_HEADER = 33  # The signature and IHDR.
_METRES_PER_INCH = 0.0254


def dots_per_inch(source: Path) -> tuple[float, float] | None:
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


def with_density(content: bytes, source: Path) -> bytes:
    """The PNG file `content`, with the density of `source`."""
    if not (dots := dots_per_inch(source)):
        return content
    body = b"pHYs" + struct.pack(">IIB", *(round(one / _METRES_PER_INCH) for one in dots), 1)
    chunk = struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))
    return content[:_PNG_HEADER] + chunk + content[_PNG_HEADER:]
