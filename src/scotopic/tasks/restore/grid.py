"""Remove the faint grid that a network's 2×2 blocks leave in flat areas."""

import torch
import torch.nn.functional as F
from torch import Tensor

_REACH = 16  # Pixels. A narrower window would also take from edges, and make them ring.


def without_grid(images: Tensor) -> Tensor:
    """`images` [N, C, H, W] less the patterns of period 2 that persist around each pixel."""
    down, across = (
        1 - 2 * (torch.arange(side, device=images.device) % 2).to(images.dtype)
        for side in images.shape[2:]
    )
    down = down[:, None]
    # These differences have a gain of 1 for the pattern, and keep the light itself out of it.
    rows, columns = _fine(images), _fine(images.mT).mT
    for part, signs in ((rows, across), (columns, down), (_fine(columns), down * across)):
        images = images - signs * _local_mean(_local_mean(signs * part).mT).mT
    return images


def _fine(images: Tensor) -> Tensor:
    padded = F.pad(images, (1, 1, 0, 0), "replicate")
    return images / 2 - (padded[..., :-2] + padded[..., 2:]) / 4


def _local_mean(images: Tensor) -> Tensor:
    """Along rows, in a triangular window."""
    for _ in range(2):
        images = F.avg_pool2d(images, (1, _REACH + 1), 1, (0, _REACH // 2), count_include_pad=False)
    return images
