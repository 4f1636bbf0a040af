"""Find the slices of real images in which a threshold's miss rate should be guaranteed."""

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
    """Return a mask [N] over `split` for each slice of the uncorrupted images, by its title.

    The slices are the dark and the lit frames, the groups of `eval_set`, and the slices that the
    user `asked` for. Files that are labelled with a severity are divided by that instead of into
    dark and lit. Slices that need a column which `split` lacks are left out.
    """
    if groups.has_severities(split):  # Such files may well be simulated.
        masks = _masks(groups.grouping(split, [groups.SEVERITY]))
        slices = {group_name(name): mask for name, mask in masks.items()}
    else:
        dark = night_frames(split, eval_set.trained_grey)
        slices = {DARK: dark, LIT: ~dark}
    with suppress(InputError):
        masks = _masks(groups.grouping(split, eval_set.by)) if eval_set.by else {}
        slices |= {
            group_name(name, {"by": [*eval_set.by]}): inside for name, inside in masks.items()
        }
    for by, slicing in asked.items():
        with suppress(InputError):
            masks = _masks(_sliced_alike(split, eval_set.split, by, slicing))
            slices |= {slice_name(by, name): mask for name, mask in masks.items()}
    return slices


def _masks(grouping: Grouping) -> dict[str, Tensor]:
    """Return a mask [N] of each group's images, by the group's name."""
    return {name: grouping.ids == index for index, name in enumerate(grouping.names)}


def _sliced_alike(split: ImageDataset, test: ImageDataset, by: str, slicing: Slicing) -> Grouping:
    """Divide `split` into the same slices as `slicing` divides the `test` images.

    The ranges of a numeric column depend on the test images, so `split` must reuse their bounds.
    """
    if split is test:
        return slicing.slices
    cells, known = (groups.find_column(dataset.columns, by) for dataset in (split, test))
    if cells is None or known is None or not any(" to " in name for name in slicing.slices.names):
        return slicings(split, [by])[by].slices
    names, ids = slicing.slices.names, slicing.slices.ids.numpy()
    exact = dict(zip(known.tolist(), ids.tolist(), strict=True))
    slice_ids = np.array([exact.get(cell, -1) for cell in cells.tolist()])
    numbers, others = (np.array([*map(_number, column.tolist())]) for column in (known, cells))
    order = numbers.argsort()[: np.isfinite(numbers).sum()]
    if slicing.ordered and len(order):
        above = np.searchsorted(numbers[order], others).clip(max=len(order) - 1)
        slice_ids = np.where(np.isfinite(others), ids[order][above], slice_ids)
    return Grouping(names, torch.from_numpy(slice_ids))


def _number(cell: str) -> float:
    """Parse a table cell as a number, or return NaN."""
    with suppress(ValueError):
        return float(cell)
    return np.nan
