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
    """Planes or windows [N, depth·C, H, W] before and after their unmeasured pixels are filled.

    The values are scaled so that white is 1.
    """

    original: Tensor
    filled: Tensor
    mask: Tensor  # True where a pixel holds no measurement.


def mask_and_fill(config: RestorerConfig, planes: Tensor) -> Masked:
    """Find the pixels of `planes` that a model with this `config` cannot use, and fill them.

    For a model trained on noisy images alone, these are all unmeasured pixels. A model trained with
    targets may have learned to repair hot pixels and dead lines, so those are left for it. If its
    output does not follow its input's brightness, a masked region has no known value in the output,
    so only NaN and infinity are filled.
    """
    mask = ~planes.isfinite()
    if config.source == "noisy":
        mask = find_unmeasured(planes)
    elif config.brightness == "follow":
        mask |= wide_regions(find_unmeasured(planes, outliers=False))
    return Masked(planes, fill_unmeasured(planes, mask), mask)


def wide_regions(mask: Tensor) -> Tensor:
    """Keep the parts of `mask` [N, C, H, W] that are at least three pixels thick or on an edge.

    This keeps masks and borders, and drops single hot pixels and dead lines.
    """
    if not mask.any():
        return mask
    near_measured = F.max_pool2d(F.pad((~mask).float(), (2, 2, 2, 2)), 3, 1)
    return F.max_pool2d(1 - near_measured, 3, 1) > 0


def restore_masked(model: Restorer, windows: Masked) -> Tensor:
    """Restore the first plane of each window, and return the results [N, C, H, W].

    Unmeasured pixels keep their original values, converted to the units of the targets.
    """
    outputs = restore_filled(model, windows.filled, windows.mask)
    original, mask = (part[:, : model.config.channels] for part in (windows.original, windows.mask))
    if not mask.any():
        return outputs
    means, stds = model.means.to(original), model.stds.to(original)
    gain = stds[1] / stds[0]
    return (gain * original + (means[1] - gain * means[0])).where(mask, outputs)


def restore_filled(model: Restorer, windows: Tensor, mask: Tensor) -> Tensor:
    """Restore the first plane of each of `windows`, whose pixels under `mask` are already filled.

    A window is a plane followed by its neighbours, and the result is [N, C, H, W]. The filled
    pixels are left out when the noise level and the mean are measured. Unlike `restore_masked`,
    this does not put their original values back.
    """
    if not mask.any():
        return model.in_tiles(windows)
    channels = model.config.channels
    planes, masks = (part.unflatten(1, (-1, channels)) for part in (windows, mask))
    centre, centre_mask = planes[:, 0], masks[:, 0]
    # A filled pixel shows another place, so the planes would disagree there. A neighbour that is
    # blank as a whole is left to the model, which has a better substitute for it.
    blank = masks.flatten(2).all(2)[..., None, None, None]
    windows = centre[:, None].where(masks[:, :1] | (masks & ~blank), planes).flatten(1, 2)
    outputs = model.in_tiles(windows, grain(centre, centre_mask))
    if model.config.source != "noisy":
        return outputs
    removed = ((centre - outputs) * ~centre_mask).sum((2, 3), keepdim=True)
    counts = centre_mask.logical_not().sum((2, 3), keepdim=True)
    # Noise has a mean of zero, so the mean removed from the measured pixels is given back.
    return torch.addcdiv(outputs, removed, counts.clamp(min=1))
