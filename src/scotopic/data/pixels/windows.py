"""Preserve the aspect ratio of a frame that is wider or taller than the training images were.

Stretching the frame would distort objects, padding would shrink them, and a single crop would lose
the frame's ends. The frame is therefore resized to cover the model's input, and a classifier's
logits are averaged over three windows: at one end, in the middle and at the other end. Training
uses the middle window.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scotopic.data.pixels.arrays import Pixels, Shape

WINDOWS, MIDDLE = 3, 1

_UNIT = 1000
_SLACK = 1.02  # Stretching by up to this factor is not noticeable.
_FORMATS, _USUAL = 3, 0.9


class Proportions(NamedTuple):
    """The range of aspect ratios that are simply stretched to the model's input size.

    Both limits are given as the width of an image whose height is 1,000.
    """

    narrowest: int
    widest: int

    def cover(self, size: Any, wanted: Any, least: Any = min, most: Any = max) -> tuple[Any, Any]:
        """Return the (H, W) to which an image of `size` is resized before it is cropped.

        The result equals the model's input size `wanted` if the image's aspect ratio is within this
        range, or if the image already has that size. Otherwise one side is longer, by up to three
        times, and crops of the size `wanted` are taken along it.

        There are no branches, so that an exported graph can compute the result from its input's
        size. For that, pass torch's symbolic minimum and maximum as `least` and `most`.
        """
        (height, width), (tall, wide) = size, wanted
        gap = most(height - tall, tall - height) + most(width - wide, wide - width)
        down = (2 * tall * height * self.narrowest + _UNIT * width) // (2 * _UNIT * width)
        across = (2 * wide * width * _UNIT + self.widest * height) // (2 * self.widest * height)
        spare = (WINDOWS - 1) * least(gap, 1)
        return (
            tall + least(most(down - tall, 0), spare * tall),
            wide + least(most(across - wide, 0), spare * wide),
        )


def proportions_of(shapes: NDArray[Any]) -> Proportions:
    """Find the range of aspect ratios to stretch, from the training images' `shapes` [N, 3].

    If a few formats account for nearly all images, as with a few cameras, the range covers only the
    most common format. Otherwise, as with crops, it covers all of the images.
    """
    ratios = shapes[:, 2] / shapes[:, 1]
    _, formats, counts = np.unique(ratios.round(2), return_inverse=True, return_counts=True)
    if np.sort(counts)[-_FORMATS:].sum() >= _USUAL * len(ratios):
        ratios = ratios[formats == counts.argmax()]
    narrowest, widest = ratios.min() / _SLACK, ratios.max() * _SLACK
    return Proportions(max(1, int(_UNIT * narrowest)), int(_UNIT * widest) + 1)


def window(covering: Pixels, shape: Shape, place: int) -> Pixels:
    """Crop the height and width of `shape` (C, H, W) from the larger image `covering` [C, H, W].

    `place` is 0 for the top or left end, 1 for the middle, and 2 for the other end.
    """
    _, height, width = shape
    top, left = (place * (covering.shape[n] - shape[n]) // (WINDOWS - 1) for n in (1, 2))
    return covering[:, top : top + height, left : left + width]
