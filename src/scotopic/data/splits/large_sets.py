"""Test on sets of related images that are too few to fill three splits, such as two clips."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from scotopic.data.context import LoadContext
from scotopic.data.datasets.dataset import LARGE, RELATED, ImageDataset
from scotopic.data.datasets.groups import wholes_of
from scotopic.data.splits.missing import cuts_of

_LEAKED = " leaked"  # A column that marks the test images whose set also trains.
_FEWEST_LEFT = 3  # Of a class or a group, to train and to validate on.
_WORTH_SAYING = 0.05  # Of the test images.


def with_sets_tested(
    found: Mapping[str, ImageDataset], seed: int, by: Sequence[str], context: LoadContext
) -> dict[str, ImageDataset]:
    """Add a missing test split, in which each class that can spare a large set has its smallest.

    The other large sets train whole, unless their class would then go untested.
    """
    train = found["train"]
    if "test" in found or LARGE not in train.columns:
        return dict(found)
    sets, labels = train.columns[LARGE], train.labels.numpy()
    usual, whole = cuts_of(train, seed, None, stable=True)["test"].numpy(), _spared(train, by)
    chosen = whole | (usual & (sets == ""))
    chosen |= usual & ~np.isin(labels, labels[chosen])
    if not chosen.any():
        return dict(found)
    if whole.any():
        context.choices.append(
            f"{whole.sum():,} images are tested as whole sets, such as {train.names(whole)[0]}. "
            "Validation takes frames of the sets that train."
        )
    test = with_large_sets_as_units(train).where(chosen)
    return {**found, "train": train.where(~chosen), "test": test}


def with_large_sets_as_units(split: ImageDataset) -> ImageDataset:
    """Make each large set one set of `RELATED`, so that confidence intervals count it once."""
    if LARGE not in split.columns:
        return split
    sets = split.columns[LARGE]
    units = split.columns.get(RELATED, np.arange(len(split)).astype(str))
    units = np.where(sets == "", units, np.char.add("large ", sets))
    return replace(split, columns={**split.columns, RELATED: units})


def _spared(train: ImageDataset, by: Sequence[str]) -> NDArray[np.bool_]:
    """A mask of whole sets. Their classes keep at least as many images as they give."""
    sets, labels, ids = train.columns[LARGE], train.labels.numpy(), train.ids[:, 0]
    wholes, spared = wholes_of(train, by), np.zeros(len(train), bool)
    members = [sets == name for name in np.unique(sets[sets != ""])]
    for own in sorted(members, key=lambda own: (own.sum(), ids[own].min())):
        left = ~spared & ~own
        fewest = min(np.bincount(one, left)[one[own]].min() for one in wholes)
        enough = fewest >= _FEWEST_LEFT and np.isin(labels[left], labels[own]).sum() >= own.sum()
        if enough and not np.isin(labels[own], labels[spared]).all():
            spared |= own
    return spared


def with_leaks_marked(test: ImageDataset, train: ImageDataset) -> ImageDataset:
    """For a test split that was cut from the training images."""
    if LARGE not in test.columns:
        return test
    leaked = np.isin(test.columns[LARGE], train.columns[LARGE]) & (test.columns[LARGE] != "")
    return marked_as_leaked(test, leaked)


def marked_as_leaked(test: ImageDataset, leaked: NDArray[np.bool_]) -> ImageDataset:
    if not leaked.any():
        return test
    return replace(test, columns={**test.columns, _LEAKED: np.where(leaked, "yes", "")})


def count_not_held_out(test: ImageDataset) -> int:
    """Count the test images that are marked as leaked, or return 0 if they are very few."""
    count = int((test.columns[_LEAKED] != "").sum()) if _LEAKED in test.columns else 0
    return count if count >= _WORTH_SAYING * len(test) else 0
