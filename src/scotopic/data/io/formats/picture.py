"""An image file whose header has been read, but not yet its pixels."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from scotopic.data.io.formats.alpha import flattened
from scotopic.data.io.limits import PIXELS
from scotopic.data.pixels.arrays import Pixels, Shape, held


@dataclass(frozen=True)
class Picture:
    shape: Shape  # As stored, before `orientation`, and without alpha.
    bits: int  # The file's declared depth; 0 for floats.
    # The pixels [H, W, C] of `held_type(bits)`. They may be smaller by up to the given factor.
    load: Callable[[float], Pixels]
    orientation: int = 1  # As in EXIF and TIFF, 1 to 8.


def check_size(channels: int, height: int, width: int) -> None:
    """Call it before anything that decodes. Beyond four channels, each four count as a picture."""
    if 0 in (channels, height, width):
        raise ValueError("it has no pixels")
    PIXELS.check(height * width * math.ceil(channels / 4), "it has")


def from_samples(
    samples: ArrayLike, shape: Shape, bits: int, *, premultiplied: bool = False
) -> Pixels:
    """What `Picture.load` gives, from a decoder's grey or RGB samples, which may end with alpha."""
    pixels = held(np.atleast_3d(samples), bits)
    if pixels.shape[:2] != shape[1:]:
        raise ValueError("its pixels do not have the size that its header declares")
    if pixels.shape[2] in (2, 4):
        pixels = flattened(pixels, premultiplied=premultiplied)
    return pixels[..., : shape[0]] if pixels.shape[2] >= shape[0] else pixels.repeat(3, 2)
