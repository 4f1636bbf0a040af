"""From the pairs as found to the three splits of a run, with their white levels."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from scotopic.data.context import LoadContext
from scotopic.data.datasets.dataset import LARGE, RELATED, SCENE
from scotopic.data.splits.leaks import note_leaks, without_leaks
from scotopic.data.splits.missing import cuts_of, with_missing_splits
from scotopic.data.splits.related import with_related
from scotopic.errors import InputError
from scotopic.runs.splits import NO_RECORD, ImageRecord
from scotopic.tasks.restore.data.pairs import Pairs
from scotopic.tasks.restore.data.sources import FEWEST
from scotopic.tasks.restore.data.white import with_own_white

_RUNS = 10
_SLIVER = 0.03  # Of the pairs.
_MOST_VALIDATED = 0.25


def cut(
    found: Mapping[str, Pairs],
    seed: int,
    by: str | None,
    context: LoadContext,
    *,
    together: bool,
    stored: ImageRecord = NO_RECORD,
) -> dict[str, Pairs]:
    """Divide the pairs into three splits, which are the `stored` ones for an existing run.

    With `together`, related pairs join a scene, and the cut is stable.
    """
    derive = partial(_derive, found, seed, by, context, together=together)
    annotate = partial(_with_related_scenes, context=None)
    return stored.splits_of(found, derive, annotate if together else None)


def _derive(
    found: Mapping[str, Pairs], seed: int, by: str | None, context: LoadContext, *, together: bool
) -> dict[str, Pairs]:
    if together:
        found = without_leaks(found, context)
    if together and by is None and len(found) < 3:
        scenes = _in_runs(found["train"], context)
        found = {**found, "train": _with_units(scenes, seed, context, has_test="test" in found)}
    train = found["train"]
    if by is None and SCENE in train.columns and len(found) < 3:
        if len(set(train.columns[SCENE])) >= FEWEST:
            by = SCENE  # Neighbouring planes are nearly the same picture.
        else:
            message = "There are too few stacks to hold one out, so single planes are."
            context.note("leak", message, "Their neighbours train, which makes the scores high.")
    if len(train) < FEWEST and len(found) < 3:
        raise InputError(
            f"{len(train)} training images are too few to set some aside for validation and "
            "testing. Give at least three (a large one can be cut up), or val and test splits."
        )
    splits = with_missing_splits(found, seed, by, stable=together)
    fewest = min((len(one) for name, one in splits.items() if name not in found), default=None)
    if by == SCENE and fewest and fewest < _SLIVER * len(train):
        context.note(
            "leak",
            f"Most pairs share a stack or a frame, so a held-out split has only {fewest}.",
            "For scores that you can trust, give val and test splits of other scenes.",
        )
    return splits


def _in_runs(train: Pairs, context: LoadContext) -> Pairs:
    """Too few stacks to hold one out are cut into runs of planes, which have few neighbours."""
    if len(set(train.columns.get(SCENE, range(FEWEST)))) >= FEWEST or len(train) < _RUNS:
        return train
    message = "There are too few stacks to hold one out, so runs of their planes are."
    context.note("leak", message, "The scores are for these stacks: give others as a test split.")
    runs = train.rows.argsort().argsort() * _RUNS // len(train)
    return replace(train, columns={**train.columns, SCENE: runs.astype(str)})


def _with_units(train: Pairs, seed: int, context: LoadContext, *, has_test: bool) -> Pairs:
    """Join related pairs into scenes, unless validation alone would then take too many of them.

    A few large sets may be kinds of picture, such as stains, and training needs every kind.
    """
    earlier = len(context.choices)
    related = _with_related_scenes(train, context)
    if not has_test or len(context.choices) == earlier:
        return related
    if len(set(related.columns.get(SCENE, ()))) < FEWEST:
        return related
    if cuts_of(related, seed, SCENE, stable=True)["val"].sum() <= _MOST_VALIDATED * len(train):
        return related
    context.choices[earlier:] = [
        "The training pairs form a few large sets of related images. Validation cuts across "
        "them, so that no set is lost to training. To validate on other scenes, give a val split."
    ]
    return train


def _with_related_scenes(train: Pairs, context: LoadContext | None) -> Pairs:
    columns = dict(with_related(train, (), context).columns)
    if RELATED in columns:
        columns[SCENE] = columns.pop(RELATED)
    return replace(train, columns=columns)


def shared_with_training(splits: Mapping[str, Pairs]) -> str:
    """What a test split that was cut from too few scenes has in common with training, or ""."""
    train, test = splits["train"], splits["test"]
    if np.isin(test.inputs.owners[test.rows], train.inputs.owners[train.rows]).any():
        return "training stacks"
    shared = np.isin(test.facts["digest"], train.facts["digest"]) & (
        test.facts["low"] < test.facts["peak"]
    )
    if LARGE in test.columns:
        shared |= np.isin(test.columns[LARGE], train.columns[LARGE]) & (test.columns[LARGE] != "")
    return "training scenes" * bool(shared.any())


def prepare_splits(
    found: Mapping[str, Pairs],
    seed: int,
    context: LoadContext,
    *,
    together: bool = True,
    shared_white: bool = False,
    stored: ImageRecord = NO_RECORD,
) -> dict[str, Pairs]:
    splits = cut(found, seed, context.options.split_by, context, together=together, stored=stored)
    note_leaks(splits, context, Pairs.both_facts)
    return with_own_white(splits, context, shared=shared_white)
