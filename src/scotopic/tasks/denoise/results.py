"""The figures of a `denoise` report, as its JSON file holds them."""

from typing import TypedDict

from scotopic.runs.signal_checks import Check


class WrittenFile(TypedDict):
    input: str
    output: str
    uncertainty: str | None


class DenoiseResults(TypedDict):
    format: int
    report: str
    files: list[WrittenFile]
    checks: list[Check]
    notes: list[str]
