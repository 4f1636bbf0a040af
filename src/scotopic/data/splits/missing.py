"""Complete a dataset's splits to training, validation and test, with one list of classes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from scotopic.data.context import LoadContext
from scotopic.data.datasets.dataset import SOURCE_FILE, Dataset, ImageDataset
from scotopic.data.datasets.groups import split_unit_column
from scotopic.data.datasets.problems import note_similar_names
from scotopic.data.datasets.white import (
    apply_white_level,
    check_brightness,
    check_range,
    training_levels,
)
from scotopic.data.names import SPLITS, TITLES, class_indices
from scotopic.data.splits.holdout import cut_by_class, cut_by_unit, stable_cut
from scotopic.data.splits.leaks import note_leaks
from scotopic.errors import InputError, abbreviated_list

R = TypeVar("R", bound=Dataset)


@dataclass(frozen=True)
class Splits:
    """The training, validation and test splits of a run, and the white level that they share."""

    train: ImageDataset
    val: ImageDataset
    test: ImageDataset
    # In the units that the files store. None means the maximum of their bit depth.
    white_level: float | None


def prepare_splits(
    original: Mapping[str, ImageDataset], seed: int, context: LoadContext, *, stable: bool = False
) -> Splits:
    """Hold out any missing split from the training images, and give all three one white level.

    `original` holds the splits that the dataset came with. The classes and the white level are
    taken from the training images alone. With `stable`, images are held out by their hashes, so
    that adding images rarely moves the others to another split.
    """
    splits = with_missing_splits(original, seed, context.options.split_by, stable=stable)
    levels = training_levels(splits["train"], context)
    for name, split in splits.items():
        splits[name] = match_classes(
            apply_white_level(split, levels), original["train"].classes, TITLES[name], context
        )
        check_range(splits[name], TITLES[name], context)
    check_brightness(splits["train"], context)
    note_similar_names(original["train"].classes, "classes", context)
    note_leaks(splits, context)
    level = levels.deep or (None if levels.white == 1 else round(levels.level, 9))
    return Splits(**splits, white_level=level)


def holdout_masks(train: Dataset, seed: int, by: str | None, *, stable: bool) -> dict[str, Tensor]:
    """Choose the training images to hold out, and return boolean masks [N] for "val" and "test".

    Related images, or those with the same value in the column `by`, stay together. With `stable`,
    the choice is made by hash if possible (see `stable_cut`).
    """
    unit = split_unit_column(train, by)
    cuts = stable_cut(train, unit, seed) if stable else {}
    # With very few units, hashing can leave a split empty, so they are assigned one by one.
    if not cuts or not all(cut.any() for cut in cuts.values()):
        cuts = cut_by_unit(train, unit, seed) if unit else cut_by_class(train, seed)
    return cuts


def with_missing_splits(
    original: Mapping[str, R], seed: int, by: str | None, *, stable: bool = False
) -> dict[str, R]:
    """Return all three splits, holding out from training any that `original` lacks.

    Related images, or those with the same value in the column `by`, stay together. With `stable`,
    images are chosen by hash, so that adding images rarely moves the others to another split. Raise
    `InputError` if there are too few to hold any out.
    """
    if {"val", "test"} <= original.keys():
        return {name: original[name] for name in SPLITS}
    train = original["train"]
    keep = torch.ones(len(train), dtype=torch.bool)
    held = {}
    for name, cut in holdout_masks(train, seed, by, stable=stable).items():
        if name in original:
            held[name] = original[name]
            continue
        if not cut.any():
            needed = (
                f"values of {by}"
                if by
                else "clips or photographs"
                if SOURCE_FILE in train.columns
                else "images"
            )
            raise InputError(
                f"There are too few {needed} to set a {TITLES[name]} split aside. "
                f"Give at least three {needed} for each class, or a {name} split of your own "
                "that holds no copies of the training images."
            )
        held[name] = train.subset(cut)
        keep &= ~cut
    return {"train": train.subset(keep), **held}


def match_classes(
    split: ImageDataset, classes: Sequence[str], title: str, context: LoadContext
) -> ImageDataset:
    """Return `split` with its labels renumbered to match the training `classes` by name.

    Images of unknown classes are dropped. They, and classes without images, are noted in `context`.
    `title` names the split in those notes, as in "validation".
    """
    indices = dict(zip(split.classes, class_indices(split.classes, classes), strict=True))
    labels = np.array([indices[name] for name in split.classes], np.int64)[split.label_array]
    if (labels < 0).all():
        raise InputError(
            f"None of the {title} classes ({abbreviated_list(split.classes)}) is among the "
            f"training classes ({abbreviated_list(classes)}). Classes are matched by name, so use "
            "the same names in every split."
        )
    counts = split.counts()
    if unknown := [f"{name} ({n})" for name, n in counts.items() if n and indices[name] < 0]:
        message = (
            f"Left out the {title} images of classes never trained on: {abbreviated_list(unknown)}."
        )
        context.note(
            "unknown class",
            message,
            "Classes are matched by name, so check that every split spells them the same way.",
        )
    known = replace(split, label_array=labels, classes=tuple(classes)).where(labels >= 0)
    if absent := [name for name, count in known.counts().items() if not count]:
        message = f"These classes have no {title} images: {abbreviated_list(absent)}."
        context.note(
            "absent class", message, "Add some to get scores for these classes.", harmless=True
        )
    return known


def check_classes(train: ImageDataset) -> None:
    """Raise `InputError` if no classifier can be trained on these images.

    That is the case if a class is empty, if there is only one class, or if images are single
    pixels.
    """
    if empty := [name for name, count in train.counts().items() if not count]:
        raise InputError(
            f"These classes have no training images: {abbreviated_list(empty)}. "
            "Add images, or remove those classes."
        )
    if len(train.classes) < 2:
        raise InputError(
            f"The training images have one class only, {train.classes[0]}. Give at least two; "
            "with class folders, pass the folder that holds them."
        )
    if max(train.shape[1:]) < 2:
        raise InputError("The images are single pixels. Check the order of their axes.")
