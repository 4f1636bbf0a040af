"""Divide the test images into slices, by a column or by a measured property such as brightness.

Slices affect only the report. They never affect training or the selection of a model.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from scotopic.data.conditions.bins import bin_column
from scotopic.data.conditions.measured import BRIGHTNESS, MEASURED, MONOCHROME
from scotopic.data.context import LoadContext
from scotopic.data.datasets import groups
from scotopic.data.datasets.dataset import Dataset
from scotopic.data.datasets.groups import Grouping
from scotopic.data.names import column_key
from scotopic.errors import InputError, OptionMismatchError, abbreviated_list, suggest
from scotopic.evaluation.scores import S, split_by_group
from scotopic.options.data import NONE
from scotopic.runs.conversions import as_detailed_score
from scotopic.runs.results import FocusScore, SliceResults, SlicingDescription, SubsetScore

T = TypeVar("T")

_FEW_SLICES = 20


@dataclass(frozen=True)
class Slicing:
    """One way to divide the test images into slices for the report."""

    slices: Grouping
    measured: bool  # Whether it is measured from the pixels, rather than read from a column.
    ordered: bool  # Whether the slices have a natural order, such as ranges of numbers.
    asked: bool  # Whether the user requested it with --report-by.

    def description(self) -> SlicingDescription:
        return {"measured": self.measured, "ordered": self.ordered, "asked": self.asked}


def asked_slicings(split: Dataset, report_by: Sequence[str] | None) -> dict[str, Slicing]:
    """Return a slicing of `split` for each column or measurement that `report_by` names."""
    names = tuple(dict.fromkeys(report_by or ()))
    if NONE in names:
        if len(names) > 1:
            raise InputError("--report-by none stands alone. Drop it, or drop the other names.")
        return {}
    return {name: _slicing_by(split, name) for name in names}


def slicings(split: Dataset, report_by: Sequence[str] | None) -> dict[str, Slicing]:
    """Return the slicings that `report_by` names, and those by brightness and by colour.

    The last two are added only if the images differ in that respect, and not if `report_by` is
    "none".
    """
    by_name, names = asked_slicings(split, report_by), report_by or ()
    for name in () if NONE in names else (BRIGHTNESS, MONOCHROME):
        if name not in map(column_key, names) and len((slices := MEASURED[name](split)).names) > 1:
            by_name[name] = Slicing(slices, measured=True, ordered=name != MONOCHROME, asked=False)
    return by_name


def names_to_slice_by(
    split: Dataset, given: Sequence[str] | None, recorded: Sequence[str], context: LoadContext
) -> Sequence[str]:
    """Return the names for --report-by: those `given`, or else those that the run `recorded`.

    Recorded names that `split` lacks are dropped, with a note in `context`.
    """
    if given is not None:
        return given
    if absent := [name for name in recorded if not can_slice(split, name)]:
        context.choices.append(f"The data has no column {abbreviated_list(absent)} to report by.")
    return [name for name in recorded if name not in absent]


def slice_figures(
    slicings: Mapping[str, Slicing], scored: S, figure: Callable[[S], T]
) -> dict[str, dict[str, T]]:
    """Apply `figure` to the per-image results of each slice, and return its values.

    The result is keyed by slicing, and then by slice. `scored` must hold the results of all the
    split's images, in order.
    """
    return {
        by: {name: figure(part) for name, part in split_by_group(scored, slicing.slices).items()}
        for by, slicing in slicings.items()
    }


def asked_slice_results(
    slicings: Mapping[str, Slicing], scored: S, figure: Callable[[S], SubsetScore]
) -> SliceResults:
    """Return the scores by slice and the worst slice, for a task that does not use `Findings`."""
    slices = slice_figures(slicings, scored, figure)
    candidates: list[FocusScore] = [
        {"by": by, "name": name, **as_detailed_score(part)}
        for by in slices
        for name, part in slices[by].items()
    ]
    return {
        "slices": slices,
        "slicings": {by: slicing.description() for by, slicing in slicings.items()},
        "as_given": as_detailed_score(figure(scored)),
        "focus": min(candidates, key=lambda part: (part["too_small"], part["value"])),
    }


def can_slice(split: Dataset, name: str) -> bool:
    """Return whether `name` is a valid value of --report-by for `split`."""
    return name == NONE or column_key(name) in MEASURED or groups.has_column(split, name)


def _slicing_by(split: Dataset, name: str) -> Slicing:
    """Slice `split` by the column or the measurement `name`. A column takes precedence."""
    key, cells = column_key(name), groups.find_column(split.columns, name)
    if key == groups.LABEL:
        return Slicing(groups.grouping(split, [name]), measured=False, ordered=False, asked=True)
    if cells is None and key in MEASURED:
        return Slicing(MEASURED[key](split), measured=True, ordered=key != MONOCHROME, asked=True)
    if cells is None:
        known = dict.fromkeys([*MEASURED, groups.LABEL, *groups.column_names(split)])
        raise OptionMismatchError(
            f"The test images have no column {name!r} for --report-by. {suggest(name, known)}",
            "--report-by",
        )
    slices, ordered = bin_column(name, cells)
    if len(slices.names) > max(_FEW_SLICES, len(split) / 2):
        raise InputError(
            f"--report-by {name} puts {len(split):,} test images in {len(slices.names):,} slices. "
            "Give a column of numbers, of times such as 22:15, or with a few values."
        )
    return Slicing(slices, measured=False, ordered=ordered, asked=True)
