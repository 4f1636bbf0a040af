"""The CSV file of predictions."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from scotopic.runs.files import write_csv


class Prediction(NamedTuple):
    path: str
    label: str
    confidence: float


def write_predictions(path: Path, predictions: Iterable[Prediction]) -> None:
    rows = ([_as_text(p.path), _as_text(p.label), f"{p.confidence:.6f}"] for p in predictions)
    write_csv(path, [Prediction._fields, *rows])


def _as_text(cell: str) -> str:
    """Put an apostrophe before what a spreadsheet would run as a formula. Numbers are harmless."""
    formula = cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if formula and not re.fullmatch(r"[-+]\d+(\.\d+)?", cell) else cell
