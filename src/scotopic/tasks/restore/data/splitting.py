"""Divide the pairs into train, validation and test splits, and set their white levels."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from scotopic.data.context import LoadContext
from scotopic.data.datasets.dataset import DIVISIBLE_SET, RELATED, SCENE
from scotopic.data.splits.leaks import note_leaks, without_leaks
from scotopic.data.splits.missing import holdout_masks, with_missing_splits
from scotopic.data.splits.related import with_related
from scotopic.errors import InputError
from scotopic.runs.splits import NO_RECORD, ImageRecord
from scotopic.tasks.restore.data.pairs import Pairs
from scotopic.tasks.restore.data.sources import FEWEST_TO_SPLIT
from scotopic.tasks.restore.data.white_levels import with_inferred_white_levels

_RUNS = 10  # If there are too few stacks, their planes are divided into this many consecutive runs.
_SMALLEST_SPLIT = 0.03  # A held-out split with less than this fraction of the pairs gets a warning.
_MOST_VALIDATED = 0.25  # Keeping related pairs together may give validation at most this fraction.


def split_pairs(
    original_splits: Mapping[str, Pairs],
    seed: int,
    by: str | None,
    context: LoadContext,
    *,
    together: bool,
    stored: ImageRecord = NO_RECORD,
) -> dict[str, Pairs]:
    """Divide the pairs into train, validation and test splits, and return them by name.

    Args:
        original_splits: The splits that the data came with. Missing ones are cut from "train".
        seed: The seed of the random split.
        by: A column whose equal values must stay in one split, if any.
        context: Collects the notes for the user.
        together: Whether to keep related pairs in one split. The assignment is then also stable
            when images are added or removed.
        stored: The record of an existing run, whose splits are then reused.
    """
    derive = partial(_derive_splits, original_splits, seed, by, context, together=together)
    annotate = partial(_with_related_scenes, context=None)
    return stored.splits_of(original_splits, derive, annotate if together else None)


def _derive_splits(
    original_splits: Mapping[str, Pairs],
    seed: int,
    by: str | None,
    context: LoadContext,
    *,
    together: bool,
) -> dict[str, Pairs]:
    """Cut the missing splits from the training pairs, by whole scenes where possible.

    The arguments are as in `split_pairs`.
    """
    if together:
        original_splits = without_leaks(original_splits, context)
    if together and by is None and len(original_splits) < 3:
        scenes = _with_runs_as_scenes(original_splits["train"], context)
        original_splits = {
            **original_splits,
            "train": _with_scenes_if_affordable(
                scenes, seed, context, has_test="test" in original_splits
            ),
        }
    train = original_splits["train"]
    if by is None and SCENE in train.columns and len(original_splits) < 3:
        if len(set(train.columns[SCENE])) >= FEWEST_TO_SPLIT:
            by = SCENE  # Neighbouring planes are nearly the same picture.
        else:
            context.note(
                "leak",
                "There are too few stacks to hold one out, so single planes are held out instead.",
                "Their neighbours are used for training, which makes the scores too high. For "
                "scores that you can trust, give other stacks as a test split.",
            )
    if len(train) < FEWEST_TO_SPLIT and len(original_splits) < 3:
        raise InputError(
            f"{len(train)} training images are too few to set some aside for validation and "
            "testing. Give at least three (a large one can be cut up), or val and test splits."
        )
    splits = with_missing_splits(original_splits, seed, by, stable=together)
    fewest = min(
        (len(split) for name, split in splits.items() if name not in original_splits), default=None
    )
    if by == SCENE and fewest and fewest < _SMALLEST_SPLIT * len(train):
        context.note(
            "leak",
            "Most pairs share a stack or a frame and must stay in one split, so a held-out split "
            f"has only {fewest} of them.",
            "For scores that you can trust, give val and test splits of other scenes.",
        )
    return splits


def _with_runs_as_scenes(train: Pairs, context: LoadContext) -> Pairs:
    """Divide the planes into ten consecutive runs, if there are too few stacks to hold one out.

    Return `train` with each run labelled as a scene, so that it stays in one split. With enough
    stacks, or under ten planes, it is returned unchanged. A held-out run borders on training planes
    only at its ends, which leaks less than single planes would.
    """
    if (
        len(set(train.columns.get(SCENE, range(FEWEST_TO_SPLIT)))) >= FEWEST_TO_SPLIT
        or len(train) < _RUNS
    ):
        return train
    context.note(
        "leak",
        "There are too few stacks to hold one out, so runs of their planes are held out instead.",
        "The scores apply only to these stacks. To score new ones, give them as a test split.",
    )
    runs = train.rows.argsort().argsort() * _RUNS // len(train)
    return replace(train, columns={**train.columns, SCENE: runs.astype(str)})


def _with_scenes_if_affordable(
    train: Pairs, seed: int, context: LoadContext, *, has_test: bool
) -> Pairs:
    """Return `train` with related pairs, such as near-duplicates, labelled as one scene.

    A scene stays in one split. But if the data has its own test split (`has_test`) and validation
    would then take over a quarter of the pairs, `train` is returned unchanged, with a note in
    `context`. A few large groups of related pairs may be kinds of picture, such as stains, and
    training needs every kind.
    """
    earlier = len(context.choices)
    related = _with_related_scenes(train, context)
    if not has_test or len(context.choices) == earlier:
        return related
    if len(set(related.columns.get(SCENE, ()))) < FEWEST_TO_SPLIT:
        return related
    if holdout_masks(related, seed, SCENE, stable=True)["val"].sum() <= _MOST_VALIDATED * len(
        train
    ):
        return related
    context.choices[earlier:] = [
        "The training pairs form a few large sets of related images. Validation takes some "
        "pairs from within the sets, so that no set is lost to training. To validate on other "
        "scenes, give a val split."
    ]
    return train


def _with_related_scenes(train: Pairs, context: LoadContext | None) -> Pairs:
    """Return `train` with each group of related pairs, such as near-duplicates, as one scene.

    The scenes are in the column `SCENE`. The findings are noted in `context`, if it is given.
    """
    columns = dict(with_related(train, (), context).columns)
    if RELATED in columns:
        columns[SCENE] = columns.pop(RELATED)
    return replace(train, columns=columns)


def shared_with_training(splits: Mapping[str, Pairs]) -> str:
    """Return what the test split has in common with the training split.

    The result is "training stacks", "training scenes", or "" if they share nothing. Sharing happens
    when the data has too few scenes to hold any out.
    """
    train, test = splits["train"], splits["test"]
    if np.isin(test.inputs.owners[test.rows], train.inputs.owners[train.rows]).any():
        return "training stacks"
    shared = np.isin(test.facts["digest"], train.facts["digest"]) & (
        test.facts["low"] < test.facts["peak"]
    )
    if DIVISIBLE_SET in test.columns:
        shared |= np.isin(test.columns[DIVISIBLE_SET], train.columns[DIVISIBLE_SET]) & (
            test.columns[DIVISIBLE_SET] != ""
        )
    return "training scenes" if shared.any() else ""


def prepare_splits(
    original_splits: Mapping[str, Pairs],
    seed: int,
    context: LoadContext,
    *,
    together: bool = True,
    shared_white: bool = False,
    stored: ImageRecord = NO_RECORD,
) -> dict[str, Pairs]:
    """Make the three splits, note any duplicates between them, and set their white levels.

    With `shared_white`, inputs and targets get the same white level. The other arguments are as in
    `split_pairs`.
    """
    splits = split_pairs(
        original_splits, seed, context.options.split_by, context, together=together, stored=stored
    )
    note_leaks(splits, context, Pairs.both_facts)
    return with_inferred_white_levels(splits, context, shared=shared_white)
