"""From a model's outputs to the results that Python gets, and to the columns of a table."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from scotopic.data.datasets.annotations.rows import CORNERS
from scotopic.data.datasets.detections.boxes import Detection
from scotopic.data.datasets.manifests.geometry import Corners
from scotopic.data.io.formats.decode import ImageFile
from scotopic.data.pixels.arrays import Pixels
from scotopic.inference.runners import Runner
from scotopic.runs.predictions import Columns

R = TypeVar("R")
Row = TypeVar("Row", bound=NamedTuple)


class Answer(NamedTuple):
    """What the model said of one image, or of a whole clip."""

    name: str
    values: Pixels  # [K], as `ResultFormat.assess` gave them.
    clip: str | None = None  # The file, if this is one of its frames.
    box: Corners | None = None
    file: ImageFile | None = None  # Unless the image was in memory.
    detection: Detection | None = None  # If a detector's file listed it.
    decided: bool = False  # The detector's category is the label, and the model was not asked.

    @property
    def path(self) -> str:
        return self.file.path if self.file else self.name


class ResultFormat(ABC, Generic[R]):
    def check(self, out: Path | None) -> None:
        """Refuse settings that need a table, if there is to be none."""

    def assess(self, model: Runner, views: Sequence[Pixels]) -> Pixels:
        """Return the values [N, K] of a batch. A wide frame has several `views`."""
        return model(views).values

    def combine(self, frames: Pixels) -> Pixels:
        """Return the values [K] of a whole clip, from those of its frames [N, K]."""
        return np.asarray(frames.mean(0))

    @abstractmethod
    def results(self, answers: Sequence[Answer], *, boxed: bool) -> list[R]: ...

    @abstractmethod
    def columns(
        self, answers: Sequence[Answer], results: Sequence[R], *, boxed: bool
    ) -> Columns: ...

    def print_results(self, results: Iterable[R], out: Path) -> None:
        print(f"Wrote {sum(1 for _ in results):,} rows.\nPredictions: {out}")


class TupleFormat(ResultFormat[Row]):
    """Each result is a named tuple, and its fields are the table's columns."""

    def __init__(self, result: Callable[[str, Pixels], Row]) -> None:
        """`result` takes an image's name and the model's outputs [K] for it."""
        self._result = result

    def results(self, answers: Sequence[Answer], *, boxed: bool) -> list[Row]:
        return [self._result(answer.name, answer.values) for answer in answers]

    def columns(self, answers: Sequence[Answer], results: Sequence[Row], *, boxed: bool) -> Columns:
        cells = ([str(value) for value in column] for column in zip(*results, strict=True))
        columns = dict(zip(results[0]._fields, cells, strict=True))
        return columns | box_columns(answers) if boxed else columns


def box_columns(answers: Sequence[Answer]) -> dict[str, list[str]]:
    return {
        name: [f"{round(answer.box[side], 2):.10g}" if answer.box else "" for answer in answers]
        for side, name in enumerate(CORNERS)
    }
