"""Keep the proportions of a frame that is wider or taller than the training images were.

Stretching it would change its shapes, padding their size, and one crop would lose its ends. So it
is resized to cover the model's input, and a classifier's logits are the mean over three windows:
at one end, in the middle and at the other. Training takes the middle one.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scotopic.data.pixels.arrays import Pixels, Shape

WINDOWS, MIDDLE = 3, 1

_UNIT = 1000
_SLACK = 1.02  # So little stretching goes unnoticed.
_FORMATS, _USUAL = 3, 0.9


class Proportions(NamedTuple):
    """The widths that are stretched to the model's input, for a height of 1,000."""

    narrowest: int
    widest: int

    def cover(self, size: Any, wanted: Any, least: Any = min, most: Any = max) -> tuple[Any, Any]:
        """(H, W) to resize an image of `size` to. One of the `wanted` size has been prepared.

        It has no branches, so that an exported graph can compute it from its input's size, with
        torch's symbolic `least` and `most`.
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
    """Of training images [N, 3]: the commonest format of a few cameras, or the range of crops."""
    ratios = shapes[:, 2] / shapes[:, 1]
    _, formats, counts = np.unique(ratios.round(2), return_inverse=True, return_counts=True)
    if np.sort(counts)[-_FORMATS:].sum() >= _USUAL * len(ratios):
        ratios = ratios[formats == counts.argmax()]
    narrowest, widest = ratios.min() / _SLACK, ratios.max() * _SLACK
    return Proportions(max(1, int(_UNIT * narrowest)), int(_UNIT * widest) + 1)


def window(covering: Pixels, shape: Shape, place: int) -> Pixels:
    _, height, width = shape
    top, left = (place * (covering.shape[n] - shape[n]) // (WINDOWS - 1) for n in (1, 2))
    return covering[:, top : top + height, left : left + width]
