"""Pixelation, with the constants of Hendrycks and Dietterich (2019)."""

import math
from functools import lru_cache

import torch
from torch import Tensor

from scotopic.corruptions.base import Corruption, arrays_per_chunk
from scotopic.corruptions.separable import Taps, transposed
from scotopic.corruptions.streams import Streams


def _pixelate(images: Tensor, scale: float, _: Streams) -> Tensor:
    """Shrink `images` by `scale` with a box filter, and enlarge them to their size again."""
    (shorten, heighten), (narrow, widen) = (
        _shrink_and_enlarge_taps(size, scale, images.dtype, images.device)
        for size in images.shape[2:]
    )
    result = images.new_empty(images.shape)
    step = 2 * arrays_per_chunk(
        images.shape[1:], images.device
    )  # The temporaries are about half as large.
    for piece, place in zip(images.split(step), result.split(step), strict=True):
        # The columns need two transpositions, so they are done while there are few rows.
        short = transposed(widen(narrow(transposed(shorten(piece))).clamp_(max=1)))
        copied = heighten.flat_sources(short)[:, 0]  # Each enlarged row copies one source row.
        torch.index_select(short.flatten(0, 2), 0, copied, out=place.flatten(0, 2))
    return result


@lru_cache(maxsize=64)
def _shrink_and_enlarge_taps(
    size: int, scale: float, dtype: torch.dtype, device: torch.device
) -> tuple[Taps, Taps]:
    """Return the box filters that shrink an axis of length `size` by `scale` and restore it."""
    small = max(int(size * scale), 1)
    return _box_taps(size, small).to(dtype, device), _box_taps(small, size).to(dtype, device)


def _box_taps(before: int, after: int) -> Taps:
    """Return the weights that resize an axis from the length `before` to the length `after`.

    This is Pillow's box filter: the plain mean of the pixels whose centres lie in each box.
    """
    stride = before / after
    box = max(stride, 1)
    centres = (torch.arange(after).double()[:, None] + 0.5) * stride
    sources = (centres - box / 2 + 0.5).long() + torch.arange(math.ceil(box) + 1)
    # Many centres lie exactly on a box's side, so the rounding here has to be Pillow's.
    away = (sources - centres + 0.5) * (1 / box)
    within = (away > -0.5) & (away <= 0.5) & (sources < (centres + box / 2 + 0.5).long())
    weights, used = within.double() / within.sum(1, keepdim=True), within.any(0)
    return Taps(sources.clamp(max=before - 1)[:, used], weights[:, used])


PIXELATE = Corruption(
    {
        "cifar": (0.95, 0.9, 0.85, 0.75, 0.65),
        "imagenet64": (0.9, 0.8, 0.7, 0.6, 0.5),
        "imagenet": (0.6, 0.5, 0.4, 0.3, 0.25),
    },
    _pixelate,
    light=True,
)
