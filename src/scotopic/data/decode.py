"""Decode one image file at its full depth. The first bytes choose the decoder, not the name."""

import io
import logging
import os
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError
from torch import Tensor

from scotopic.data.pixels import Pixels, to_unit
from scotopic.data.tiff import TIFF_SIGNATURES, decode_tiff
from scotopic.errors import InputError

IMAGE_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp", ".bmp", ".gif"})

# libpng says this of every interlaced file, and then decodes it rightly.
logging.getLogger("imagecodecs").addFilter(
    lambda record: "Interlace handling" not in record.getMessage()
)


def read_image(path: str | os.PathLike[str]) -> Tensor:
    """The image at `path` as float32 [C, H, W], upright and without alpha.

    An integer file is divided by the largest value that its depth can hold, so it lies in 0..1.
    A floating-point file keeps its values. Reads PNG, TIFF, JPEG, WebP, BMP and GIF.
    """
    return to_unit(decode(Path(path)))


def decode(path: Path) -> Pixels:
    """The image at `path`, [C, H, W]: uint8 or uint16 if that is its depth, otherwise float32."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    try:
        if content.startswith(b"\x89PNG"):
            pixels, orientation = _decode_png(content)
        elif content.startswith(TIFF_SIGNATURES):
            pixels, orientation = decode_tiff(content)
        else:
            pixels, orientation = _decode_with_pillow(content)
    except InputError as error:
        raise InputError(f"Cannot read {path}: {error}") from None
    except Exception as error:  # Each decoder has errors of its own for a damaged file.
        raise InputError(
            f"Cannot read {path}: it is damaged or cut short ({ascii(str(error))[1:-1]}). "
            "Replace or remove it."
        ) from None
    return _upright(np.atleast_3d(pixels), orientation).transpose(2, 0, 1)


def _decode_png(content: bytes) -> tuple[Pixels, int]:
    # Pillow would cut 16-bit colour to 8 bits, so it reads only the metadata, where there is any.
    pixels = np.atleast_3d(imagecodecs.png_decode(content))
    orientation = 1
    if any(mark in content for mark in (b"eXIf", b"profile type exif", b"acTL")):
        with Image.open(io.BytesIO(content)) as image:
            orientation = _orientation_of_still(image)
    return pixels[..., : 3 if pixels.shape[2] >= 3 else 1], orientation


def _decode_with_pillow(content: bytes) -> tuple[Pixels, int]:
    try:
        image = Image.open(io.BytesIO(content), formats=("JPEG", "WEBP", "BMP", "GIF"))
    except UnidentifiedImageError:
        raise InputError(
            "it is not a PNG, TIFF, JPEG, WebP, BMP or GIF image. Convert or remove it."
        ) from None
    with image:
        orientation = _orientation_of_still(image)
        if image.mode in ("1", "L", "LA"):
            return np.asarray(image.convert("L")), orientation
        return np.asarray(image.convert("RGBA"))[..., :3], orientation


def _orientation_of_still(image: Image.Image) -> int:
    frames = getattr(image, "n_frames", 1)
    if frames > 1 and image.format != "MPO":  # A camera's further MPO frames are previews.
        raise InputError(f"it is an animation of {frames} frames. Save each frame as a file.")
    return int(image.getexif().get(ExifTags.Base.Orientation, 1))


def _upright(pixels: Pixels, orientation: int) -> Pixels:
    """Apply an EXIF or TIFF orientation, 1 to 8, to `pixels` [H, W, C]."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return pixels
