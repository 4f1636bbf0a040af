"""Bin images by a metadata column: numbers by range, times by hour, and other values by name."""

import math
import re
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from scotopic.data.datasets.groups import Grouping
from scotopic.data.names import sorted_names, words_of

BLANK = "(blank)"

_BINS, _HOURS = 5, 3
_FEW_VALUES, _FEW_WHOLE_NUMBERS = 8, 20
_MAX_UNBINNED = 3  # The most values, such as "unknown", that may be left out of a column's bins.
_DATE = r"(?:\d{1,4}[-/:.]\d{1,2}[-/:.]\d{1,4}|\d\d?[- ][a-z]+[- ]\d{2,4}|[a-z]+ \d\d?,? \d{4})"
_CLOCK = re.compile(
    rf"(?:{_DATE}[ T,]+)?(?P<hour>[01]?\d|2[0-3]):[0-5]\d(?::[0-6]\d(?:[.,]\d+)?)?"
    r"\s?(?:(?P<half>[AP])\.?M\.?)? ?(?:Z|UTC|(?-i:[A-Z]{2,3}T))?(?:[-+]\d\d(?::?\d\d)?)?",
    re.IGNORECASE,
)

# Maps a column's distinct values to the names of their bins, in the order of the bins. Values that
# belong to no bin are absent.
Bins = dict[str, str]


def bin_column(title: str, cells: NDArray[np.str_]) -> tuple[Grouping, bool]:
    """Bin images by their values `cells` [N] in the metadata column named `title`.

    Times are binned by time of day, dates by month and numbers by range. In any other column, each
    distinct value is a group. Return the grouping, and whether its groups are such ordered bins. A
    value that fits no bin forms a group of its own, and so do blank cells.
    """
    values, inverse, counts = np.unique(cells, return_inverse=True, return_counts=True)
    tally = {str(cell): int(count) for cell, count in zip(values, counts, strict=True) if cell}
    rules: Sequence[Callable[[str, Mapping[str, int]], Bins]] = (
        _time_bins,
        _month_bins,
        _number_bins,
    )
    attempts = (rule(title, tally) for rule in rules)
    bins = next(
        (
            attempt
            for attempt in attempts
            if len(tally) - len(attempt) <= min(_MAX_UNBINNED, len(attempt))
        ),
        {},
    )
    bin_names = [bins.get(cell, cell) or BLANK for cell in values.tolist()]
    numbers = _parse_numbers(tally)  # pandas writes whole numbers as 200.0 where a column has gaps.
    rest = sorted(
        sorted_names(set(bin_names) - {BLANK}), key=lambda name: numbers.get(name, math.inf)
    )
    order = dict.fromkeys([*bins.values(), *rest, *bin_names])
    index = {name: position for position, name in enumerate(order)}
    ids = torch.tensor([index[name] for name in bin_names])[torch.from_numpy(inverse.ravel())]
    return Grouping(tuple(order), ids), bool(bins)


def _time_bins(title: str, tally: Mapping[str, int]) -> Bins:
    """Bin times of day into three-hour intervals, ignoring the date and the time zone.

    `tally` maps each distinct value to its number of images. Plain numbers count as hours if the
    column's `title` is "hour" or "hour of day".
    """
    hours = {}
    for cell in tally:
        if match := _CLOCK.fullmatch(cell):
            hour, half = int(match["hour"]), (match["half"] or "").upper()
            hours[cell] = hour % 12 + 12 * (half == "P") if half else hour
    if not hours and words_of(title) in (["hour"], ["hour", "of", "day"]):
        numbers = _parse_numbers(tally)
        if all(0 <= number < 24 for number in numbers.values()):
            hours = {cell: int(number) for cell, number in numbers.items()}
    starts = {cell: hours[cell] // _HOURS * _HOURS for cell in sorted(hours, key=hours.__getitem__)}
    return {cell: f"{start:02}:00–{start + _HOURS:02}:00" for cell, start in starts.items()}


def _month_bins(title: str, tally: Mapping[str, int]) -> Bins:
    """Bin ISO dates by month. Return no bins if there are only a few distinct dates.

    `tally` maps each distinct value to its number of images. `title` is not used.
    """
    dates = sorted(cell for cell in tally if re.fullmatch(r"\d{4}-\d\d-\d\d", cell))
    return {cell: cell[:7] for cell in dates} if len(dates) > _FEW_WHOLE_NUMBERS else {}


def _number_bins(title: str, tally: Mapping[str, int]) -> Bins:
    """Bin numbers into ranges that hold about the same number of images each.

    Equal values always share a bin. Integers that look like identifiers or categories give no bins,
    and a column with only a few other numbers gets one bin for each. `tally` maps each distinct
    value to its number of images, and `title` is the column's name.
    """
    numbers = _parse_numbers(tally)
    cells = sorted(numbers, key=numbers.__getitem__)
    whole = all(number.is_integer() for number in numbers.values())
    is_identifier = words_of(title)[-1:] == ["id"] or any(
        re.fullmatch(r"0\d+", cell) for cell in cells
    )
    if whole and (is_identifier or len(cells) <= _FEW_WHOLE_NUMBERS):
        return {}
    if len(cells) <= _FEW_VALUES:
        return {cell: cell for cell in cells}
    _, inverse = np.unique([numbers[cell] for cell in cells], return_inverse=True)
    counts = np.bincount(inverse, [tally[cell] for cell in cells])
    parts = ((counts.cumsum() - counts / 2) * _BINS // counts.sum())[inverse]
    bins: Bins = {}
    for part in np.unique(parts):
        members = [cells[index] for index in np.flatnonzero(parts == part)]
        name = members[0] if len(members) == 1 else f"{members[0]} to {members[-1]}"
        bins |= dict.fromkeys(members, name)
    return bins


def _parse_numbers(tally: Mapping[str, int]) -> dict[str, float]:
    """Parse the cells that are finite numbers, and return a mapping from text to value.

    Decimal commas (1,5), thousands separators (1,500) and exposure times (1/250) are accepted.
    """
    commas = [cell for cell in tally if "," in cell]
    grouped = all(re.fullmatch(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?", cell) for cell in commas)
    numbers = {}
    for cell in tally:
        try:
            number = float(cell.removeprefix("1/").replace(",", "" if grouped else "."))
            number = 1 / number if cell.startswith("1/") else number
        except (ValueError, ZeroDivisionError):
            continue
        if math.isfinite(number) and "_" not in cell:
            numbers[cell] = number
    return numbers
