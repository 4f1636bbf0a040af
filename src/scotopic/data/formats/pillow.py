"""JPEG, WebP, BMP and GIF, which have 8 bits at most, through Pillow."""

import math
import re
import struct
from collections.abc import Callable
from typing import IO

import numpy as np
from PIL import ExifTags, Image
from PIL.BmpImagePlugin import BmpImageFile
from PIL.GifImagePlugin import GifImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.WebPImagePlugin import WebPImageFile

from scotopic.data.formats.picture import Picture, check_size
from scotopic.data.pixels import Pixels
from scotopic.errors import InputError

# Not `Image.open`, which has a limit on pixels of its own that only a global can lift.
_OPENERS: dict[bytes, Callable[[IO[bytes]], Image.Image]] = {
    b"\xff\xd8\xff": JpegImageFile,
    b"RIFF": WebPImageFile,
    b"BM": BmpImageFile,
    b"GIF8": GifImageFile,
}
_XMP_ORIENTATION = re.compile(rb'tiff:Orientation(?:="|>)([1-8])')


def open_with_pillow(file: IO[bytes], start: bytes) -> Picture:
    opener = next((one for mark, one in _OPENERS.items() if start.startswith(mark)), None)
    if opener is None:
        raise InputError(
            "it is not a PNG, TIFF, JPEG, WebP, BMP, GIF or .npy image. Convert or remove it."
        )
    image = opener(file)
    grey = image.mode in ("1", "L", "LA")
    shape = (1 if grey else 3, image.height, image.width)
    check_size(*shape)
    refuse_animation(getattr(image, "n_frames", 1))

    def load(reduction: float) -> Pixels:
        if reduction >= 2:  # JPEG can decode at a half, a quarter or an eighth; others ignore this.
            image.draft(None, (math.ceil(shape[2] / reduction), math.ceil(shape[1] / reduction)))
        plain = image if image.mode in ("L", "RGB") else image.convert("L" if grey else "RGBA")
        return np.atleast_3d(np.asarray(plain))[..., :3]

    return Picture(shape, 8, load, orientation_of(image))


def orientation_of(image: Image.Image) -> int:
    """As viewers do, take a picture whose EXIF block cannot be read for upright."""
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation) or _xmp_orientation(image))
    except (SyntaxError, TypeError, ValueError, struct.error):
        return 1


def _xmp_orientation(image: Image.Image) -> int:
    """Only newer releases of Pillow look there themselves, in a JPEG or a WebP."""
    blocks = [content for marker, content in getattr(image, "applist", ()) if marker == "APP1"]
    blocks = [one for one in blocks if not one.startswith(b"Exif")]
    match = _XMP_ORIENTATION.search(image.info.get("xmp") or b"".join(blocks))
    return int(match[1]) if match else 1


def refuse_animation(frames: int) -> None:
    if frames > 1:
        raise InputError(f"it is an animation of {frames} frames. Save each frame as a file.")
