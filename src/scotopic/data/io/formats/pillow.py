"""Read JPEG, WebP, BMP and GIF files, which have at most 8 bits, with Pillow."""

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

from scotopic.data.io.formats.alpha import composite_alpha
from scotopic.data.io.formats.picture import Picture, check_size
from scotopic.data.pixels.arrays import Pixels
from scotopic.errors import InputError

# `Image.open` is avoided because it has its own limit on pixels, which can only be lifted through a
# global variable.
_OPENERS: dict[bytes, Callable[[IO[bytes]], Image.Image]] = {
    b"\xff\xd8\xff": JpegImageFile,
    b"RIFF": WebPImageFile,
    b"BM": BmpImageFile,
    b"GIF8": GifImageFile,
}
_GREY = ("1", "L", "LA", "La")
_XMP_ORIENTATION = re.compile(rb'tiff:Orientation(?:="|>)([1-8])')


def opens(start: bytes) -> bool:
    """Return whether `start`, the first bytes of a file, mark it as JPEG, WebP, BMP or GIF.

    Any RIFF file except an AVI video is taken for WebP.
    """
    is_video = start.startswith(b"RIFF") and start[8:12] == b"AVI "
    return start.startswith(tuple(_OPENERS)) and not is_video


def open_with_pillow(file: IO[bytes], start: bytes) -> Picture:
    """Read a JPEG, WebP, BMP or GIF header, and return a `Picture` that can load the pixels.

    `start` holds the file's first bytes, which identify the format. An animation is an error.
    """
    image = next(opener for mark, opener in _OPENERS.items() if start.startswith(mark))(file)
    shape = (1 if image.mode in _GREY else 3, image.height, image.width)
    check_size(*shape)
    refuse_animation(getattr(image, "n_frames", 1))

    def load(reduction: float) -> Pixels:
        if reduction >= 2:  # JPEG can decode at a half, a quarter or an eighth; others ignore this.
            image.draft(None, (math.ceil(shape[2] / reduction), math.ceil(shape[1] / reduction)))
        return np.atleast_3d(visible_pixels(image))

    return Picture(shape, 8, load, orientation_of(image))


def visible_pixels(image: Image.Image) -> Pixels:
    """Convert a Pillow image to an array [H, W] or [H, W, 3] at its own bit depth.

    Palettes are applied and transparency is composited onto a background, as in an image viewer.
    """
    if image.mode.startswith("I;16"):  # In any byte order.
        grey = np.asarray(image).astype(np.uint16)
        if "transparency" not in image.info:
            return grey
        alpha = (grey != image.info["transparency"]) * np.uint16(65535)
        return composite_alpha(np.dstack([grey, alpha]))[..., 0]
    if image.mode in ("I", "F"):
        return np.asarray(image)
    mode = "L" if image.mode in _GREY else "RGB"
    if not image.has_transparency_data:
        return np.asarray(image if image.mode == mode else image.convert(mode))
    pixels = composite_alpha(np.asarray(image.convert(f"{mode}A")))
    return pixels[..., 0] if mode == "L" else pixels


def orientation_of(image: Image.Image) -> int:
    """Return an image's EXIF orientation, from 1 to 8.

    A picture whose EXIF block cannot be read is taken to be upright (1), as viewers do.
    """
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation) or _xmp_orientation(image))
    except (SyntaxError, TypeError, ValueError, struct.error):
        return 1


def _xmp_orientation(image: Image.Image) -> int:
    """Return the orientation in the XMP metadata of a JPEG or WebP image, or 1 if there is none.

    Only recent releases of Pillow look there themselves.
    """
    blocks = [content for marker, content in getattr(image, "applist", ()) if marker == "APP1"]
    blocks = [block for block in blocks if not block.startswith(b"Exif")]
    match = _XMP_ORIENTATION.search(image.info.get("xmp") or b"".join(blocks))
    return int(match[1]) if match else 1


def refuse_animation(frames: int) -> None:
    """Raise `InputError` if a file that should be a still image has several `frames`."""
    if frames > 1:
        raise InputError(f"it is an animation of {frames} frames. Save each frame as a file.")
