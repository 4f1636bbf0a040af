"""The CSV file of predictions."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from scotopic.runs.files import as_text, write_csv


class Prediction(NamedTuple):
    path: str
    label: str
    confidence: float


def write_predictions(path: Path, predictions: Iterable[Prediction]) -> None:
    rows = ([as_text(p.path), as_text(p.label), f"{p.confidence:.6f}"] for p in predictions)
    write_csv(path, [Prediction._fields, *rows])
