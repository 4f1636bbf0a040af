"""Choose the images that a missing validation or test split takes from the training images."""

import numpy as np
import torch
from torch import Tensor

from scotopic.corruptions.streams import Streams, key_of
from scotopic.data.groups import column
from scotopic.data.split import Rows

_HELD_OUT = 0.1


def ranks_in_class(labels: Tensor, seed: int, purpose: str) -> tuple[Tensor, Tensor]:
    """Each image's place [N] in a shuffle of its class, and the size [N] of its class."""
    order = Streams.of(torch.arange(len(labels)), seed, purpose).shuffled()
    order = order[labels[order].argsort(stable=True)]
    counts = labels.bincount()
    ranks = torch.empty_like(labels)
    ranks[order] = torch.arange(len(labels)) - (counts.cumsum(0) - counts)[labels[order]]
    return ranks, counts[labels]


def cut_by_class(train: Rows, seed: int) -> dict[str, Tensor]:
    """A mask [N] for `val` and one for `test`: a tenth of each class each."""
    ranks, sizes = ranks_in_class(train.labels, seed, "split")
    # Even a rare class is judged on one image, as long as one is left to train on.
    share = torch.where(sizes >= 3, (sizes * _HELD_OUT).round().clamp(min=1), 0)
    return {"val": ranks < share, "test": ranks >= sizes - share}


def cut_by_unit(train: Rows, by: str, seed: int) -> dict[str, Tensor]:
    """As `cut_by_class`, as nearly as whole units of the column `by` allow.

    In a shuffled order, a unit is taken if that brings the classes' shares nearer a tenth, or adds
    a class that the split lacks; never if it holds the last training images of a class.
    """
    names, units = np.unique(column(train, by, "--split-by"), return_inverse=True)
    labels = train.labels.numpy()
    members = np.split(labels[units.argsort(kind="stable")], np.bincount(units).cumsum()[:-1])
    totals = np.bincount(labels, minlength=len(train.classes))
    left = totals.copy()
    free = sorted(range(len(names)), key=lambda unit: key_of(seed, "split", str(names[unit])))
    masks = {}
    for split in ("val", "test"):
        held = np.zeros_like(totals)
        taken: set[int] = set()
        for filling_gaps in (False, True):
            for unit in (unit for unit in free if unit not in taken):
                classes, counts = np.unique(members[unit], return_counts=True)
                before, step = held[classes] / totals[classes] - _HELD_OUT, counts / totals[classes]
                helps = ((before + step) ** 2).sum() < (before**2).sum()
                # A gap may not use up the units that the other split and training need.
                spare = not taken or (left[classes] > 2 * counts).all()
                wanted = (held[classes] == 0).any() and spare if filling_gaps else helps
                if wanted and (left[classes] > counts).all():
                    held[classes] += counts
                    left[classes] -= counts
                    taken.add(unit)
        free = [unit for unit in free if unit not in taken]
        masks[split] = torch.from_numpy(np.isin(units, list(taken)))
    return masks
