"""The files of a run folder."""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from scotopic.runs.files import FORMAT, check_format, read_json, write_atomically
from scotopic.runs.replacement import whole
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

# In the order of deletion: a folder that was cleared half-way never looks finished.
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
    """A run folder. It serves wherever its path does, as in `scotopic.load(run)`."""

    folder: Path

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        object.__setattr__(self, "folder", Path(folder))

    def __fspath__(self) -> str:
        return str(self.folder)

    @property
    def results(self) -> Results:
        """Read `results.json`: the scores, the options and the notes."""
        return cast(Results, read_json(whole(self.folder) / RESULTS))

    @property
    def history(self) -> list[Epoch]:
        """Read `history.jsonl`, which has one entry for each epoch."""
        path = whole(self.folder) / HISTORY
        epochs = [json.loads(line) for line in path.read_bytes().splitlines()]
        for epoch in epochs:
            check_format(epoch.get("format"), path)
        return epochs


def write_history(folder: Path, epochs: Iterable[Epoch]) -> None:
    lines = [json.dumps({"format": FORMAT, **epoch}, allow_nan=False) + "\n" for epoch in epochs]
    write_atomically(folder / HISTORY, "".join(lines))
