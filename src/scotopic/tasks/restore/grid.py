"""Remove the faint grid that a network's 2×2 blocks leave in flat areas."""

import torch
import torch.nn.functional as F
from torch import Tensor

# The width of the averaging window, in pixels. A narrower one would also remove parts of edges, and
# make them ring.
_WINDOW_WIDTH = 16


def without_grid(images: Tensor) -> Tensor:
    """Remove stripes and checkerboards with a period of 2 pixels from `images` [N, C, H, W].

    A pattern is removed only as far as it persists in the area around a pixel, so edges are kept.
    """
    down, across = (
        1 - 2 * (torch.arange(side, device=images.device) % 2).to(images.dtype)
        for side in images.shape[2:]
    )
    down = down[:, None]
    # These high-pass filters have a gain of 1 for the pattern, and keep the image's smooth
    # brightness out of the estimate.
    rows, columns = _high_pass(images), _high_pass(images.mT).mT
    for part, signs in ((rows, across), (columns, down), (_high_pass(columns), down * across)):
        images = images - signs * _local_mean(_local_mean(signs * part).mT).mT
    return images


def _high_pass(images: Tensor) -> Tensor:
    """Filter each row with the kernel [−1/4, 1/2, −1/4], which passes a period of 2 unchanged."""
    padded = F.pad(images, (1, 1, 0, 0), "replicate")
    return images / 2 - (padded[..., :-2] + padded[..., 2:]) / 4


def _local_mean(images: Tensor) -> Tensor:
    """Smooth each row of `images` with a triangular window."""
    for _ in range(2):
        images = F.avg_pool2d(
            images, (1, _WINDOW_WIDTH + 1), 1, (0, _WINDOW_WIDTH // 2), count_include_pad=False
        )
    return images
