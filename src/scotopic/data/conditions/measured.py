"""Group images by properties that are measured from their pixels: brightness, noise and colour.

The bin edges are fixed. Quantiles would hide a few dark frames among many bright ones.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from scotopic.corruptions.overlays import without_overlays
from scotopic.data.conditions.original_frames import original_frame
from scotopic.data.datasets.dataset import Dataset, ImageDataset
from scotopic.data.datasets.groups import Grouping

BRIGHTNESS, NOISE, MONOCHROME = "brightness", "noise", "monochrome"

_BRIGHTNESS_EDGES = (1, 2, 5, 10, 20, 30, 40, 50, 70)  # Per cent of white.
_NOISE_EDGES = (0.25, 0.5, 1, 2, 4, 8, 16)
# A grey pixel's channels differ by under three 8-bit levels, or by less in a dim frame.
_MOST_CHROMA, _MOST_RELATIVE_CHROMA = 2.5 / 255, 0.06
_MOST_TINT = 0.2  # The spread of the channels' means, as a share of the brightness.
# The number of blocks along the shorter side. Averaging over blocks removes chroma noise.
_COLOUR_BLOCKS = 16
# The fraction of pixels that must be grey. It is below 1 because a camera may stamp a coloured logo
# on its infrared frames.
_LEAST_GREY = 0.9
_MEDIAN_OF_NORMAL = 0.6745  # The median of |z| for a standard normal z.


def brightness(split: Dataset) -> Tensor:
    """Return each image's mean [N] as a fraction of white, ignoring info bars and timestamps."""
    return split.measure(lambda images: without_overlays(images).mean((1, 2, 3)))


def monochrome_frames(split: Dataset) -> Tensor:
    """Return a mask [N] of the images without colour."""
    return split.measure(is_monochrome)


def by_brightness(split: Dataset) -> Grouping:
    """Group the images into fixed ranges of mean brightness."""
    return _group_by_edges(_BRIGHTNESS_EDGES, brightness(split))


def by_noise(split: Dataset) -> Grouping:
    """Group the images into fixed ranges of noise level.

    Noise is measured at each image's original size, because downscaling averages it away.
    """
    if not isinstance(split, ImageDataset):  # Only an `ImageDataset` holds resized images.
        levels = split.measure(lambda images: torch.tensor([*map(noise_level, images)]))
        return _group_by_edges(_NOISE_EDGES, levels)
    sigmas = [
        noise_level(torch.from_numpy(original_frame(split, row))) for row in split.rows.tolist()
    ]
    return _group_by_edges(_NOISE_EDGES, torch.tensor(sigmas))


def by_monochrome(split: Dataset) -> Grouping:
    """Group the images into colour and monochrome ones."""
    return _nonempty_groups(("colour", MONOCHROME), monochrome_frames(split).long())


MEASURED = {BRIGHTNESS: by_brightness, NOISE: by_noise, MONOCHROME: by_monochrome}


def is_monochrome(images: Tensor) -> Tensor:
    """Return a mask [N] of the `images` [N, C, H, W] that are grey.

    An infrared frame is seldom exactly grey, so a slight tint, chroma noise and a small coloured
    logo are all allowed. The tint may be an offset or a gain on each channel.
    """
    size = max(2, min(images.shape[2:]) // _COLOUR_BLOCKS)
    margin = images.shape[2] // 5  # Cameras put their logos and bars at the top or the bottom.
    middle = images[:, :, margin : images.shape[2] - margin]
    colours = F.avg_pool2d(middle, [min(size, side) for side in middle.shape[2:]]).flatten(2)
    grey = colours.mean(1, keepdim=True)
    chroma, level = colours - grey, grey.mean(2)
    offset = chroma.median(2, keepdim=True).values
    gain = (chroma / grey.clamp(min=1e-6)).median(2, keepdim=True).values
    limit = (level * _MOST_RELATIVE_CHROMA).clamp(max=_MOST_CHROMA)
    shares = [(_spread(chroma - tint) <= limit).float().mean(1) for tint in (offset, gain * grey)]
    slight = (_spread(offset) <= _MOST_TINT * level)[:, 0]
    return slight & (torch.maximum(*shares) >= _LEAST_GREY)


def _spread(colours: Tensor) -> Tensor:
    """Return the difference [N, P] between the largest and smallest channel of [N, C, P]."""
    return colours.amax(1) - colours.amin(1)


def noise_level(image: Tensor) -> float:
    """Estimate the standard deviation of white noise in `image` [C, H, W].

    Taking second differences along both axes cancels shading and straight edges, and multiplies the
    noise's standard deviation by 6. The median makes the estimate robust to the other edges.
    """
    if min(image.shape[1:]) < 3:
        return 0
    return float(np.median(image.diff(2, 1).diff(2, 2).abs().numpy())) / 6 / _MEDIAN_OF_NORMAL


def _group_by_edges(edges: Sequence[float], fractions: Tensor) -> Grouping:
    """Group images by `fractions` [N] of white, in bins whose `edges` are in per cent."""
    inner = [f"{low:g}–{high:g}%" for low, high in pairwise(edges)]
    names = [f"under {edges[0]:g}%", *inner, f"over {edges[-1]:g}%"]
    return _nonempty_groups(
        names, torch.bucketize(100 * fractions, torch.tensor(edges).float(), right=True)
    )


def _nonempty_groups(names: Sequence[str], bin_indices: Tensor) -> Grouping:
    """Build a grouping from each image's index into `names`, dropping the groups that are empty."""
    used, ids = bin_indices.unique(return_inverse=True)
    return Grouping(tuple(names[index] for index in used.tolist()), ids)
