"""Estimate an image's local mean brightness, and the typical size of its finest detail."""

import torch.nn.functional as F
from torch import Tensor

from scotopic.tasks.restore.tone import block_means


def local_brightness(images: Tensor) -> Tensor:
    """Return the local mean of `images` [N, C, H, W] over about 24×24 pixels around each pixel.

    The height and width must be multiples of 8.
    """
    return F.interpolate(_smoothed(block_means(images)), scale_factor=8, mode="bilinear")


def grain(images: Tensor, unmeasured: Tensor | None = None) -> Tensor:
    """Measure the typical amplitude [N, 1, 1, 1] of each image's finest detail, mostly its noise.

    The measure is robust, so edges and blank borders hardly change it. Scaling by it lets the
    network distinguish a strong texture from noise, which may look alike except for their
    amplitude. Blocks in which most pixels are `unmeasured` are left out.
    """
    roots = block_means((images - _smoothed(images)).abs()).sqrt()
    has_detail = (roots > 0.02 * roots.mean((1, 2, 3), keepdim=True)).to(roots.dtype)
    if unmeasured is not None:
        has_detail = has_detail * (block_means(unmeasured.to(roots.dtype)) < 0.5)
    total, count = (
        values.sum((1, 2, 3), keepdim=True) for values in (roots * has_detail, has_detail)
    )
    return (total / count.clamp(min=1)).square().clamp(min=1e-15)


def _smoothed(images: Tensor) -> Tensor:
    """Blur `images` with a 3×3 box filter, keeping their size."""
    return F.avg_pool2d(F.pad(images, (1, 1, 1, 1), "replicate"), 3, 1)
