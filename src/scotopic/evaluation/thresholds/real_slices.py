"""The real slices for which a threshold's promise is made, in any split."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

from scotopic.data.conditions.darkness import night_frames
from scotopic.data.datasets import groups
from scotopic.data.datasets.dataset import ImageDataset
from scotopic.data.datasets.groups import Grouping
from scotopic.errors import InputError
from scotopic.evaluation.image_eval_set import ImageEvalSet
from scotopic.evaluation.scores import S
from scotopic.evaluation.slices import Slicing, slicings
from scotopic.reports.promises import DARK, LIT
from scotopic.reports.words import group_name, slice_name


def real_slices(
    split: ImageDataset, eval_set: ImageEvalSet[S], asked: Mapping[str, Slicing]
) -> dict[str, Tensor]:
    """Masks [N] by title: dark and lit frames, and the test's groups and `asked` slices.

    Those that need a column which `split` lacks are left out.
    """
    if groups.has_severities(split):  # Such files may well be simulated.
        masks = _masks(groups.grouping(split, [groups.SEVERITY]))
        found = {group_name(name): mask for name, mask in masks.items()}
    else:
        dark = night_frames(split, eval_set.trained_grey)
        found = {DARK: dark, LIT: ~dark}
    with suppress(InputError):
        masks = _masks(groups.grouping(split, eval_set.by)) if eval_set.by else {}
        found |= {group_name(name, {"by": [*eval_set.by]}): one for name, one in masks.items()}
    for by, slicing in asked.items():
        with suppress(InputError):
            masks = _masks(_sliced_alike(split, eval_set.split, by, slicing))
            found |= {slice_name(by, name): mask for name, mask in masks.items()}
    return found


def _masks(grouping: Grouping) -> dict[str, Tensor]:
    return {name: grouping.ids == index for index, name in enumerate(grouping.names)}


def _sliced_alike(split: ImageDataset, test: ImageDataset, by: str, slicing: Slicing) -> Grouping:
    """Ranges of numbers follow the test images, so another split takes their bounds."""
    if split is test:
        return slicing.slices
    cells, known = (groups.find_column(one.columns, by) for one in (split, test))
    if cells is None or known is None or not any(" to " in one for one in slicing.slices.names):
        return slicings(split, [by])[by].slices
    names, ids = slicing.slices.names, slicing.slices.ids.numpy()
    exact = dict(zip(known.tolist(), ids.tolist(), strict=True))
    found = np.array([exact.get(cell, -1) for cell in cells.tolist()])
    numbers, others = (np.array([*map(_number, one.tolist())]) for one in (known, cells))
    order = numbers.argsort()[: np.isfinite(numbers).sum()]
    if slicing.ordered and len(order):
        above = np.searchsorted(numbers[order], others).clip(max=len(order) - 1)
        found = np.where(np.isfinite(others), ids[order][above], found)
    return Grouping(names, torch.from_numpy(found))


def _number(cell: str) -> float:
    with suppress(ValueError):
        return float(cell)
    return np.nan
