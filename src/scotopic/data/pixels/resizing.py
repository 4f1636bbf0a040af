"""Resize images of any size to the single input shape that a run trains on.

Each image is stretched to that size, so the whole frame is kept. Padding would preserve the aspect
ratio, but simulated noise would then fall on borders that are clean in every real frame.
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
    """Choose the model's input shape (C, H, W) from the training images' `shapes` [N, 3].

    `size` is (H, W), if the user gave one. Otherwise the median size is used, and is reduced to a
    longer side of 224 if that side exceeds 256. The channel count is the commonest one, except that
    a mix of grey and colour images gives 3.
    """
    channels = int(np.bincount(shapes[:, 0]).argmax())
    if channels == 1 and (shapes[:, 0] == 3).any():
        channels = 3
    if size is None:
        typical = np.median(shapes[:, 1:], axis=0)
        if typical.max() > _LARGEST_KEPT:
            typical *= _REDUCED_SIDE / typical.max()
        size = max(1, round(typical[0])), max(1, round(typical[1]))
    return channels, *size


def resize_to_shape(
    pixels: Pixels, shape: Shape, box: tuple[float, float, float, float] | None = None
) -> Pixels:
    """Resize `pixels` [C, H, W], or the region `box` of them, to `shape`.

    `box` is (left, top, right, bottom). A grey image is repeated if three channels are needed, and
    a three-channel image that is grey can become one channel. Any other mismatch in channels raises
    `InputError`. Resized pixels get a more precise dtype, because the signal of a dim frame lies
    between its integer counts.
    """
    channels, height, width = shape
    if (len(pixels), channels) == (3, 1) and holds_grey(pixels):
        pixels = pixels[1:2]
    if len(pixels) != channels and (len(pixels), channels) != (1, 3):
        raise InputError(
            f"it has {len(pixels)} channel{'' if len(pixels) == 1 else 's'}, and the "
            f"training images have {channels}. Convert or remove it."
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
    """Resample `pixels` [C, H, W], or the region `box` of them, to float32 [C, *size].

    `how` names a Pillow filter. Pillow antialiases by widening the filter when it downscales.
    """
    planes = (Image.fromarray(plane.astype(np.float32)) for plane in pixels)
    resampling = Image.Resampling[how.upper()]
    return np.stack([np.asarray(image.resize(size[::-1], resampling, box)) for image in planes])


def resized_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Return the dtype that holds resized pixels of `dtype`: uint16 for uint8, or else float32."""
    return np.dtype(np.uint16 if dtype == np.uint8 else np.float32)


def in_resized_type(exact: Pixels, dtype: np.dtype[Any]) -> Pixels:
    """Convert the float32 result `exact` of resampling to the dtype that stores resized pixels.

    `dtype` is that of the pixels before resampling. Values from uint8 are scaled to the range of
    uint16, those from uint16 are scaled to 0..1, and floats are unchanged.
    """
    if dtype == np.uint8:
        return (exact * 257).round().astype(np.uint16)
    return exact / np.float32(65535) if dtype == np.uint16 else exact


def shrunk_size(size: Sequence[int], longest: int | None) -> tuple[int, int]:
    """Scale `size` (H, W) down, keeping its aspect ratio, until no side exceeds `longest`."""
    factor = min(1, longest / max(size)) if longest else 1
    return max(1, round(size[0] * factor)), max(1, round(size[1] * factor))
