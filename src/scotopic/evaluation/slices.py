"""Real slices of the test images. They change the report, and nothing that is trained or chosen."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from scotopic.data.conditions.bins import binned
from scotopic.data.conditions.measured import BRIGHTNESS, MEASURED, MONOCHROME
from scotopic.data.context import LoadContext
from scotopic.data.datasets import groups
from scotopic.data.datasets.dataset import Dataset
from scotopic.data.datasets.groups import Grouping
from scotopic.data.names import column_key
from scotopic.errors import InputError, MisfitError, some, suggest
from scotopic.evaluation.scores import S, divided
from scotopic.options.data import NONE
from scotopic.runs.conversions import as_detailed_score
from scotopic.runs.results import FocusScore, SliceResults, SlicingDescription, SubsetScore

T = TypeVar("T")

_FEW_SLICES = 20


@dataclass(frozen=True)
class Slicing:
    """One way to divide the images."""

    slices: Grouping
    measured: bool  # From the pixels, and not from a column.
    ordered: bool
    asked: bool

    def description(self) -> SlicingDescription:
        return {"measured": self.measured, "ordered": self.ordered, "asked": self.asked}


def asked_slicings(split: Dataset, report_by: Sequence[str] | None) -> dict[str, Slicing]:
    """Slice `split` in each way that `report_by` names."""
    names = tuple(dict.fromkeys(report_by or ()))
    if NONE in names:
        if len(names) > 1:
            raise InputError("--report-by none stands alone. Drop it, or drop the other names.")
        return {}
    return {name: _asked(split, name) for name in names}


def slicings(split: Dataset, report_by: Sequence[str] | None) -> dict[str, Slicing]:
    """Slice as `report_by` says, and then by brightness and colour if the images differ so."""
    found, names = asked_slicings(split, report_by), report_by or ()
    for name in () if NONE in names else (BRIGHTNESS, MONOCHROME):
        if name not in map(column_key, names) and len((one := MEASURED[name](split)).names) > 1:
            found[name] = Slicing(one, measured=True, ordered=name != MONOCHROME, asked=False)
    return found


def names_to_slice_by(
    split: Dataset, given: Sequence[str] | None, recorded: Sequence[str], context: LoadContext
) -> Sequence[str]:
    """Return the `given` names, or else those of a run's `recorded` ones that the data has."""
    if given is not None:
        return given
    if absent := [name for name in recorded if not can_slice(split, name)]:
        context.choices.append(f"The data has no column {some(absent)} to report by.")
    return [name for name in recorded if name not in absent]


def slice_figures(
    slicings: Mapping[str, Slicing], scored: S, figure: Callable[[S], T]
) -> dict[str, dict[str, T]]:
    """Compute `figure` in each slice of each slicing. `scored` covers the whole split, in order."""
    return {
        by: {name: figure(part) for name, part in divided(scored, slicing.slices).items()}
        for by, slicing in slicings.items()
    }


def asked_slice_results(
    slicings: Mapping[str, Slicing], scored: S, figure: Callable[[S], SubsetScore]
) -> SliceResults:
    """Return the entries of `test` on slices, for a task whose groups are not a `Findings`."""
    slices = slice_figures(slicings, scored, figure)
    each: list[FocusScore] = [
        {"by": by, "name": name, **as_detailed_score(part)}
        for by in slices
        for name, part in slices[by].items()
    ]
    return {
        "slices": slices,
        "slicings": {by: slicing.description() for by, slicing in slicings.items()},
        "as_given": as_detailed_score(figure(scored)),
        "focus": min(each, key=lambda part: (part["too_small"], part["value"])),
    }


def can_slice(split: Dataset, name: str) -> bool:
    return name == NONE or column_key(name) in MEASURED or groups.has_column(split, name)


def _asked(split: Dataset, name: str) -> Slicing:
    """A column of the data's goes before a measurement of the same name."""
    key, cells = column_key(name), groups.find_column(split.columns, name)
    if key == groups.LABEL:
        return Slicing(groups.grouping(split, [name]), measured=False, ordered=False, asked=True)
    if cells is None and key in MEASURED:
        return Slicing(MEASURED[key](split), measured=True, ordered=key != MONOCHROME, asked=True)
    if cells is None:
        known = dict.fromkeys([*MEASURED, groups.LABEL, *groups.column_names(split)])
        raise MisfitError(
            f"The test images have no column {name!r} for --report-by. {suggest(name, known)}",
            "--report-by",
        )
    slices, ordered = binned(name, cells)
    if len(slices.names) > max(_FEW_SLICES, len(split) / 2):
        raise InputError(
            f"--report-by {name} puts {len(split):,} test images in {len(slices.names):,} slices. "
            "Give a column of numbers, of times such as 22:15, or with a few values."
        )
    return Slicing(slices, measured=False, ordered=ordered, asked=True)
