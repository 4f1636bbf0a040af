"""Apply a restorer so that the pixels without a measurement do not affect the others.

Those pixels are filled before the network sees them, and get their own values back afterwards.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from scotopic.tasks.restore.detail import grain
from scotopic.tasks.restore.model import Restorer, RestorerConfig
from scotopic.tasks.restore.unmeasured import fill_unmeasured, find_unmeasured


class Masked(NamedTuple):
    """Planes or windows [N, depth·C, H, W], with white at 1."""

    original: Tensor
    filled: Tensor
    mask: Tensor  # True where a pixel holds no measurement.


def masked_for(config: RestorerConfig, planes: Tensor) -> Masked:
    """Find and fill the pixels of `planes` that a model of this kind cannot use.

    A model that had targets may have learned to repair hot pixels and dead lines, so it is given
    those. If its output does not follow its input's brightness, a mask has no known value in the
    output, so it is given everything but NaN and infinity.
    """
    mask = ~planes.isfinite()
    if config.source == "noisy":
        mask = find_unmeasured(planes)
    elif config.brightness == "follow":
        mask |= wide_regions(find_unmeasured(planes, outliers=False))
    return Masked(planes, fill_unmeasured(planes, mask), mask)


def wide_regions(mask: Tensor) -> Tensor:
    """Keep the parts of `mask` [N, C, H, W] that are three pixels thick or lie along an edge."""
    if not mask.any():
        return mask
    near_measured = F.max_pool2d(F.pad((~mask).float(), (2, 2, 2, 2)), 3, 1)
    return F.max_pool2d(1 - near_measured, 3, 1) > 0


def restore_masked(model: Restorer, windows: Masked) -> Tensor:
    """Restore the first plane of each window. Its unmeasured pixels keep their values."""
    outputs = restore_filled(model, windows.filled, windows.mask)
    own, mask = (part[:, : model.config.channels] for part in (windows.original, windows.mask))
    if not mask.any():
        return outputs
    means, stds = model.means.to(own), model.stds.to(own)
    gain = stds[1] / stds[0]
    return (gain * own + (means[1] - gain * means[0])).where(mask, outputs)


def restore_filled(model: Restorer, windows: Tensor, mask: Tensor) -> Tensor:
    """Restore the first plane of each of `windows`, whose pixels under `mask` have been filled."""
    if not mask.any():
        return model.in_tiles(windows)
    channels = model.config.channels
    planes, masks = (part.unflatten(1, (-1, channels)) for part in (windows, mask))
    own, own_mask = planes[:, 0], masks[:, 0]
    # A filled pixel shows another place, so the planes would disagree there. A neighbour that is
    # blank as a whole is left to the model, which has a better substitute for it.
    blank = masks.flatten(2).all(2)[..., None, None, None]
    windows = own[:, None].where(masks[:, :1] | (masks & ~blank), planes).flatten(1, 2)
    outputs = model.in_tiles(windows, grain(own, own_mask))
    if model.config.source != "noisy":
        return outputs
    removed = ((own - outputs) * ~own_mask).sum((2, 3), keepdim=True)
    counts = own_mask.logical_not().sum((2, 3), keepdim=True)
    return torch.addcdiv(outputs, removed, counts.clamp(min=1))  # Noise has a mean of zero.
