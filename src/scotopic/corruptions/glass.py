"""Glass blur, with the constants of Hendrycks and Dietterich (2019).

The benchmark visits the pixels one by one, from the last to the first, to swap each with a random
neighbour. It swaps two views of one array, so in effect the pixel takes its neighbour's colour and
the neighbour keeps it. The published images were made that way, and so are these.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from scotopic.corruptions.base import Corruption
from scotopic.corruptions.separable import gaussian
from scotopic.corruptions.streams import Streams


class Glass(NamedTuple):
    """The constants of one severity: the blur's σ, and how far and how often pixels are moved."""

    sigma: float
    reach: int
    sweeps: int


def _glass(images: Tensor, glass: Glass, streams: Streams) -> Tensor:
    """Blur, scatter the pixels locally, and blur again."""
    count, channels, height, width = images.shape
    origins = None
    for sweep in range(glass.sweeps):
        latest = resolve_copies(
            random_neighbours(height, width, glass.reach, streams.fork(sweep)).flatten()
        )
        origins = latest if origins is None else origins.index_select(0, latest)
    assert origins is not None
    origins = origins.view(count, 1, -1).long()
    origins -= torch.arange(count, device=images.device)[:, None, None] * (height * width)
    scattered = gaussian(images, glass.sigma).flatten(2).gather(2, origins.expand(-1, channels, -1))
    return gaussian(scattered.view(images.shape), glass.sigma).clamp_(0, 1)


def random_neighbours(height: int, width: int, reach: int, streams: Streams) -> Tensor:
    """Choose a random neighbour for each pixel to copy, and return its index as int32 [N, H, W].

    The indices refer to the flattened batch. A neighbour lies from −reach to reach − 1 pixels away
    on each axis. The pixels of the border copy themselves.
    """
    count, device = len(streams.keys), streams.keys.device
    chosen = torch.arange(count * height * width, dtype=torch.int32, device=device)
    chosen = chosen.view(count, height, width)
    visited = chosen[:, reach + 1 : height - reach + 1, reach + 1 : width - reach + 1]
    steps = torch.arange(-reach, reach, dtype=torch.int32, device=device)
    offsets = (steps[:, None] * width + steps).flatten()
    # The top 24 bits of each word are scaled in integers, so that none rounds up out of range.
    picks = (streams.words(*visited.shape[1:]) >> 8).add_(2**23).mul_(len(offsets)) >> 24
    visited += offsets.index_select(0, picks.flatten()).view(visited.shape)
    return chosen


def resolve_copies(chosen: Tensor) -> Tensor:
    """Return each value's origin after running `x[i] = x[chosen[i]]` from the last i to the first.

    A pixel that copies a later one gets what that one has already copied. Such chains end at a
    pixel that copies an untouched value, and pointer doubling finds every end in a few passes.
    """
    links = torch.maximum(
        chosen, torch.arange(len(chosen), dtype=chosen.dtype, device=chosen.device)
    )
    while not torch.equal(further := links.index_select(0, links), links):
        links = further
    return chosen.index_select(0, links)


GLASS_BLUR = Corruption(
    {
        "cifar": (
            Glass(0.05, 1, 1),
            Glass(0.25, 1, 1),
            Glass(0.4, 1, 1),
            Glass(0.25, 1, 2),
            Glass(0.4, 1, 2),
        ),
        "imagenet64": (
            Glass(0.1, 1, 1),
            Glass(0.5, 1, 1),
            Glass(0.6, 1, 2),
            Glass(0.7, 2, 1),
            Glass(0.9, 2, 2),
        ),
        "imagenet": (
            Glass(0.7, 1, 2),
            Glass(0.9, 2, 1),
            Glass(1, 2, 3),
            Glass(1.1, 3, 2),
            Glass(1.5, 4, 2),
        ),
    },
    _glass,
)
