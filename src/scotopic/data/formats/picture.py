"""An image file whose header has been read, but not yet its pixels."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from scotopic.data.limits import PIXELS
from scotopic.data.pixels import Pixels, Shape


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
