"""Divide images by a column: numbers by their size, times by the clock, the rest by name."""

import math
import re
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from scotopic.data.datasets.groups import Grouping
from scotopic.data.names import in_order, words_of

BLANK = "(blank)"

_BINS, _HOURS = 5, 3
_FEW_VALUES, _FEW_WHOLE_NUMBERS = 8, 20
_MOST_ODD = 3  # Words such as "unknown" among the numbers.
_DATE = r"(?:\d{1,4}[-/:.]\d{1,2}[-/:.]\d{1,4}|\d\d?[- ][a-z]+[- ]\d{2,4}|[a-z]+ \d\d?,? \d{4})"
_CLOCK = re.compile(
    rf"(?:{_DATE}[ T,]+)?(?P<hour>[01]?\d|2[0-3]):[0-5]\d(?::[0-6]\d(?:[.,]\d+)?)?"
    r"\s?(?:(?P<half>[AP])\.?M\.?)? ?(?:Z|UTC|(?-i:[A-Z]{2,3}T))?(?:[-+]\d\d(?::?\d\d)?)?",
    re.IGNORECASE,
)

# For some of a column's distinct cells, the name of their bin; bins come in their own order.
Bins = dict[str, str]


def binned(title: str, cells: NDArray[np.str_]) -> tuple[Grouping, bool]:
    """The slices of the column `title`, and whether they are ranges in order."""
    values, places, counts = np.unique(cells, return_inverse=True, return_counts=True)
    tally = {str(cell): int(count) for cell, count in zip(values, counts, strict=True) if cell}
    rules: Sequence[Callable[[str, Mapping[str, int]], Bins]] = (_times, _months, _numbers)
    attempts = (rule(title, tally) for rule in rules)
    bins = next((one for one in attempts if len(tally) - len(one) <= min(_MOST_ODD, len(one))), {})
    own = [bins.get(cell, cell) or BLANK for cell in values.tolist()]
    numbers = _values(tally)  # pandas writes whole numbers as 200.0 where a column has gaps.
    rest = sorted(in_order(set(own) - {BLANK}), key=lambda name: numbers.get(name, math.inf))
    order = dict.fromkeys([*bins.values(), *rest, *own])
    index = {name: place for place, name in enumerate(order)}
    ids = torch.tensor([index[name] for name in own])[torch.from_numpy(places.ravel())]
    return Grouping(tuple(order), ids), bool(bins)


def _times(title: str, tally: Mapping[str, int]) -> Bins:
    """By the clock as it is written, whatever the date and the zone."""
    hours = {}
    for cell in tally:
        if match := _CLOCK.fullmatch(cell):
            hour, half = int(match["hour"]), (match["half"] or "").upper()
            hours[cell] = hour % 12 + 12 * (half == "P") if half else hour
    if not hours and words_of(title) in (["hour"], ["hour", "of", "day"]):
        numbers = _values(tally)
        if all(0 <= number < 24 for number in numbers.values()):
            hours = {cell: int(number) for cell, number in numbers.items()}
    starts = {cell: hours[cell] // _HOURS * _HOURS for cell in sorted(hours, key=hours.__getitem__)}
    return {cell: f"{start:02}:00–{start + _HOURS:02}:00" for cell, start in starts.items()}


def _months(title: str, tally: Mapping[str, int]) -> Bins:
    dates = sorted(cell for cell in tally if re.fullmatch(r"\d{4}-\d\d-\d\d", cell))
    return {cell: cell[:7] for cell in dates} if len(dates) > _FEW_WHOLE_NUMBERS else {}


def _numbers(title: str, tally: Mapping[str, int]) -> Bins:
    """Ranges with about as many images in each. Equal values are never parted."""
    numbers = _values(tally)
    cells = sorted(numbers, key=numbers.__getitem__)
    whole = all(number.is_integer() for number in numbers.values())
    coded = words_of(title)[-1:] == ["id"] or any(re.fullmatch(r"0\d+", cell) for cell in cells)
    if whole and (coded or len(cells) <= _FEW_WHOLE_NUMBERS):
        return {}
    if len(cells) <= _FEW_VALUES:
        return {cell: cell for cell in cells}
    _, which = np.unique([numbers[cell] for cell in cells], return_inverse=True)
    counts = np.bincount(which, [tally[cell] for cell in cells])
    parts = ((counts.cumsum() - counts / 2) * _BINS // counts.sum())[which]
    bins: Bins = {}
    for part in np.unique(parts):
        members = [cells[place] for place in np.flatnonzero(parts == part)]
        name = members[0] if len(members) == 1 else f"{members[0]} to {members[-1]}"
        bins |= dict.fromkeys(members, name)
    return bins


def _values(tally: Mapping[str, int]) -> dict[str, float]:
    """The cells that are finite numbers: also 1,5 and 1,500 and an exposure's 1/250."""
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
