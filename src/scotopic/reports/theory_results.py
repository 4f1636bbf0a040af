"""The types of what the `results.json` of a theorem's study holds.

They are the dataclasses of `studies/theory/findings.py` as JSON, in which infinity is null.
"""

from typing import Literal, TypedDict

from scotopic.options.checks import Options


class StoredEstimate(TypedDict):
    value: float
    low: float  # The 95% interval.
    high: float | None  # None for a count that was stopped early.


class StoredCheck(TypedDict):
    name: str
    role: Literal["claim", "control", "counterexample"]
    measure: str
    allowed: list[float | None]  # The least and the most; None where there is no limit.
    cases: int
    failed: int
    worst: StoredEstimate | None
    outcome: Literal["holds", "fails", "undecided"]


class StoredLine(TypedDict):
    label: str
    x: list[float]
    y: list[StoredEstimate]
    colour: int  # An index; grey if negative.
    style: Literal["measured", "bound", "control"]


class StoredPanel(TypedDict):
    title: str
    x: str  # The axes' labels.
    y: str
    lines: list[StoredLine]


class StoredFigure(TypedDict):
    reading: str  # The caption, which says how to read it.
    panels: list[StoredPanel]


class StoredTable(TypedDict):
    caption: str
    header: list[str]
    rows: list[list[StoredEstimate | str | float | None]]


class StoredSection(TypedDict):
    title: str
    setting: str
    checks: list[StoredCheck]
    figures: list[StoredFigure]
    tables: list[StoredTable]


class TheoryResults(TypedDict):
    format: int
    study: str
    title: str
    options: Options
    sections: list[StoredSection]
