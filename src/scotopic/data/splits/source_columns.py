"""Tell which columns identify the source of an image, such as a patient, a slide or a clip.

This is the one rule for making splits, for checking the user's own, and for `evaluate`. A column
is surely a source if its name says so. It may be one if it names a place or has ids, or if its
values predict the label: a model could then score by recognising the value.
"""

import re
from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from scotopic.data.context import LoadContext
from scotopic.data.datasets.dataset import Dataset, ImageDataset, labels_of
from scotopic.data.datasets.groups import LABEL, column_names, find_column
from scotopic.data.names import column_key, words_of

_ALWAYS = {"sequence", "seq", "burst", "clip", "video", "track", "slide", "specimen", "lesion"}
_ALWAYS |= {"patient", "participant", "donor", "individual"}
# These may also be categories, as in a photograph's subject. An id is not, nor are many values.
_IF_MANY = {"subject", "case", "person", "exam", "study", "visit", "session", "recording", "event"}
_IF_ID = {"scene", "animal", "mouse", "sample", "series"}
# The model may be meant for these very places, so the user's own splits may share them.
_PLACES = {"location", "site", "camera", "station", "deployment", "hospital", "scanner"}
_PLACES |= {"plate", "well", "batch"}
_ID = "id|uid|uuid|no|num|number|code"
_NAME = re.compile(
    f"(?P<noun>{'|'.join(sorted(_ALWAYS | _IF_MANY | _IF_ID | _PLACES))})(?:(?P<id>{_ID})|name)?"
)
_MANY = 10  # Values.
_FEWEST_TO_SPLIT_BY = 3
_PREDICTIVE = 0.8  # Of the way from chance to certainty that two images of a value share a label.


def source_columns(split: Dataset) -> list[str]:
    """List the columns whose values surely identify sources."""
    return [name for name in column_names(split) if _is_source(name, split.columns[name])]


def possible_source_columns(split: Dataset) -> list[str]:
    """List the other columns that may identify sources, or may be conditions."""
    targets, sure = _target_numbers(split), source_columns(split)
    return [
        name
        for name in column_names(split)
        if name not in sure and _may_be_source(name, split.columns[name], targets)
    ]


def columns_to_keep_together(split: Dataset) -> list[str]:
    """List the columns that a new split should not cut across. Few values suggest a condition."""
    possible = (
        name
        for name in possible_source_columns(split)
        if _noun(name) in _IF_MANY | _IF_ID or _distinct(split.columns[name]) >= _MANY
    )
    return sorted([*source_columns(split), *possible])


def source_kind(name: str) -> str | None:
    """Return one name for spellings such as `seq_id` and `Sequence`, if it may name a source."""
    noun = _noun(name)
    return noun.replace("sequence", "seq") if noun and noun not in _PLACES else None


def warn_of_shared_sources(
    train: Dataset, test: Dataset, conditions: Collection[str], context: LoadContext
) -> None:
    """Name each column that may identify sources and has values in both splits.

    The user has named the columns `conditions` as groups or slices, so those may be shared.
    """
    known = {column_key(name) for name in (*conditions, context.options.split_by or "")}
    for name in (*source_columns(train), *possible_source_columns(train)):
        cells, tested = train.columns[name], find_column(test.columns, name)
        if column_key(name) in known or tested is None or _distinct(cells) < _FEWEST_TO_SPLIT_BY:
            continue
        if shared := int((np.isin(tested, cells) & (tested != "")).sum()):
            context.note(
                "leak",
                f"{shared:,} of the {len(test):,} test images share their value of {name} with "
                "training images. If that column identifies a source, such as a camera or a slide, "
                "new sources will score lower.",
                f"To test on new ones, give --split-by {name}, or move each into one split. If it "
                f"is only a condition, give --report-by {name}.",
            )


def _match(name: str) -> re.Match[str] | None:
    """Match the whole name, or its last words, as in `anon_patient_id`."""
    words = words_of(name)
    endings = (column_key(name), "".join(words[-2:]), "".join(words[-1:]))
    return next(filter(None, map(_NAME.fullmatch, endings)), None)


def _noun(name: str) -> str | None:
    return match["noun"] if (match := _match(name)) else None


def _distinct(cells: NDArray[np.str_]) -> int:
    return len(np.unique(cells[cells != ""]))


def _is_source(name: str, cells: NDArray[np.str_]) -> bool:
    if not (match := _match(name)):
        return False
    noun, has_many = match["noun"], _distinct(cells) >= _MANY
    if match.string != column_key(name) and not match["id"]:  # Such as `is_video`.
        return noun in _ALWAYS and has_many
    if match["id"]:
        return noun not in _PLACES
    return noun in _ALWAYS or (noun in _IF_MANY and has_many)


def _may_be_source(name: str, cells: NDArray[np.str_], targets: NDArray[np.intp]) -> bool:
    if column_key(name) == LABEL or (cells == "").all():
        return False
    values, targets = np.unique(cells[cells != ""], return_inverse=True)[1], targets[cells != ""]
    within_values, within_targets = _pairs(values), _pairs(targets)
    within_both = _pairs(values * (targets.max() + 1) + targets)
    if not within_values or within_both == within_targets > 0:  # No repeats, or the label again.
        return False
    if _noun(name) or re.fullmatch(_ID, "".join(words_of(name)[-1:])):
        return True
    chance = within_targets / (len(targets) * (len(targets) - 1))
    enough = within_values >= _MANY * 2  # A few repeats agree by luck.
    return (
        enough and chance < 1 and within_both / within_values - chance >= _PREDICTIVE * (1 - chance)
    )


def _pairs(numbers: NDArray[np.intp]) -> int:
    """Count the ordered pairs of images that have the same number."""
    counts = np.unique(numbers, return_counts=True)[1]
    return int((counts * (counts - 1)).sum())


def _target_numbers(split: Dataset) -> NDArray[np.intp]:
    """Return a number [N] that images with the same target share."""
    if isinstance(split, ImageDataset) and split.numbers is not None:
        return np.unique(split.numbers, axis=0, return_inverse=True)[1].ravel()
    return labels_of(split).astype(np.intp)
