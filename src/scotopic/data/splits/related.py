"""Find the images that belong together, such as a burst's frames, so that no cut parts them."""

import hashlib
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from scotopic.data.context import LoadContext
from scotopic.data.datasets.dataset import (
    LARGE,
    RELATED,
    SCENE,
    UNCROPPED,
    Dataset,
    ImageDataset,
    labels_of,
)
from scotopic.data.datasets.groups import unit_numbers, wholes_of
from scotopic.data.names import class_key, column_key
from scotopic.data.splits.appearance import Appearance
from scotopic.data.splits.near_copies import Ids, linked, most_like, near_copies, stands_apart
from scotopic.data.splits.source_candidates import (
    FOLDERS,
    NAMES,
    TIMES,
    Candidate,
    factorize,
    propose_groups,
)
from scotopic.data.splits.source_columns import columns_to_keep_together, source_columns
from scotopic.data.splits.source_evidence import confirmed_groups, strongest_first
from scotopic.errors import InputError
from scotopic.options.data import FOLDER

R = TypeVar("R", bound=Dataset)

_LAST_NUMBER = re.compile(r"\d+(?=\D*$)")
# Shares of a class or of a group. A sign that marks larger sets than the first as a rule is of
# something else, such as a camera. One set larger than the second cannot be held out.
USUAL_SET, _LARGEST_SET = 1 / 4, 1 / 2
_USUAL_COPIES = 0.4  # These are surely related, and three sets can fill three splits.
_OF_THE_PATHS = (FOLDERS, NAMES, TIMES)
_OF_THE_PIXELS = ("being copies", "looking the same")
_FEWEST_FRAMES = 4  # Of a large set.
_MOST_ASKED, _MOSTLY = 100, 0.7


@dataclass(frozen=True)
class _Sign:
    """One kind of evidence that images are related."""

    reason: str  # In words for the user.
    links: Callable[[Ids], tuple[Ids, Ids]]  # Gives pairs of images, from the sets found so far.
    explicit: bool = False  # A column or a name says that these are sequences or patients.
    unique_ids: bool = False  # See `Candidate`.


def with_related(split: R, by: Sequence[str], context: LoadContext | None = None) -> R:
    """Add the column `RELATED`, which numbers the sets of related images, if there are any.

    Sets that are too large to fill three splits go into the column `LARGE` instead. `by` names the
    columns of the user's groups. What was found is reported to `context`.
    """
    if RELATED in split.columns:
        return split
    wholes, everyone = wholes_of(split, by), np.arange(len(split))
    sets = everyone
    reasons: list[str] = []
    large_sets: list[tuple[str, NDArray[np.str_]]] = []
    for name in split.columns.keys() & {SCENE, UNCROPPED}:
        sets = linked(len(split), *_pairs(split.columns[name]))
    for sign in _signs(split, by):
        first, second = sign.links(sets)
        if (sets[first] == sets[second]).all():
            continue
        of_paths, of_pixels = sign.reason in _OF_THE_PATHS, sign.reason in _OF_THE_PIXELS
        merged = linked(len(split), np.append(everyone, first), np.append(sets, second))
        shares = np.max([shares_of(merged, whole) for whole in wholes], axis=0)
        usual, large = np.median(shares), _large(split, sign, merged, sets)
        certain = of_pixels or sign.explicit or large.mean() > 0.5
        if usual <= (_USUAL_COPIES if certain else USUAL_SET):
            cut_across = np.isin(merged, merged[shares > _LARGEST_SET])
            large = cut_across & (large | (sign.explicit and not of_paths))
            kept = np.where(cut_across, sets, merged)
            if (kept != sets).any():
                reasons.append(sign.reason)
            sets = kept
        elif context and sign.explicit and not (of_paths and (usual > _LARGEST_SET or reasons)):
            raise InputError(
                f"By {sign.reason} most classes have under three sets of related images, too few "
                "to hold one out. Add more, or splits of your own; or to score on frames of the "
                "sets that train, give --no-keep-together."
            )
        if large.any():
            large_sets.append((sign.reason, np.where(large, merged.astype(str), "")))
    columns = dict(split.columns)
    if large_sets:
        marks = [values for _, values in large_sets]
        columns[LARGE] = _joined([*marks, columns[LARGE]] if LARGE in columns else marks, sets)
    if reasons or SCENE in columns:
        columns[RELATED] = sets.astype(str)
    if context and large_sets:
        listed = " and ".join(dict.fromkeys(reason for reason, _ in large_sets))
        message = f"Images are related by {listed}, in sets too large to cut by."
        context.note("leak", message, "Add more such sets, or give splits of your own.")
    if context and reasons:
        sizes = np.bincount(sets)
        context.choices.append(
            f"{sizes[sizes > 1].sum():,} images are related, in {(sizes > 1).sum():,} sets, by "
            f"{' and '.join(dict.fromkeys(reasons))}. "
            "Each set stays in one split (--no-keep-together)."
        )
    return split.with_columns(columns)


def _large(split: Dataset, sign: _Sign, merged: Ids, sets: Ids) -> NDArray[np.bool_]:
    """Mark the large sets that are new in `merged`, where the pixels bear them out.

    A name that a whole class has says nothing, however alike its images are. A numbered name that
    only one class has is a source, such as a slide. One that classes share may be a camera, so its
    images must be much more like each other than like any others.
    """
    labels, of_pixels = labels_of(split), sign.reason in _OF_THE_PIXELS
    shares, found = shares_of(merged, labels), np.zeros(len(split), bool)
    large = (shares > USUAL_SET) & ((shares < 1) | of_pixels)
    candidates = np.unique(merged[large & (merged != sets)])
    candidates = candidates[np.bincount(merged)[candidates] >= _FEWEST_FRAMES]
    if len(candidates):
        small = np.asarray(split.thumbnails())
        for inside in (merged == candidate for candidate in candidates):
            is_source = sign.unique_ids and not sign.explicit and np.ptp(labels[inside]) == 0
            if is_source or stands_apart(small, inside, linked_as_copies=of_pixels):
                found |= inside
    return found


def _joined(marks: Sequence[NDArray[np.str_]], sets: Ids) -> NDArray[np.str_]:
    """One column from the `marks` of several, which takes in the `sets` that they touch."""
    links = [(np.arange(len(sets)), sets)]
    for values in marks:
        first, second = _pairs(values)
        links.append((first[values[first] != ""], second[values[first] != ""]))
    roots = linked(len(sets), *map(np.concatenate, zip(*links, strict=True)))
    marked = np.any([values != "" for values in marks], axis=0)
    return np.where(np.isin(roots, roots[marked]), roots.astype(str), "")


def with_sets_marked(train: ImageDataset) -> ImageDataset:
    """For a cut that ignores related images: all their sets are in `LARGE`, to count the leaks."""
    columns = with_related(train, ()).columns
    marks = [columns[name] for name in (RELATED, LARGE) if name in columns]
    marks += [train.columns[name] for name in source_columns(train)]
    if not marks:
        return train
    sets = _joined(marks, np.arange(len(train)))
    _, places, sizes = np.unique(sets, return_inverse=True, return_counts=True)
    return replace(train, columns={**train.columns, LARGE: np.where(sizes[places] > 1, sets, "")})


def related_fingerprint(split: Dataset) -> dict[str, str]:
    """The cut follows these sets, and they follow names, which the pixels' fingerprint lacks."""
    marks = [split.columns[name] for name in (RELATED, LARGE) if name in split.columns]
    if not marks:
        return {}
    sets = " ".join(np.concatenate(marks).tolist())
    return {"related": hashlib.sha256(sets.encode()).hexdigest()[:32]}


def _signs(split: Dataset, by: Sequence[str]) -> Iterator[_Sign]:
    """Yield each kind of evidence that images are related, the surest first."""

    def fixed(first: Ids, second: Ids) -> Callable[[Ids], tuple[Ids, Ids]]:
        return lambda sets: (first, second)

    for name in columns_to_keep_together(split):
        if column_key(name) not in map(column_key, by):
            links = fixed(*_pairs(unit_numbers(split.columns[name])))
            yield _Sign(f"the column {name}", links, explicit=name in source_columns(split))
    if paths := split.paths():
        yield from _file_signs(paths, Appearance([split], _strata(split, by)))
    facts = split.facts
    first, second = _pairs(facts["digest"])
    varied = (facts["peak"] > facts["low"])[first]
    yield _Sign("being copies", fixed(first[varied], second[varied]))
    yield _Sign("looking the same", fixed(*near_copies(split.thumbnails(), labels_of(split))))


def _strata(split: Dataset, by: Sequence[str]) -> Ids:
    """Number the combinations of class, group and split folder.

    Likeness is measured within these, or all night frames would seem to share a source.
    """
    known = [*wholes_of(split, by), *wholes_of(split, [FOLDER])[1:]]
    return factorize(zip(*(values.tolist() for values in known), strict=True))


def _file_signs(paths: Sequence[str], appearance: Appearance) -> Iterator[_Sign]:
    """Yield the groupings by folder, name and capture time that the pixels support."""

    def links(candidate: Candidate, sets: Ids) -> tuple[Ids, Ids]:
        groups = confirmed_groups(candidate, sets, appearance)
        first, second = _pairs(groups)
        return first[groups[first] >= 0], second[groups[first] >= 0]

    for candidate in strongest_first(list(propose_groups(paths, appearance.labels)), appearance):
        yield _Sign(
            candidate.reason, partial(links, candidate), candidate.explicit, candidate.unique_ids
        )


def shared_series(train: Dataset, held: Dataset) -> NDArray[np.bool_]:
    """A mask of the training images whose folders or names continue among the `held` ones.

    Names may agree by chance, so most of those must also look most like their own series.
    """
    shared, paths = np.zeros(len(train), bool), train.paths() + held.paths()
    if len(paths) < len(train) + len(held):
        return shared
    folders, _, names = zip(*(path.rpartition(os.sep) for path in paths), strict=True)
    inner = [folder.rpartition(os.sep)[2].casefold() for folder in folders]
    labels = np.concatenate([class_keys(one) for one in (train, held)])
    classes = np.unique(labels, return_inverse=True)[1]
    for marks in (np.array(inner), _series(inner, names)):
        sets = np.unique(
            np.char.add(classes.astype(str), np.char.add("/", marks)), return_inverse=True
        )[1]
        own, others = sets[: len(train)], sets[len(train) :]
        asked = np.flatnonzero(np.isin(others, own))
        if len(asked) and np.median(shares_of(sets, classes)) <= USUAL_SET:
            asked = asked[:: max(1, len(asked) // _MOST_ASKED)]
            nearest = most_like(
                np.asarray(held.thumbnails())[asked], np.asarray(train.thumbnails())
            )
            if (own[nearest] == others[asked]).mean() > _MOSTLY:
                shared |= np.isin(own, others)
    return shared


def series_marks(split: Dataset) -> Iterator[NDArray[np.str_]]:
    """Each image's class with its folder, and with its name less the last number."""
    if paths := split.paths():
        folders, _, names = zip(*(path.rpartition(os.sep) for path in paths), strict=True)
        classes = np.char.add(class_keys(split), "/")
        yield np.char.add(classes, [folder.rpartition(os.sep)[2] for folder in folders])
        yield np.char.add(classes, _series([""] * len(names), names))


def class_keys(split: Dataset) -> NDArray[np.str_]:
    """Return each image's class name, in a form that is comparable between splits."""
    return np.take([class_key(name) for name in split.classes], labels_of(split))


def _series(folders: Sequence[str], names: Sequence[str]) -> NDArray[np.str_]:
    """Each name without its last number. Where folders reuse names, each has its own series."""
    stems = [name.rpartition(".")[0] or name for name in names]
    reused = len(set(stems)) < len(stems)
    folders = [folder * reused for folder in folders]
    series = (_LAST_NUMBER.sub("/", stem) for stem in stems)
    return np.array([f"{folder}/{one}" for folder, one in zip(folders, series, strict=True)])


def _pairs(values: NDArray[Any]) -> tuple[Ids, Ids]:
    """Each id whose value came before, and the first with that value."""
    _, firsts, places = np.unique(values, return_index=True, return_inverse=True)
    later = np.flatnonzero(firsts[places] != np.arange(len(values)))
    return later, firsts[places][later]


def shares_of(sets: Ids, wholes: Ids) -> NDArray[np.float64]:
    """For each image, how much of its class or group is in its set."""
    cells = sets * (wholes.max() + 1) + wholes
    _, places, counts = np.unique(cells, return_inverse=True, return_counts=True)
    return np.asarray(counts[places] / np.bincount(wholes)[wholes])
