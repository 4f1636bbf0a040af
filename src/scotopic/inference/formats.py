"""Convert a model's outputs to Python results, and to the columns of a CSV table."""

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
    """The model's output values for one image or a whole clip, and where the input came from."""

    name: str
    values: Pixels  # [K], as `ResultFormat.assess` gave them.
    clip: str | None = None  # The video's path, if this image is one of its frames.
    box: Corners | None = None
    file: ImageFile | None = None  # None if the image was in memory.
    detection: Detection | None = None  # The detector's entry, if the box came from a detector.
    decided: bool = False  # The detector's category is the label, and the model was not asked.

    @property
    def path(self) -> str:
        """Return the path of the input's file, or the input's name if it was in memory."""
        return self.file.path if self.file else self.name


class ResultFormat(ABC, Generic[R]):
    """The base class for a task's conversion of model outputs to results and table columns."""

    def check(self, out: Path | None) -> None:
        """Raise `InputError` if a setting needs an output table and `out` is None."""

    def assess(self, model: Runner, views: Sequence[Pixels]) -> Pixels:
        """Run `model` on a batch, and return K values for each image, [N, K].

        `views` holds one or more crops of the batch. A wide frame has several.
        """
        return model(views).values

    def combine(self, frames: Pixels) -> Pixels:
        """Combine the outputs [N, K] for a clip's frames into one [K], by default their mean."""
        return np.asarray(frames.mean(0))

    @abstractmethod
    def results(self, answers: Sequence[Answer], *, boxed: bool) -> list[R]:
        """Convert `answers` to the task's results. `boxed` says that the input lists boxes."""

    @abstractmethod
    def columns(self, answers: Sequence[Answer], results: Sequence[R], *, boxed: bool) -> Columns:
        """Return the CSV columns for `answers` and their `results`, as text by column name.

        `boxed` says that the inputs are boxes within images, whose corners then get columns too.
        """

    def print_results(self, results: Iterable[R], out: Path) -> None:
        """Consume `results`, and print a summary that names the output file `out`."""
        print(f"Wrote {sum(1 for _ in results):,} rows.\nPredictions: {out}")


class TupleFormat(ResultFormat[Row]):
    """A format whose results are named tuples, with a table column for each field."""

    def __init__(self, result: Callable[[str, Pixels], Row]) -> None:
        """Store `result`, which builds a row from an image's name and its outputs [K]."""
        self._result = result

    def results(self, answers: Sequence[Answer], *, boxed: bool) -> list[Row]:
        """Build one named tuple from each answer's name and outputs."""
        return [self._result(answer.name, answer.values) for answer in answers]

    def columns(self, answers: Sequence[Answer], results: Sequence[Row], *, boxed: bool) -> Columns:
        """Return a text column for each field of `results`, and the box's corners if `boxed`."""
        cells = ([str(value) for value in column] for column in zip(*results, strict=True))
        columns = dict(zip(results[0]._fields, cells, strict=True))
        return columns | box_columns(answers) if boxed else columns


def box_columns(answers: Sequence[Answer]) -> dict[str, list[str]]:
    """Return the CSV columns for the corners of each answer's box, blank where it has none."""
    return {
        name: [f"{round(answer.box[side], 2):.10g}" if answer.box else "" for answer in answers]
        for side, name in enumerate(CORNERS)
    }
