"""Fog, with the constants of Hendrycks and Dietterich (2019)."""

from typing import NamedTuple

import torch
from torch import Tensor

from scotopic.corruptions.base import Corruption, arrays_per_chunk
from scotopic.corruptions.streams import Streams


class Fog(NamedTuple):
    """The constants of one severity: the cloud's strength, and how fast its fine detail fades."""

    density: float
    decay: float


def _fog(images: Tensor, fog: Fog, streams: Streams) -> Tensor:
    """Add a random fractal cloud to each image, in place.

    The result is (x + density·cloud)·m / (m + density), where m is the image's largest value.
    """
    height, width = images.shape[2:]
    side = 2 ** max((max(height, width) - 1).bit_length(), 1)
    peak = images.amax((1, 2, 3), keepdim=True)
    # The cloud is square, so for a long, narrow image it is far larger than the image.
    step = arrays_per_chunk((side, side), images.device)
    for rows in (slice(start, start + step) for start in range(0, len(images), step)):
        cloud = plasma(streams[rows].uniform(side * side).sub_(0.5), side, fog.decay)
        images[rows].add_(cloud[:, None, :height, :width], alpha=fog.density)
    return images.mul_(peak / (peak + fog.density)).clamp_(max=1)


def plasma(noise: Tensor, side: int, decay: float) -> Tensor:
    """Build tileable diamond-square fractals [N, side, side], scaled to 0..1.

    `side` is a power of two. Each level doubles the grid: a new point is the mean of its four
    neighbours, plus a value from `noise` [N, side²]. The noise is divided by decay² from one level
    to the next.
    """
    corners = noise.new_zeros(len(noise), 1, 1)
    strength = 1.0
    while (size := corners.shape[1]) < side:
        fresh = (noise[:, size**2 : 4 * size**2] * strength).unflatten(1, (3, size, size))
        sideways, downwards = corners + corners.roll(-1, 2), corners + corners.roll(-1, 1)
        centres = fresh[:, 0].add_(sideways + sideways.roll(-1, 1), alpha=0.25)
        tops = fresh[:, 1].add_(sideways.add_(centres).add_(centres.roll(1, 1)), alpha=0.25)
        lefts = fresh[:, 2].add_(downwards.add_(centres).add_(centres.roll(1, 2)), alpha=0.25)
        finer = noise.new_empty(len(noise), 2 * size, 2 * size)
        finer[:, ::2, ::2], finer[:, ::2, 1::2] = corners, tops
        finer[:, 1::2, ::2], finer[:, 1::2, 1::2] = lefts, centres
        corners, strength = finer, strength / decay**2
    corners -= corners.amin((1, 2), keepdim=True)
    return corners.div_(
        corners.amax((1, 2), keepdim=True).clamp_(min=torch.finfo(noise.dtype).tiny)
    )


FOG = Corruption(
    {
        "cifar": (Fog(0.2, 3), Fog(0.5, 3), Fog(0.75, 2.5), Fog(1, 2), Fog(1.5, 1.75)),
        "imagenet64": (Fog(0.4, 3), Fog(0.7, 3), Fog(1, 2.5), Fog(1.5, 2), Fog(2, 1.75)),
        "imagenet": (Fog(1.5, 2), Fog(2, 2), Fog(2.5, 1.7), Fog(2.5, 1.5), Fog(3, 1.4)),
    },
    _fog,
)
