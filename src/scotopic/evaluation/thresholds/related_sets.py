"""Find related images, which count as a single example when a threshold is chosen."""

import numpy as np
import torch
from torch import Tensor

from scotopic.data.datasets.dataset import DIVISIBLE_SET, RELATED, ImageDataset
from scotopic.data.datasets.groups import split_unit_ids
from scotopic.data.splits.near_copies import connected_components, near_copies
from scotopic.data.splits.related import with_related
from scotopic.data.splits.source_columns import source_columns


def related_sets(split: ImageDataset, unit: str | None) -> Tensor:
    """Return an id [N] that related images share, such as near-duplicates or frames of one clip.

    `unit` optionally names a column that marks related images. Sets that are too large to keep
    within one split count here too, so two long clips are two examples.
    """
    marked = split if unit and unit in split.columns else with_related(split, ())
    markers = [
        split_unit_ids(marked, name)
        for name in (unit, RELATED, DIVISIBLE_SET, *source_columns(split))
    ]
    everyone, pairs = np.arange(len(split)), [near_copies(split.thumbnails(), split.labels)]
    for values in (split.facts["digest"], *(ids.numpy() for ids in markers if ids is not None)):
        _, firsts, places = np.unique(values, return_index=True, return_inverse=True)
        pairs.append((everyone, firsts[places]))
    first, second = map(np.concatenate, zip(*pairs, strict=True))
    return torch.from_numpy(connected_components(len(split), first, second))
