"""The CSV file of predictions."""

import csv
import io
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from scotopic.runs.files import write_atomically


class Prediction(NamedTuple):
    path: str
    label: str
    confidence: float


def write_predictions(path: Path, predictions: Iterable[Prediction]) -> None:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(Prediction._fields)
    for one in predictions:
        writer.writerow([_as_text(one.path), _as_text(one.label), f"{one.confidence:.6f}"])
    write_atomically(path, text.getvalue())


def _as_text(cell: str) -> str:
    """Put an apostrophe before what a spreadsheet would run as a formula. Numbers are harmless."""
    formula = cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if formula and not re.fullmatch(r"[-+]\d+(\.\d+)?", cell) else cell
