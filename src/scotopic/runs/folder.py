"""The names of the files in a run folder, and the `Run` class that reads them."""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from scotopic.runs.files import FORMAT, check_format, read_json, write_atomically
from scotopic.runs.replacement import readable_folder
from scotopic.runs.results import Epoch, Results

CHECKPOINT = "checkpoint.safetensors"
CHECKPOINT_BEFORE = "checkpoint-before.safetensors"
CONFIG = "config.toml"
CURVES = "tensorboard"
DIAGNOSIS = "diagnosis.json"
DIAGNOSIS_PAGE = "diagnosis.html"
HISTORY = "history.jsonl"
IMAGES = "images.json"
MISTAKES = "mistakes.png"
MODEL = "model.safetensors"
PREDICTIONS = "predictions.csv"
REPORT = "report.html"
RESULTS = "results.json"
REVIEW = "review.csv"
SAMPLES = "samples.png"
SCORES = "scores.safetensors"
SPLITS_TABLE = "splits.csv"

# These are listed in the order of deletion, so that a partly cleared folder never looks finished.
_FINDINGS = (RESULTS, REPORT, SAMPLES, SCORES)
EVALUATION_FILES = (*_FINDINGS, PREDICTIONS, MISTAKES)
RUN_FILES = (
    *_FINDINGS,
    DIAGNOSIS,
    DIAGNOSIS_PAGE,
    CHECKPOINT_BEFORE,
    CHECKPOINT,
    MODEL,
    HISTORY,
    SPLITS_TABLE,
    IMAGES,
    CONFIG,
)


@dataclass(frozen=True, init=False)
class Run:
    """A run folder, with access to its results and its training history.

    It is path-like, so it can be passed wherever a run's path is expected, as in
    `scotopic.load(run)`.
    """

    folder: Path

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        object.__setattr__(self, "folder", Path(folder))

    def __fspath__(self) -> str:
        return str(self.folder)

    @property
    def results(self) -> Results:
        """Return the contents of `results.json`: the scores, the options and the notes."""
        return cast(Results, read_json(readable_folder(self.folder) / RESULTS))

    @property
    def history(self) -> list[Epoch]:
        """Return the contents of `history.jsonl`: one dictionary of metrics for each epoch."""
        path = readable_folder(self.folder) / HISTORY
        epochs = [json.loads(line) for line in path.read_bytes().splitlines()]
        for epoch in epochs:
            check_format(epoch.get("format"), path)
        return epochs


def write_history(folder: Path, epochs: Iterable[Epoch]) -> None:
    """Write `history.jsonl` in `folder`, with one line for each of the `epochs`."""
    lines = [json.dumps({"format": FORMAT, **epoch}, allow_nan=False) + "\n" for epoch in epochs]
    write_atomically(folder / HISTORY, "".join(lines))
