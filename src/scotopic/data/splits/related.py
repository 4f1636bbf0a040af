"""Find sets of related images, such as the frames of a burst, so that each stays in one split."""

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
    DIVISIBLE_SET,
    RELATED,
    SCENE,
    SOURCE_FILE,
    Dataset,
    ImageDataset,
    labels_of,
)
from scotopic.data.datasets.groups import class_and_group_ids, encode_split_units
from scotopic.data.names import class_key, column_key
from scotopic.data.splits.appearance import Appearance
from scotopic.data.splits.near_copies import (
    Ids,
    connected_components,
    near_copies,
    nearest_thumbnails,
    stands_apart,
)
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
# Both are fractions of a class or of a group. Evidence whose typical set is larger than `USUAL_SET`
# reflects something else, such as a camera. A set that is larger than `_LARGEST_SET` cannot be held
# out.
USUAL_SET, _LARGEST_SET = 1 / 4, 1 / 2
# The limit on the typical set where the evidence is certain. It allows three sets per class, which
# can fill three splits.
_USUAL_COPIES = 0.4
_PATH_REASONS = (FOLDERS, NAMES, TIMES)
_PIXEL_REASONS = ("being copies", "looking the same")
_FEWEST_FRAMES = 4  # The fewest images in a large set.
# `shared_series` checks about this many images, of which more than this fraction must agree.
_MAX_QUERIES, _MIN_AGREEMENT = 100, 0.7


@dataclass(frozen=True)
class _RelationEvidence:
    """One kind of evidence that images are related."""

    reason: str  # The evidence in words for the user, such as "their folders".
    # Takes each image's set so far, and returns pairs of related images.
    links: Callable[[Ids], tuple[Ids, Ids]]
    # True if a column or a file name says that these are sequences, patients or the like.
    explicit: bool = False
    unique_ids: bool = False  # See `Candidate`.


def with_related(split: R, by: Sequence[str], context: LoadContext | None = None) -> R:
    """Find sets of related images, and return `split` with their numbers in the column `RELATED`.

    Images are related if they are near-duplicates or share a source, such as a burst or a patient.
    Metadata columns, paths, capture times and pixels serve as evidence. The column is only added if
    there are such sets. Sets that are too large to fill three splits go into the column
    `DIVISIBLE_SET` instead. `by` names the user's grouping columns.

    If `context` is given, the findings are noted in it, and `InputError` is raised if columns or
    names show that most classes have fewer than three independent sources.
    """
    if RELATED in split.columns:
        return split
    partitions, all_ids = class_and_group_ids(split, by), np.arange(len(split))
    sets = all_ids
    reasons: list[str] = []
    large_sets: list[tuple[str, NDArray[np.str_]]] = []
    for name in split.columns.keys() & {SCENE, SOURCE_FILE}:
        sets = connected_components(len(split), *_link_repeats(split.columns[name]))
    for evidence in _evidence_of_relation(split, by):
        first, second = evidence.links(sets)
        if (sets[first] == sets[second]).all():
            continue
        of_paths, of_pixels = evidence.reason in _PATH_REASONS, evidence.reason in _PIXEL_REASONS
        merged = connected_components(
            len(split), np.append(all_ids, first), np.append(sets, second)
        )
        fractions = np.max([shares_of(merged, partition) for partition in partitions], axis=0)
        typical, large = np.median(fractions), _confirmed_large_sets(split, evidence, merged, sets)
        certain = of_pixels or evidence.explicit or large.mean() > 0.5
        if typical <= (_USUAL_COPIES if certain else USUAL_SET):
            too_large = np.isin(merged, merged[fractions > _LARGEST_SET])
            large = too_large & (large | (evidence.explicit and not of_paths))
            kept = np.where(too_large, sets, merged)
            if (kept != sets).any():
                reasons.append(evidence.reason)
            sets = kept
        elif (
            context and evidence.explicit and not (of_paths and (typical > _LARGEST_SET or reasons))
        ):
            raise InputError(
                "Most classes have fewer than three independent sets of images, so training, "
                "validation and test cannot each get one. The evidence that images are related: "
                f"{evidence.reason}. Add images from "
                "more sources, or provide your own splits. To allow related images in different "
                "splits, which makes the scores too high, give --no-keep-together."
            )
        if large.any():
            large_sets.append((evidence.reason, np.where(large, merged.astype(str), "")))
    columns = dict(split.columns)
    if large_sets:
        marks = [values for _, values in large_sets]
        columns[DIVISIBLE_SET] = _merge_marks(
            [*marks, columns[DIVISIBLE_SET]] if DIVISIBLE_SET in columns else marks, sets
        )
    if reasons or SCENE in columns:
        columns[RELATED] = sets.astype(str)
    if context and large_sets:
        listed = " and ".join(dict.fromkeys(reason for reason, _ in large_sets))
        message = (
            f"Related images (evidence: {listed}) form sets so large that training, validation "
            "and test cannot each get whole sets. Scores may therefore be too high."
        )
        context.note("leak", message, "Add images from more sources, or provide your own splits.")
    if context and reasons:
        sizes = np.bincount(sets)
        context.choices.append(
            f"{sizes[sizes > 1].sum():,} images form {(sizes > 1).sum():,} sets of related images "
            f"(evidence: {' and '.join(dict.fromkeys(reasons))}). Each set stays in one split, so "
            "that test images are independent of training images. "
            "To turn this off, give --no-keep-together."
        )
    return split.with_columns(columns)


def _confirmed_large_sets(
    split: Dataset, evidence: _RelationEvidence, merged: Ids, sets: Ids
) -> NDArray[np.bool_]:
    """Return a mask [N] of the images in large sets that `evidence` forms and the pixels confirm.

    `sets` and `merged` give each image's set before and after applying it.

    A name that a whole class shares is no evidence, however similar its images are. A numbered name
    that only one class has is a source, such as a slide. A name that several classes share may be a
    camera, so its images must be much more similar to each other than to any others.
    """
    labels, of_pixels = labels_of(split), evidence.reason in _PIXEL_REASONS
    fractions, confirmed = shares_of(merged, labels), np.zeros(len(split), bool)
    large = (fractions > USUAL_SET) & ((fractions < 1) | of_pixels)
    candidates = np.unique(merged[large & (merged != sets)])
    candidates = candidates[np.bincount(merged)[candidates] >= _FEWEST_FRAMES]
    if len(candidates):
        thumbnails = np.asarray(split.thumbnails())
        for inside in (merged == candidate for candidate in candidates):
            is_source = (
                evidence.unique_ids and not evidence.explicit and np.ptp(labels[inside]) == 0
            )
            if is_source or stands_apart(thumbnails, inside, linked_as_copies=of_pixels):
                confirmed |= inside
    return confirmed


def _merge_marks(marks: Sequence[NDArray[np.str_]], sets: Ids) -> NDArray[np.str_]:
    """Merge several columns of set names, `marks`, into one column in which overlapping sets join.

    A marked set also absorbs each of the `sets` that it touches. All other images get "".
    """
    links = [(np.arange(len(sets)), sets)]
    for values in marks:
        first, second = _link_repeats(values)
        links.append((first[values[first] != ""], second[values[first] != ""]))
    roots = connected_components(len(sets), *map(np.concatenate, zip(*links, strict=True)))
    marked = np.any([values != "" for values in marks], axis=0)
    return np.where(np.isin(roots, roots[marked]), roots.astype(str), "")


def with_sets_marked(train: ImageDataset) -> ImageDataset:
    """Return `train` with every set of related images recorded in the column `DIVISIBLE_SET`.

    This is for splitting that ignores related images, so that its leaks can be counted afterwards.
    """
    columns = with_related(train, ()).columns
    marks = [columns[name] for name in (RELATED, DIVISIBLE_SET) if name in columns]
    marks += [train.columns[name] for name in source_columns(train)]
    if not marks:
        return train
    sets = _merge_marks(marks, np.arange(len(train)))
    _, inverse, sizes = np.unique(sets, return_inverse=True, return_counts=True)
    return replace(
        train, columns={**train.columns, DIVISIBLE_SET: np.where(sizes[inverse] > 1, sets, "")}
    )


def related_fingerprint(split: Dataset) -> dict[str, str]:
    """Return a hash of the sets of related images under the key "related", or {} without sets.

    The splits depend on these sets, and the sets depend on file names, which the fingerprint of the
    pixels does not cover.
    """
    marks = [split.columns[name] for name in (RELATED, DIVISIBLE_SET) if name in split.columns]
    if not marks:
        return {}
    sets = " ".join(np.concatenate(marks).tolist())
    return {"related": hashlib.sha256(sets.encode()).hexdigest()[:32]}


def _evidence_of_relation(split: Dataset, by: Sequence[str]) -> Iterator[_RelationEvidence]:
    """Yield each kind of evidence that images are related, the most reliable first.

    `by` names the user's grouping columns, which are not used as evidence.
    """

    def fixed(first: Ids, second: Ids) -> Callable[[Ids], tuple[Ids, Ids]]:
        return lambda sets: (first, second)

    for name in columns_to_keep_together(split):
        if column_key(name) not in map(column_key, by):
            links = fixed(*_link_repeats(encode_split_units(split.columns[name])))
            yield _RelationEvidence(
                f"the column {name}", links, explicit=name in source_columns(split)
            )
    if paths := split.paths():
        yield from _evidence_from_paths(paths, Appearance([split], _strata(split, by)))
    facts = split.facts
    first, second = _link_repeats(facts["digest"])
    varied = (facts["peak"] > facts["low"])[first]
    yield _RelationEvidence("being copies", fixed(first[varied], second[varied]))
    yield _RelationEvidence(
        "looking the same", fixed(*near_copies(split.thumbnails(), labels_of(split)))
    )


def _strata(split: Dataset, by: Sequence[str]) -> Ids:
    """Return a number for each image's combination of class, group and split folder.

    Similarity is measured within these strata. Otherwise all night frames would seem to share a
    source.
    """
    known = [*class_and_group_ids(split, by), *class_and_group_ids(split, [FOLDER])[1:]]
    return factorize(zip(*(values.tolist() for values in known), strict=True))


def _evidence_from_paths(
    paths: Sequence[str], appearance: Appearance
) -> Iterator[_RelationEvidence]:
    """Yield the groupings by folder, name and capture time that the pixels support."""

    def links(candidate: Candidate, sets: Ids) -> tuple[Ids, Ids]:
        groups = confirmed_groups(candidate, sets, appearance)
        first, second = _link_repeats(groups)
        return first[groups[first] >= 0], second[groups[first] >= 0]

    for candidate in strongest_first(list(propose_groups(paths, appearance.labels)), appearance):
        yield _RelationEvidence(
            candidate.reason, partial(links, candidate), candidate.explicit, candidate.unique_ids
        )


def shared_series(train: Dataset, held: Dataset) -> NDArray[np.bool_]:
    """Return a mask of the training images whose series continues in the `held` split.

    A series consists of the files of one class that share a folder name, or a file name apart from
    its last number. Names may match by chance, so for most of the matching held-out images, the
    most similar training image must also be in the same series.
    """
    shared, paths = np.zeros(len(train), bool), train.paths() + held.paths()
    if len(paths) < len(train) + len(held):
        return shared
    folders, _, names = zip(*(path.rpartition(os.sep) for path in paths), strict=True)
    inner = [folder.rpartition(os.sep)[2].casefold() for folder in folders]
    labels = np.concatenate([class_keys(split) for split in (train, held)])
    classes = np.unique(labels, return_inverse=True)[1]
    for marks in (np.array(inner), _series(inner, names)):
        sets = np.unique(
            np.char.add(classes.astype(str), np.char.add("/", marks)), return_inverse=True
        )[1]
        train_sets, held_sets = sets[: len(train)], sets[len(train) :]
        queries = np.flatnonzero(np.isin(held_sets, train_sets))
        if len(queries) and np.median(shares_of(sets, classes)) <= USUAL_SET:
            queries = queries[:: max(1, len(queries) // _MAX_QUERIES)]
            nearest = nearest_thumbnails(
                np.asarray(held.thumbnails())[queries], np.asarray(train.thumbnails())
            )
            if (train_sets[nearest] == held_sets[queries]).mean() > _MIN_AGREEMENT:
                shared |= np.isin(train_sets, held_sets)
    return shared


def series_marks(split: Dataset) -> Iterator[NDArray[np.str_]]:
    """Yield two arrays [N] of keys that the files of one burst or sequence are likely to share.

    The first combines the class with the folder's name. The second combines the class with the
    file's name without its last number. Nothing is yielded if the images are not files.
    """
    if paths := split.paths():
        folders, _, names = zip(*(path.rpartition(os.sep) for path in paths), strict=True)
        classes = np.char.add(class_keys(split), "/")
        yield np.char.add(classes, [folder.rpartition(os.sep)[2] for folder in folders])
        yield np.char.add(classes, _series([""] * len(names), names))


def class_keys(split: Dataset) -> NDArray[np.str_]:
    """Return each image's class name, in a form that is comparable between splits."""
    return np.take([class_key(name) for name in split.classes], labels_of(split))


def _series(folders: Sequence[str], names: Sequence[str]) -> NDArray[np.str_]:
    """Return the series of each file: its name without the last number.

    If any file name occurs more than once, the folder's name is part of the series too.
    """
    stems = [name.rpartition(".")[0] or name for name in names]
    reused = len(set(stems)) < len(stems)
    folders = [folder if reused else "" for folder in folders]
    series = (_LAST_NUMBER.sub("/", stem) for stem in stems)
    return np.array(
        [f"{folder}/{pattern}" for folder, pattern in zip(folders, series, strict=True)]
    )


def _link_repeats(values: NDArray[Any]) -> tuple[Ids, Ids]:
    """Link each repeated value to its first occurrence, and return the two arrays of indices."""
    _, firsts, inverse = np.unique(values, return_index=True, return_inverse=True)
    later = np.flatnonzero(firsts[inverse] != np.arange(len(values)))
    return later, firsts[inverse][later]


def shares_of(sets: Ids, partition: Ids) -> NDArray[np.float64]:
    """Return, for each image, the fraction of its class or group that is in the same set as it.

    `sets` [N] numbers each image's set of related images, and `partition` [N] gives its class or
    group.
    """
    cells = sets * (partition.max() + 1) + partition
    _, inverse, counts = np.unique(cells, return_inverse=True, return_counts=True)
    return np.asarray(counts[inverse] / np.bincount(partition)[partition])
