"""Make a test split when related images form too few sets to fill three splits, as with two clips.

Such sets are called large, and are marked in the column `DIVISIBLE_SET`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from scotopic.data.context import LoadContext
from scotopic.data.datasets.dataset import DIVISIBLE_SET, RELATED, ImageDataset
from scotopic.data.datasets.groups import class_and_group_ids
from scotopic.data.splits.missing import holdout_masks

_LEAKED = " leaked"  # The column that marks test images whose set also has training images.
_FEWEST_LEFT = 3  # The fewest images that a class or group keeps for training and validation.
_WORTH_SAYING = 0.05  # Leaks are only reported if they affect this fraction of the test images.


def with_sets_tested(
    splits: Mapping[str, ImageDataset], seed: int, by: Sequence[str], context: LoadContext
) -> dict[str, ImageDataset]:
    """Add a test split for data that consists of a few large sets of related images, such as clips.

    Return all splits. Each class that can spare a whole set gives its smallest one for testing. The
    other large sets stay whole in training, unless their class would then have no test images.
    Images outside the large sets are held out in the usual way. `by` names the user's grouping
    columns. Nothing changes if `splits` already has a test split, or has no large sets.
    """
    train = splits["train"]
    if "test" in splits or DIVISIBLE_SET not in train.columns:
        return dict(splits)
    sets, labels = train.columns[DIVISIBLE_SET], train.labels.numpy()
    usual, whole = (
        holdout_masks(train, seed, None, stable=True)["test"].numpy(),
        _spare_sets(train, by),
    )
    chosen = whole | (usual & (sets == ""))
    chosen |= usual & ~np.isin(labels, labels[chosen])
    if not chosen.any():
        return dict(splits)
    if whole.any():
        context.choices.append(
            f"{whole.sum():,} images are tested as whole sets of related images, such as the "
            f"set of {train.names(whole)[0]}. "
            "Validation images come from the same sets as the training images."
        )
    test = with_large_sets_as_units(train).where(chosen)
    return {**splits, "train": train.where(~chosen), "test": test}


def with_large_sets_as_units(split: ImageDataset) -> ImageDataset:
    """Return `split` with the sets in the column `DIVISIBLE_SET` copied to the column `RELATED`.

    These are sets of related images, such as long clips, that were too large to keep in one split.
    Confidence intervals then count each of them as one independent observation.
    """
    if DIVISIBLE_SET not in split.columns:
        return split
    sets = split.columns[DIVISIBLE_SET]
    units = split.columns.get(RELATED, np.arange(len(split)).astype(str))
    units = np.where(sets == "", units, np.char.add("large ", sets))
    return replace(split, columns={**split.columns, RELATED: units})


def _spare_sets(train: ImageDataset, by: Sequence[str]) -> NDArray[np.bool_]:
    """Choose whole large sets that training can spare for testing, and return their mask [N].

    The smallest sets are tried first. A set's classes must keep at least as many images as it has.
    """
    sets, labels, ids = train.columns[DIVISIBLE_SET], train.labels.numpy(), train.ids[:, 0]
    partitions, spared = class_and_group_ids(train, by), np.zeros(len(train), bool)
    members = [sets == name for name in np.unique(sets[sets != ""])]
    for in_set in sorted(members, key=lambda mask: (mask.sum(), ids[mask].min())):
        left = ~spared & ~in_set
        fewest = min(
            np.bincount(partition, left)[partition[in_set]].min() for partition in partitions
        )
        enough = (
            fewest >= _FEWEST_LEFT and np.isin(labels[left], labels[in_set]).sum() >= in_set.sum()
        )
        if enough and not np.isin(labels[in_set], labels[spared]).all():
            spared |= in_set
    return spared


def with_leaks_marked(test: ImageDataset, train: ImageDataset) -> ImageDataset:
    """Return `test` with a column that marks the images which are related to images in `train`.

    These are the members of a set, such as a long clip, that was too large to keep in one split
    (see `DIVISIBLE_SET`). This is for a test split that was held out from the training images.
    """
    if DIVISIBLE_SET not in test.columns:
        return test
    leaked = np.isin(test.columns[DIVISIBLE_SET], train.columns[DIVISIBLE_SET]) & (
        test.columns[DIVISIBLE_SET] != ""
    )
    return marked_as_leaked(test, leaked)


def marked_as_leaked(test: ImageDataset, leaked: NDArray[np.bool_]) -> ImageDataset:
    """Return `test` with a column that marks the `leaked` images as related to training images."""
    if not leaked.any():
        return test
    return replace(test, columns={**test.columns, _LEAKED: np.where(leaked, "yes", "")})


def count_not_held_out(test: ImageDataset) -> int:
    """Count the test images that are marked as related to training images.

    Return 0 if they are under 5% of the test split, which is too few to report.
    """
    count = int((test.columns[_LEAKED] != "").sum()) if _LEAKED in test.columns else 0
    return count if count >= _WORTH_SAYING * len(test) else 0
