"""Part an image into its light and its detail, and measure how grainy it is."""

import torch.nn.functional as F
from torch import Tensor

from scotopic.tasks.restore.tone import pooled


def surroundings(images: Tensor) -> Tensor:
    """The mean of about 24×24 pixels around each. The sides must be multiples of 8."""
    return F.interpolate(_smoothed(pooled(images)), scale_factor=8, mode="bilinear")


def grain(images: Tensor, unmeasured: Tensor | None = None) -> Tensor:
    """The usual size [N, 1, 1, 1] of the finest detail, which edges and blank borders hardly move.

    It tells the network a strong texture from noise, which may look alike but for their size.
    Blocks that are mostly `unmeasured` are left out.
    """
    roots = pooled((images - _smoothed(images)).abs()).sqrt()
    shown = (roots > 0.02 * roots.mean((1, 2, 3), keepdim=True)).to(roots.dtype)
    if unmeasured is not None:
        shown = shown * (pooled(unmeasured.to(roots.dtype)) < 0.5)
    total, count = (one.sum((1, 2, 3), keepdim=True) for one in (roots * shown, shown))
    return (total / count.clamp(min=1)).square().clamp(min=1e-15)


def _smoothed(images: Tensor) -> Tensor:
    return F.avg_pool2d(F.pad(images, (1, 1, 1, 1), "replicate"), 3, 1)
