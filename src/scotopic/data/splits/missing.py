"""From the splits as found to the three that a run needs, with one list of classes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from scotopic.data.context import LoadContext
from scotopic.data.datasets.dataset import UNCROPPED, Dataset, ImageDataset
from scotopic.data.datasets.groups import unit_of
from scotopic.data.datasets.problems import note_look_alikes
from scotopic.data.datasets.white import apply_white_level, check_brightness, check_range, levels_of
from scotopic.data.names import SPLITS, TITLES, places_among
from scotopic.data.splits.holdout import cut_by_class, cut_by_unit, stable_cut
from scotopic.data.splits.leaks import note_leaks
from scotopic.errors import InputError, some

R = TypeVar("R", bound=Dataset)


@dataclass(frozen=True)
class Splits:
    train: ImageDataset
    val: ImageDataset
    test: ImageDataset
    white_level: float | None  # In the files' values; None if it is the one that they declare.


def prepare_splits(
    found: Mapping[str, ImageDataset], seed: int, context: LoadContext, *, stable: bool = False
) -> Splits:
    """Cut each missing split from the training images, and give all three one white level.

    The classes and the white level come from the training images alone.
    """
    splits = with_missing_splits(found, seed, context.options.split_by, stable=stable)
    levels = levels_of(splits["train"], context)
    for name, split in splits.items():
        splits[name] = matched(
            apply_white_level(split, levels), found["train"].classes, TITLES[name], context
        )
        check_range(splits[name], TITLES[name], context)
    check_brightness(splits["train"], context)
    note_look_alikes(found["train"].classes, "classes", context)
    note_leaks(splits, context)
    level = levels.deep or (None if levels.white == 1 else round(levels.level, 9))
    return Splits(**splits, white_level=level)


def cuts_of(train: Dataset, seed: int, by: str | None, *, stable: bool) -> dict[str, Tensor]:
    """A mask [N] for `val` and one for `test`."""
    unit = unit_of(train, by)
    cuts = stable_cut(train, unit, seed) if stable else {}
    if not cuts or not all(cut.any() for cut in cuts.values()):  # A few units must be dealt out.
        cuts = cut_by_unit(train, unit, seed) if unit else cut_by_class(train, seed)
    return cuts


def with_missing_splits(
    found: Mapping[str, R], seed: int, by: str | None, *, stable: bool = False
) -> dict[str, R]:
    if {"val", "test"} <= found.keys():
        return {name: found[name] for name in SPLITS}
    train = found["train"]
    keep = torch.ones(len(train), dtype=torch.bool)
    held = {}
    for name, cut in cuts_of(train, seed, by, stable=stable).items():
        if name in found:
            held[name] = found[name]
            continue
        if not cut.any():
            least = (
                f"values of {by}"
                if by
                else "clips or photographs"
                if UNCROPPED in train.columns
                else "images"
            )
            raise InputError(
                f"There are too few {least} to set a {TITLES[name]} split aside. "
                f"Give at least three {least} for each class, or a {name} split of your own "
                "that holds no copies of them."
            )
        held[name] = train.subset(cut)
        keep &= ~cut
    return {"train": train.subset(keep), **held}


def matched(
    split: ImageDataset, classes: Sequence[str], title: str, context: LoadContext
) -> ImageDataset:
    """`split` with its labels matched to `classes` by name. What does not match is noted."""
    places = dict(zip(split.classes, places_among(split.classes, classes), strict=True))
    labels = np.array([places[name] for name in split.classes], np.int64)[split.label_array]
    if (labels < 0).all():
        raise InputError(
            f"None of the {title} classes ({some(split.classes)}) is among the training classes "
            f"({some(classes)}). Classes are matched by name, so name them alike."
        )
    counts = split.counts()
    if unknown := [f"{name} ({n})" for name, n in counts.items() if n and places[name] < 0]:
        message = f"Left out the {title} images of classes never trained on: {some(unknown)}."
        context.note("unknown class", message, "Classes are matched by name.")
    known = replace(split, label_array=labels, classes=tuple(classes)).where(labels >= 0)
    if absent := [name for name, count in known.counts().items() if not count]:
        message = f"These classes have no {title} images: {some(absent)}."
        context.note("absent class", message, "Add some to have them judged.", harmless=True)
    return known


def check_classes(train: ImageDataset) -> None:
    """Refuse training images from which no classifier can be learnt."""
    if empty := [name for name, count in train.counts().items() if not count]:
        raise InputError(
            f"These classes have no training images: {some(empty)}. Add images, or remove them."
        )
    if len(train.classes) < 2:
        raise InputError(
            f"The training images have one class only, {train.classes[0]}. Give at least two; "
            "with class folders, pass the folder that holds them."
        )
    if max(train.shape[1:]) < 2:
        raise InputError("The images are single pixels. Check the order of their axes.")
