"""Slices that need no column, because the pixels give them.

The edges are fixed, and not quantiles: those would hide a few dark frames among many bright ones.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from scotopic.data.groups import Grouping
from scotopic.data.own_frames import own_frame
from scotopic.data.split import Split

BRIGHTNESS, NOISE, MONOCHROME = "brightness", "noise", "monochrome"

_BRIGHTNESS_EDGES = (1, 2, 5, 10, 20, 30, 40, 50, 70)  # Per cent of white.
_NOISE_EDGES = (0.25, 0.5, 1, 2, 4, 8, 16)
# A grey pixel's channels differ by under three 8-bit levels, or by less in a dim frame.
_MOST_CHROMA, _MOST_RELATIVE_CHROMA = 2.5 / 255, 0.06
_LEAST_GREY = 0.9  # Of the pixels: a camera may stamp a coloured logo on its infrared frames.
_MEDIAN_OF_NORMAL = 0.6745  # The median of |z|.


def by_brightness(split: Split) -> Grouping:
    means = torch.cat([split.images(ids).mean((1, 2, 3)) for ids in split.chunks()])
    return _between(_BRIGHTNESS_EDGES, means)


def by_noise(split: Split) -> Grouping:
    """The files are read again at their own size, since shrinking averages noise away."""
    sigmas = [noise_level(torch.from_numpy(own_frame(split, row))) for row in split.rows.tolist()]
    return _between(_NOISE_EDGES, torch.tensor(sigmas))


def by_monochrome(split: Split) -> Grouping:
    grey = torch.cat([is_monochrome(split.images(ids)) for ids in split.chunks()])
    return _occupied(("colour", MONOCHROME), grey.long())


MEASURED = {BRIGHTNESS: by_brightness, NOISE: by_noise, MONOCHROME: by_monochrome}


def is_monochrome(images: Tensor) -> Tensor:
    """[N], of images [N, C, H, W]."""
    limits = (images.mean((1, 2, 3)) * _MOST_RELATIVE_CHROMA).clamp(max=_MOST_CHROMA)
    grey = images.amax(1) - images.amin(1) <= limits[:, None, None]
    return grey.float().mean((1, 2)) >= _LEAST_GREY


def noise_level(image: Tensor) -> float:
    """The deviation of white noise in `image` [C, H, W], from its second differences.

    Those along both axes cancel shading and straight edges, and multiply the deviation by 6. The
    median passes over the other edges.
    """
    if min(image.shape[1:]) < 3:
        return 0
    return float(np.median(image.diff(2, 1).diff(2, 2).abs().numpy())) / 6 / _MEDIAN_OF_NORMAL


def _between(edges: Sequence[float], shares: Tensor) -> Grouping:
    inner = [f"{low:g}–{high:g}%" for low, high in pairwise(edges)]
    names = [f"under {edges[0]:g}%", *inner, f"over {edges[-1]:g}%"]
    return _occupied(names, torch.bucketize(100 * shares, torch.tensor(edges).float(), right=True))


def _occupied(names: Sequence[str], places: Tensor) -> Grouping:
    used, ids = places.unique(return_inverse=True)
    return Grouping(tuple(names[place] for place in used.tolist()), ids)
