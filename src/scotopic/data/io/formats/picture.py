"""The interface that all image decoders share, and checks on the sizes that files declare."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from scotopic.data.io.formats.alpha import composite_alpha
from scotopic.data.io.limits import PIXELS
from scotopic.data.pixels.arrays import Pixels, Shape, to_memory_dtype


@dataclass(frozen=True)
class Picture:
    """An image file whose header has been read, and whose pixels `load` decodes on demand."""

    shape: Shape  # As stored, before `orientation`, and without alpha.
    bits: int  # The file's declared depth; 0 for floats.
    # Decodes the pixels [H, W, C], in the dtype `memory_dtype(bits)`. The decoder may downscale
    # them by up to the factor that is passed, if that is faster.
    load: Callable[[float], Pixels]
    orientation: int = 1  # As in EXIF and TIFF, 1 to 8.


def check_size(channels: int, height: int, width: int) -> None:
    """Raise an error if an image is empty or exceeds the pixel limit. Call this before decoding.

    With more than four channels, each group of four counts towards the limit as another picture.
    """
    if 0 in (channels, height, width):
        raise ValueError("it has no pixels")
    PIXELS.check(height * width * math.ceil(channels / 4), "it has")


def from_samples(
    samples: ArrayLike, shape: Shape, bits: int, *, premultiplied: bool = False
) -> Pixels:
    """Convert a decoder's grey or RGB `samples` to the array [H, W, C] that `Picture.load` returns.

    A trailing alpha channel is composited onto a background. `shape` (C, H, W) and `bits` are what
    the file's header declares.
    """
    pixels = to_memory_dtype(np.atleast_3d(samples), bits)
    if pixels.shape[:2] != shape[1:]:
        raise ValueError("its pixels do not have the size that its header declares")
    if pixels.shape[2] in (2, 4):
        pixels = composite_alpha(pixels, premultiplied=premultiplied)
    return pixels[..., : shape[0]] if pixels.shape[2] >= shape[0] else pixels.repeat(3, 2)
