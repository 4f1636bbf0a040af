"""What a study of a theorem finds, in the shape of its `results.json`."""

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
    """It holds if every case's interval is inside `allowed`, and fails if one is wholly outside."""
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
    """Lines with the same `colour`, an index, belong together. An empty label is not shown."""

    label: str
    x: Sequence[float]
    y: Sequence[Estimate]
    colour: int
    style: Literal["measured", "bound", "control"] = "measured"


def bound_line(label: str, x: Sequence[float], y: Iterable[float], colour: int = -1) -> Line:
    return Line(label, x, [Estimate.exact(one) for one in y], colour, "bound")


@dataclass(frozen=True)
class Panel:
    """Both axes are logarithmic."""

    title: str
    x: str
    y: str
    lines: Sequence[Line]


@dataclass(frozen=True)
class Figure:
    reading: str
    panels: Sequence[Panel]


@dataclass(frozen=True)
class Table:
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]


@dataclass(frozen=True)
class Section:
    title: str
    setting: str
    checks: Sequence[Check]
    figures: Sequence[Figure] = ()
    tables: Sequence[Table] = ()
