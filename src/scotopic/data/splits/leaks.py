"""Detect and remove data leakage between the splits that the user provides."""

from collections.abc import Callable, Mapping
from itertools import combinations
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from scotopic.data.context import LoadContext
from scotopic.data.datasets.dataset import DIVISIBLE_SET, Dataset, ImageDataset, labels_of
from scotopic.data.datasets.groups import find_column
from scotopic.data.deferred import torch
from scotopic.data.names import TITLES
from scotopic.data.splits.related import shared_series, with_sets_marked
from scotopic.data.splits.seen import SeenImages
from scotopic.data.splits.shared_sources import shared_sources
from scotopic.data.splits.source_columns import source_columns
from scotopic.errors import InputError, abbreviated_list

R = TypeVar("R", bound=Dataset)

# A held-out split is discarded if removing duplicates leaves less than this fraction of it.
_WORTH_SCORING = 0.1
_MOST_SPARED = 0.25  # The largest fraction of the training images that is dropped to remove a leak.
_WORTH_AVOIDING = 0.05  # A leak matters if it affects more than this fraction of the test images.


def would_leak(splits: Mapping[str, ImageDataset]) -> bool:
    """Return whether splitting as the paper's benchmark does would leak into the test split.

    The benchmark ignores related images. The result is true if more than 5% of the test images
    would be duplicates of training images or related to them.
    """
    train, test = splits["train"], splits.get("test")
    if test is None:
        sets = with_sets_marked(train).columns.get(DIVISIBLE_SET)
        return sets is not None and bool((sets != "").mean() > _WORTH_AVOIDING)
    seen = SeenImages.of(train).with_units([train], None)
    return bool((seen.among(test) | seen.in_units(test)).mean() > _WORTH_AVOIDING)


def without_leaks(splits: Mapping[str, R], context: LoadContext) -> dict[str, R]:
    """Remove leakage between the user's `splits`, and return the cleaned splits.

    Duplicates of images in another split are removed from validation and test. Training images that
    share a sequence or another source with held-out images are removed from training. A held-out
    split that is almost all duplicates is dropped, so that a new one is made later. If too many
    training images would have to go, `InputError` is raised, or only a warning is noted where the
    shared sources may just be cameras or sites.
    """
    kept = {"train": splits["train"]}
    for name in (name for name in ("test", "val") if name in splits):
        split = splits[name]
        for other, earlier in kept.items():
            copies = SeenImages.of(earlier).among(split)
            if names := split.names(copies):
                message = (
                    f"The {other} split has duplicates of {len(names):,} of the {len(split):,} "
                    f"{TITLES[name]} images: {abbreviated_list(names, 3)}."
                )
                context.note(
                    "duplicates",
                    message,
                    f"These duplicates are left out of the {TITLES[name]} scores.",
                    names,
                    harmless=True,
                )
            split = split.subset(torch.from_numpy(~copies))
            if len(split) < _WORTH_SCORING * len(splits[name]):
                context.choices.append(
                    f"Nearly all {TITLES[name]} images are duplicates, so a new {TITLES[name]} "
                    "split is held out from the training images instead."
                )
                break
        else:
            kept[name] = split
    for name in sorted(kept.keys() - {"train"}):
        kept["train"] = _without_shared_sources(kept[name], kept["train"], name, context)
    return {name: kept[name] for name in splits if name in kept}


def _without_shared_sources(held: R, train: R, name: str, context: LoadContext) -> R:
    """Return `train` without the images that share a source with the `held` split called `name`.

    Sources are found from columns such as a patient's id, from bursts of numbered files, and from
    file names and capture times that the pixels confirm.
    """
    for by in dict.fromkeys(filter(None, [context.options.split_by, *source_columns(train)])):
        train_values, held_values = (find_column(split.columns, by) for split in (train, held))
        if train_values is not None and held_values is not None:
            shared = np.isin(train_values, held_values) & (train_values != "")
            what = f"values of {by}: {abbreviated_list(np.unique(train_values[shared]))}"
            train = _drop_shared(
                train, shared, f"The train and {name} splits share {what}.", context
            )
    shared = shared_series(train, held)
    message = (
        f"The train and {name} splits contain frames of the same bursts, judging by their file "
        f"names and similar content: {abbreviated_list(train.names(shared), 3)}."
    )
    train = _drop_shared(train, shared, message, context)
    shared, copies = shared_sources(train, held)
    message = (
        f"The train and {name} splits have files from the same sources, judging by their names or "
        f"capture times and by their pixels: {abbreviated_list(train.names(shared), 3)}."
    )
    if shared.any() and not copies and not _can_spare(train, shared):
        # These may be cameras or sites that the user means to have in both splits.
        remedy = (
            f"If the model must work on new sources, the {name} scores are too high: "
            "move all files of each source into one split."
        )
        context.note("leak", message, remedy)
        return train
    return _drop_shared(train, shared, message, context)


def _can_spare(train: Dataset, shared: NDArray[np.bool_]) -> bool:
    """Return whether the `shared` images can be dropped from `train`.

    They must be at most a quarter of the images, and must leave some of every class.
    """
    labels = labels_of(train)
    return bool(shared.mean() <= _MOST_SPARED and np.isin(labels, labels[~shared]).all())


def _drop_shared(train: R, shared: NDArray[np.bool_], message: str, context: LoadContext) -> R:
    """Return `train` without the `shared` images, and record `message` as a note.

    Raise `InputError` instead if training cannot spare that many images.
    """
    if not shared.any():
        return train
    if not _can_spare(train, shared):
        raise InputError(
            f"{message} That makes the scores too high. Move related images into the same split, "
            "or let scotopic make the splits: give one set of class folders, or --split-column "
            "none. If the images are in fact unrelated, give --no-keep-together."
        )
    context.note(
        "leak",
        message,
        f"The {shared.sum():,} affected training images are left out.",
        harmless=True,
    )
    return train.subset(torch.from_numpy(~shared))


def note_leaks(
    splits: Mapping[str, R],
    context: LoadContext,
    facts: Callable[[R], NDArray[Any]] = lambda split: split.facts[:, None],
) -> None:
    """Warn about identical images, and values of the `--split-by` column, that are in two splits.

    `facts` returns a split's image statistics as an array [N, k], for examples that consist of k
    images. Entirely black images are not counted as duplicates.
    """
    for (first, earlier), (second, later) in combinations(splits.items(), 2):
        copies = _duplicated_in(facts(later), facts(earlier))
        if copies.any():
            names = later.names(copies)
            originals = earlier.names(_duplicated_in(facts(earlier), facts(later)))
            message = (
                f"The {first} split has duplicates of {len(names):,} of the {second} images: "
                f"{abbreviated_list(names, 3)} (the same as {abbreviated_list(originals, 3)})."
            )
            remedy = f"They make the {second} scores too high: keep each in one split only."
            context.note("duplicates", message, remedy, names + originals)
        by = context.options.split_by
        units = [find_column(split.columns, by) if by else None for split in (earlier, later)]
        if (
            units[0] is not None
            and units[1] is not None
            and (shared := sorted({*units[0].tolist()} & {*units[1].tolist()} - {""}))
        ):
            message = (
                f"The {first} and {second} splits share values of {by}: {abbreviated_list(shared)}."
            )
            remedy = (
                "Move all images with the same value into one split, or give --split-column none "
                "to let scotopic make the splits."
            )
            context.note("leak", message, remedy)


def _duplicated_in(facts: NDArray[Any], others: NDArray[Any]) -> NDArray[np.bool_]:
    """Return a mask [N] of the examples in `facts` that share a non-black image with `others`.

    Both arrays hold the statistics [N, k] of examples that consist of k images.
    """
    duplicated = np.isin(facts["digest"], others["digest"]) & (facts["peak"] > 0)
    return np.asarray(duplicated.any(1))
