"""Bring images of any size to the one shape that a run trains on.

Each is stretched to that size, so the whole frame is kept. Padding would keep the proportions,
but simulated noise would then fall on borders that are clean in every real frame.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from scotopic.data.pixels.arrays import Pixels, Shape, holds_grey
from scotopic.errors import InputError

_LARGEST_KEPT = 256
_REDUCED_SIDE = 224


def choose_shape(shapes: NDArray[np.integer], size: tuple[int, int] | None) -> Shape:
    """The shape for training images of `shapes` [N, 3]. `size` is (H, W), if the user gave one."""
    channels = int(np.bincount(shapes[:, 0]).argmax())
    if channels == 1 and (shapes[:, 0] == 3).any():
        channels = 3
    if size is None:
        typical = np.median(shapes[:, 1:], axis=0)
        if typical.max() > _LARGEST_KEPT:
            typical *= _REDUCED_SIDE / typical.max()
        size = max(1, round(typical[0])), max(1, round(typical[1]))
    return channels, *size


def fitted(
    pixels: Pixels, shape: Shape, box: tuple[float, float, float, float] | None = None
) -> Pixels:
    """`pixels` [C, H, W], or their `box`, in `shape`. Grey may become colour, and back.

    Resized pixels get a finer type: a dim frame's signal lies between its whole counts.
    """
    channels, height, width = shape
    if (len(pixels), channels) == (3, 1) and holds_grey(pixels):
        pixels = pixels[1:2]
    if len(pixels) != channels and (len(pixels), channels) != (1, 3):
        raise InputError(
            f"it has {len(pixels)} channel{'s' * (len(pixels) != 1)}, and the training images "
            f"have {channels}. Convert or remove it."
        )
    if box or pixels.shape[1:] != (height, width):
        pixels = in_resized_type(resampled(pixels, (height, width), box), pixels.dtype)
    return pixels if len(pixels) == channels else pixels.repeat(3, axis=0)


def resampled(
    pixels: Pixels,
    size: tuple[int, int],
    box: tuple[float, float, float, float] | None,
    how: str = "bilinear",
) -> Pixels:
    """float32 [C, *size], of the `box` or of all. Pillow widens its filter when it shrinks."""
    planes = (Image.fromarray(plane.astype(np.float32)) for plane in pixels)
    resampling = Image.Resampling[how.upper()]
    return np.stack([np.asarray(one.resize(size[::-1], resampling, box)) for one in planes])


def resized_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(np.uint16 if dtype == np.uint8 else np.float32)


def in_resized_type(exact: Pixels, dtype: np.dtype[Any]) -> Pixels:
    """Convert float32 values that were resampled from pixels of `dtype` to its `resized_type`."""
    if dtype == np.uint8:
        return (exact * 257).round().astype(np.uint16)
    return exact / np.float32(65535) if dtype == np.uint16 else exact


def shrunk_size(size: Sequence[int], longest: int | None) -> tuple[int, int]:
    """(H, W) in the same proportions, with no side above `longest`."""
    factor = min(1, longest / max(size)) if longest else 1
    return max(1, round(size[0] * factor)), max(1, round(size[1] * factor))
