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

from scotopic.data.io.formats.alpha import flattened
from scotopic.data.io.formats.picture import Picture, check_size
from scotopic.data.pixels.arrays import Pixels
from scotopic.errors import InputError

# Not `Image.open`, which has a limit on pixels of its own that only a global can lift.
_OPENERS: dict[bytes, Callable[[IO[bytes]], Image.Image]] = {
    b"\xff\xd8\xff": JpegImageFile,
    b"RIFF": WebPImageFile,
    b"BM": BmpImageFile,
    b"GIF8": GifImageFile,
}
_GREY = ("1", "L", "LA", "La")
_XMP_ORIENTATION = re.compile(rb'tiff:Orientation(?:="|>)([1-8])')


def opens(start: bytes) -> bool:
    is_video = start.startswith(b"RIFF") and start[8:12] == b"AVI "
    return start.startswith(tuple(_OPENERS)) and not is_video


def open_with_pillow(file: IO[bytes], start: bytes) -> Picture:
    image = next(opener for mark, opener in _OPENERS.items() if start.startswith(mark))(file)
    shape = (1 if image.mode in _GREY else 3, image.height, image.width)
    check_size(*shape)
    refuse_animation(getattr(image, "n_frames", 1))

    def load(reduction: float) -> Pixels:
        if reduction >= 2:  # JPEG can decode at a half, a quarter or an eighth; others ignore this.
            image.draft(None, (math.ceil(shape[2] / reduction), math.ceil(shape[1] / reduction)))
        return np.atleast_3d(shown(image))

    return Picture(shape, 8, load, orientation_of(image))


def shown(image: Image.Image) -> Pixels:
    """The pixels [H, W] or [H, W, 3] that a viewer shows, at the image's own depth."""
    if image.mode.startswith("I;16"):  # In any byte order.
        grey = np.asarray(image).astype(np.uint16)
        if "transparency" not in image.info:
            return grey
        alpha = (grey != image.info["transparency"]) * np.uint16(65535)
        return flattened(np.dstack([grey, alpha]))[..., 0]
    if image.mode in ("I", "F"):
        return np.asarray(image)
    mode = "L" if image.mode in _GREY else "RGB"
    if not image.has_transparency_data:
        return np.asarray(image if image.mode == mode else image.convert(mode))
    pixels = flattened(np.asarray(image.convert(f"{mode}A")))
    return pixels[..., 0] if mode == "L" else pixels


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
