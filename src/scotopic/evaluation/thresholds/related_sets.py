"""Which images count as one for a threshold's promise."""

import numpy as np
import torch
from torch import Tensor

from scotopic.data.datasets.dataset import LARGE, RELATED, ImageDataset
from scotopic.data.datasets.groups import units_of
from scotopic.data.splits.near_copies import linked, near_copies
from scotopic.data.splits.related import with_related
from scotopic.data.splits.source_columns import source_columns


def related_sets(split: ImageDataset, unit: str | None) -> Tensor:
    """A number [N] that related images share. `unit` is a column that marks some.

    Sets that are too large to cut splits by count here too: two long clips are two examples.
    """
    marked = split if unit and unit in split.columns else with_related(split, ())
    signs = [units_of(marked, name) for name in (unit, RELATED, LARGE, *source_columns(split))]
    everyone, pairs = np.arange(len(split)), [near_copies(split.thumbnails(), split.labels)]
    for values in (split.facts["digest"], *(one.numpy() for one in signs if one is not None)):
        _, firsts, places = np.unique(values, return_index=True, return_inverse=True)
        pairs.append((everyone, firsts[places]))
    first, second = map(np.concatenate, zip(*pairs, strict=True))
    return torch.from_numpy(linked(len(split), first, second))
