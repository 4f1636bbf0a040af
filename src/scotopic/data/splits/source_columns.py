"""Decide which columns identify the source of an image, such as a patient, a slide or a clip.

The same rule serves for making splits, for checking the user's splits, and for `evaluate`. A column
is certainly a source if its name says so. It may be a source if it names a place, if it holds ids,
or if its values predict the label, because a model could then score well just by recognising the
source.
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
# These words may also name categories, as in a photograph's subject. They count as sources if the
# column is an id, and those in `_IF_MANY` also if it has many distinct values.
_IF_MANY = {"subject", "case", "person", "exam", "study", "visit", "session", "recording", "event"}
_IF_ID = {"scene", "animal", "mouse", "sample", "series"}
# The model may be meant for these very places, so the user's own splits may share them.
_PLACES = {"location", "site", "camera", "station", "deployment", "hospital", "scanner"}
_PLACES |= {"plate", "well", "batch"}
_ID = "id|uid|uuid|no|num|number|code"
_NAME = re.compile(
    f"(?P<noun>{'|'.join(sorted(_ALWAYS | _IF_MANY | _IF_ID | _PLACES))})(?:(?P<id>{_ID})|name)?"
)
_MANY = 10  # Distinct values.
_FEWEST_TO_SPLIT_BY = 3
# A column predicts the label if the probability that two images with the same value share a label
# is at least this fraction of the way from chance to certainty.
_PREDICTIVE = 0.8


def source_columns(split: Dataset) -> list[str]:
    """List the columns that certainly identify an image's source, such as a patient or clip."""
    return [name for name in column_names(split) if _is_source(name, split.columns[name])]


def possible_source_columns(split: Dataset) -> list[str]:
    """List the columns that might identify an image's source, but might only be a condition."""
    targets, sure = _target_numbers(split), source_columns(split)
    return [
        name
        for name in column_names(split)
        if name not in sure and _may_be_source(name, split.columns[name], targets)
    ]


def columns_to_keep_together(split: Dataset) -> list[str]:
    """List the columns whose values must each stay within one split when splits are made.

    These are the certain sources and the likely ones. A column with few values is more likely a
    condition than a source.
    """
    possible = (
        name
        for name in possible_source_columns(split)
        if _noun(name) in _IF_MANY | _IF_ID or _count_distinct(split.columns[name]) >= _MANY
    )
    return sorted([*source_columns(split), *possible])


def source_kind(name: str) -> str | None:
    """Return the kind of source that a column's name denotes, or None if it denotes none.

    Different spellings give one result: both `seq_id` and `Sequence` give "seq".
    """
    noun = _noun(name)
    return noun.replace("sequence", "seq") if noun and noun not in _PLACES else None


def warn_of_shared_sources(
    train: Dataset, test: Dataset, conditions: Collection[str], context: LoadContext
) -> None:
    """Warn about each column that may identify sources and has values in both splits.

    `conditions` are the columns that the user chose for grouping or reporting. The splits are
    allowed to share their values.
    """
    known = {column_key(name) for name in (*conditions, context.options.split_by or "")}
    for name in (*source_columns(train), *possible_source_columns(train)):
        cells, tested = train.columns[name], find_column(test.columns, name)
        if (
            column_key(name) in known
            or tested is None
            or _count_distinct(cells) < _FEWEST_TO_SPLIT_BY
        ):
            continue
        if shared := int((np.isin(tested, cells) & (tested != "")).sum()):
            context.note(
                "leak",
                f"{shared:,} of the {len(test):,} test images share their value of {name} with "
                "training images. If that column identifies a source, such as a camera or a slide, "
                "new sources will score lower.",
                f"To test on new sources, give --split-by {name}, or move each source into one "
                f"split. If the column only describes a condition, give --report-by {name}.",
            )


def _match(name: str) -> re.Match[str] | None:
    """Match a column's name against the known words for sources, or return None.

    Either the whole name or its last words may match, as in `anon_patient_id`.
    """
    words = words_of(name)
    endings = (column_key(name), "".join(words[-2:]), "".join(words[-1:]))
    return next(filter(None, map(_NAME.fullmatch, endings)), None)


def _noun(name: str) -> str | None:
    """Return the word for a source in a column's name, such as "patient", or None."""
    return match["noun"] if (match := _match(name)) else None


def _count_distinct(cells: NDArray[np.str_]) -> int:
    """Count the distinct values in `cells`, not counting blanks."""
    return len(np.unique(cells[cells != ""]))


def _is_source(name: str, cells: NDArray[np.str_]) -> bool:
    """Return whether the column `name`, with the values `cells`, certainly identifies sources."""
    if not (match := _match(name)):
        return False
    noun, has_many = match["noun"], _count_distinct(cells) >= _MANY
    if match.string != column_key(name) and not match["id"]:  # Such as `is_video`.
        return noun in _ALWAYS and has_many
    if match["id"]:
        return noun not in _PLACES
    return noun in _ALWAYS or (noun in _IF_MANY and has_many)


def _may_be_source(name: str, cells: NDArray[np.str_], targets: NDArray[np.intp]) -> bool:
    """Return whether a column might identify sources, by its name or by predicting `targets`."""
    if column_key(name) == LABEL or (cells == "").all():
        return False
    values, targets = np.unique(cells[cells != ""], return_inverse=True)[1], targets[cells != ""]
    within_values, within_targets = _count_pairs(values), _count_pairs(targets)
    within_both = _count_pairs(values * (targets.max() + 1) + targets)
    # No value repeats, or the column only restates the label.
    if not within_values or within_both == within_targets > 0:
        return False
    if _noun(name) or re.fullmatch(_ID, "".join(words_of(name)[-1:])):
        return True
    chance = within_targets / (len(targets) * (len(targets) - 1))
    enough = within_values >= _MANY * 2  # A few repeats agree by luck.
    return (
        enough and chance < 1 and within_both / within_values - chance >= _PREDICTIVE * (1 - chance)
    )


def _count_pairs(numbers: NDArray[np.intp]) -> int:
    """Count the ordered pairs of images that have the same number."""
    counts = np.unique(numbers, return_counts=True)[1]
    return int((counts * (counts - 1)).sum())


def _target_numbers(split: Dataset) -> NDArray[np.intp]:
    """Return a number [N] that images with the same target share."""
    if isinstance(split, ImageDataset) and split.numbers is not None:
        return np.unique(split.numbers, axis=0, return_inverse=True)[1].ravel()
    return labels_of(split).astype(np.intp)
