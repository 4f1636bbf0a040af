"""What the user's own splits share, which would make the scores too high."""

from collections.abc import Callable, Mapping
from itertools import combinations
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from scotopic.data.context import LoadContext
from scotopic.data.datasets.dataset import LARGE, Dataset, ImageDataset, labels_of
from scotopic.data.datasets.groups import find_column
from scotopic.data.deferred import torch
from scotopic.data.names import TITLES
from scotopic.data.splits.related import shared_series, with_sets_marked
from scotopic.data.splits.seen import SeenImages
from scotopic.data.splits.shared_sources import shared_sources
from scotopic.data.splits.source_columns import source_columns
from scotopic.errors import InputError, some

R = TypeVar("R", bound=Dataset)

_WORTH_SCORING = 0.1  # Of a held-out split.
_MOST_SPARED = 0.25  # Of the training images.
_WORTH_AVOIDING = 0.05  # Of the test images.


def would_leak(found: Mapping[str, ImageDataset]) -> bool:
    """Whether the paper's benchmark, which ignores related images, would test on many."""
    train, test = found["train"], found.get("test")
    if test is None:
        sets = with_sets_marked(train).columns.get(LARGE)
        return sets is not None and bool((sets != "").mean() > _WORTH_AVOIDING)
    seen = SeenImages.of(train).with_units([train], None)
    return bool((seen.among(test) | seen.in_units(test)).mean() > _WORTH_AVOIDING)


def without_leaks(found: Mapping[str, R], context: LoadContext) -> dict[str, R]:
    """Held-out splits lose their copies, and training loses its frames of held-out sequences.

    A held-out split of little but copies goes, so that another is cut.
    """
    kept = {"train": found["train"]}
    for name in (name for name in ("test", "val") if name in found):
        split = found[name]
        for other, earlier in kept.items():
            copies = SeenImages.of(earlier).among(split)
            if names := split.names(copies):
                message = (
                    f"The {other} split has duplicates of {len(names):,} of the {len(split):,} "
                    f"{TITLES[name]} images: {some(names, 3)}."
                )
                context.note(
                    "duplicates", message, "They are not scored there.", names, harmless=True
                )
            split = split.subset(torch.from_numpy(~copies))
            if len(split) < _WORTH_SCORING * len(found[name]):
                context.choices.append(f"Other {TITLES[name]} images are held out instead.")
                break
        else:
            kept[name] = split
    for name in sorted(kept.keys() - {"train"}):
        kept["train"] = _without_units_of(kept[name], kept["train"], name, context)
    return {name: kept[name] for name in found if name in kept}


def _without_units_of(held: R, train: R, name: str, context: LoadContext) -> R:
    for by in dict.fromkeys(filter(None, [context.options.split_by, *source_columns(train)])):
        own, others = (find_column(one.columns, by) for one in (train, held))
        if own is not None and others is not None:
            shared = np.isin(own, others) & (own != "")
            what = f"values of {by}: {some(np.unique(own[shared]))}"
            train = _less(train, shared, f"The train and {name} splits share {what}.", context)
    shared = shared_series(train, held)
    what = f"bursts, by their names and looks: {some(train.names(shared), 3)}"
    train = _less(train, shared, f"The train and {name} splits share {what}.", context)
    shared, copies = shared_sources(train, held)
    message = (
        f"The train and {name} splits have files from the same sources, judging by their names or "
        f"capture times and by their pixels: {some(train.names(shared), 3)}."
    )
    if shared.any() and not copies and not _can_spare(train, shared):
        # These may be cameras or sites that the user means to have in both splits.
        remedy = f"If new sources matter, the {name} scores are too high: move each into one split."
        context.note("leak", message, remedy)
        return train
    return _less(train, shared, message, context)


def _can_spare(train: Dataset, shared: NDArray[np.bool_]) -> bool:
    """Check that most of the training images, and some of every class, are not `shared`."""
    labels = labels_of(train)
    return bool(shared.mean() <= _MOST_SPARED and np.isin(labels, labels[~shared]).all())


def _less(train: R, shared: NDArray[np.bool_], message: str, context: LoadContext) -> R:
    if not shared.any():
        return train
    if not _can_spare(train, shared):
        raise InputError(
            f"{message} That makes the scores too high. Move each into one split; or let scotopic "
            "cut them, from one set of class folders or with --split-column none. If they are "
            "unrelated, give --no-keep-together."
        )
    context.note(
        "leak", message, f"Their {shared.sum():,} training images are left out.", harmless=True
    )
    return train.subset(torch.from_numpy(~shared))


def note_leaks(
    splits: Mapping[str, R],
    context: LoadContext,
    facts: Callable[[R], NDArray[Any]] = lambda split: split.facts[:, None],
) -> None:
    """Images with the very same pixels, and units of `--split-by`, that are in two splits.

    `facts` gives [N, k], for examples of k images. Black images tell nothing, and do not count.
    """
    for (first, earlier), (second, later) in combinations(splits.items(), 2):
        copies = _among(facts(later), facts(earlier))
        if copies.any():
            names = later.names(copies)
            originals = earlier.names(_among(facts(earlier), facts(later)))
            message = (
                f"The {first} split has duplicates of {len(names):,} of the {second} images: "
                f"{some(names, 3)} (the same as {some(originals, 3)})."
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
            message = f"The {first} and {second} splits share values of {by}: {some(shared)}."
            remedy = "Move each into one split, or let scotopic cut them: --split-column none."
            context.note("leak", message, remedy)


def _among(facts: NDArray[Any], others: NDArray[Any]) -> NDArray[np.bool_]:
    found = np.isin(facts["digest"], others["digest"]) & (facts["peak"] > 0)
    return np.asarray(found.any(1))
