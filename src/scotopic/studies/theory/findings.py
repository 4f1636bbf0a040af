"""The results of a theorem's study (checks, figures and tables), as stored in `results.json`."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from scotopic.studies.theory.estimates import Estimate

# A claim should hold. A control breaks the algorithm or a constant, to show that the claim's check
# can fail. A counterexample meets the paper's assumptions as printed, and should fail too.
Role = Literal["claim", "control", "counterexample"]
Cell = str | float | Estimate | None


@dataclass(frozen=True)
class Check:
    """The outcome of testing one statement on several cases.

    `allowed` is the range in which the `measure` must lie. `cases` and `failed` are counts, and
    `worst` is the most extreme case.
    """

    name: str
    role: Role
    measure: str
    allowed: tuple[float, float]
    cases: int
    failed: int
    worst: Estimate | None
    outcome: Literal["holds", "fails", "undecided"]


def check(
    name: str,
    cases: Iterable[Estimate],
    role: Role = "claim",
    measure: str = "measured / bound",
    allowed: tuple[float, float] = (-math.inf, 1),
) -> Check:
    """Test whether the estimates `cases` lie in the range `allowed`, and return the outcome.

    The check holds if every case's interval is inside the range, fails if any is wholly outside it,
    and is otherwise undecided.
    """
    cases = list(cases)
    least, most = allowed
    failed = [case for case in cases if case.low > most or case.high < least]
    inside = bool(cases) and all(least <= case.low and case.high <= most for case in cases)
    worst = max(
        failed or cases, key=lambda case: max(case.value - most, least - case.value), default=None
    )
    outcome: Literal["holds", "fails", "undecided"] = (
        "fails" if failed else "holds" if inside else "undecided"
    )
    return Check(name, role, measure, allowed, len(cases), len(failed), worst, outcome)


@dataclass(frozen=True)
class Line:
    """One curve in a plot.

    `colour` is an index into the palette, which related lines share. An empty label is not shown.
    """

    label: str
    x: Sequence[float]
    y: Sequence[Estimate]
    colour: int
    style: Literal["measured", "bound", "control"] = "measured"


def bound_line(label: str, x: Sequence[float], y: Iterable[float], colour: int = -1) -> Line:
    """Build the plot line of a theoretical bound, from its exact values `y`."""
    return Line(label, x, [Estimate.exact(value) for value in y], colour, "bound")


@dataclass(frozen=True)
class Panel:
    """One log-log plot. `x` and `y` are the labels of its axes."""

    title: str
    x: str
    y: str
    lines: Sequence[Line]


@dataclass(frozen=True)
class Figure:
    """A row of plots, with a caption (`reading`) that says how to read them."""

    reading: str
    panels: Sequence[Panel]


@dataclass(frozen=True)
class Table:
    """A table in a study's report. A cell holds text, a number, an estimate or nothing."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]


@dataclass(frozen=True)
class Section:
    """The part of a report on one theorem. `setting` describes the experiment."""

    title: str
    setting: str
    checks: Sequence[Check]
    figures: Sequence[Figure] = ()
    tables: Sequence[Table] = ()
