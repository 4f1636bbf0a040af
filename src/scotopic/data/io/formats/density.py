"""Read and copy the resolution, in dots per inch, that a PNG, JPEG or similar file declares."""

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
    """Return the horizontal and vertical resolution of the upright picture, or None if unknown."""
    try:
        with source.open("rb") as stream:
            is_png = stream.read(8) == png.SIGNATURE
            stream.seek(0)
            # Opening a PNG through its class avoids Pillow's own limit on the number of pixels.
            picture = PngImageFile(stream) if is_png else Image.open(stream)
            dots = picture.info.get("dpi")
            turned = ("exif" in picture.info or not is_png) and orientation_of(picture) > 4
    except (OSError, SyntaxError):
        return None
    if not dots or not all(0 < dpi < 1e8 for dpi in dots):
        return None
    return float(dots[turned]), float(dots[not turned])


def with_density(content: bytes, source: Path) -> bytes:
    """Return the PNG file `content` with the resolution (dots per inch) of `source` added to it.

    `content` is returned unchanged if `source` declares no resolution.
    """
    if not (dots := dots_per_inch(source)):
        return content
    body = b"pHYs" + struct.pack(">IIB", *(round(dpi / _METRES_PER_INCH) for dpi in dots), 1)
    chunk = struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))
    return content[:_PNG_HEADER] + chunk + content[_PNG_HEADER:]
