"""Choose the images on which an adversary measures each group's loss."""

import torch
from torch import Tensor

from scotopic.data.cuts import ranks_in_class

PROBES = 128  # For each group. The adversary's weights average several epochs' draws.

_SHARE, _FEWEST = 0.1, 10


def set_aside(groups: Tensor, seed: int) -> tuple[Tensor, Tensor]:
    """Masks [N] of the probes, and of the images that are left to train on.

    The probes are a tenth of each group. A group that cannot spare one serves for both.
    """
    ranks, sizes = ranks_in_class(groups, seed, "probes")
    held = (ranks < (sizes * _SHARE).round().clamp(max=PROBES)) & (sizes >= _FEWEST)
    return held | (sizes < _FEWEST), torch.logical_not(held)
