"""Run a model that gives one answer for each image, over files, clips and images in memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Generic

import numpy as np

from scotopic.data.context import LoadContext, progress_bar
from scotopic.data.datasets.dataset import ImageDataset, chunk_size
from scotopic.data.datasets.manifests.geometry import Corners
from scotopic.data.datasets.manifests.sizes import frames_of, in_pixels
from scotopic.data.inputs.files import Failures
from scotopic.data.io.formats.decode import ImageFile
from scotopic.data.io.images import FileImages
from scotopic.data.pixels.arrays import Pixels
from scotopic.devices.batch_size import gpu_batch_size
from scotopic.devices.memory import Halving
from scotopic.errors import InputError
from scotopic.inference.backend import Backend, PredictSettings, R
from scotopic.inference.formats import Answer, ResultFormat
from scotopic.inference.runners import OnnxRunner, Runner
from scotopic.inference.sources import parts_of
from scotopic.models.config import ModelConfig
from scotopic.models.onnx_graph import ExportedGraph
from scotopic.runs.files import check_writable
from scotopic.runs.models import SavedModel
from scotopic.runs.output import claimed
from scotopic.runs.predictions import Columns, table_at


@dataclass(frozen=True)
class Labelled(Generic[R]):
    """Some rows, as the model's answers, as the results for Python, and as a table's columns."""

    answers: list[Answer]
    results: list[R]
    columns: Callable[[], Columns]


class ImageBackend(Backend[R]):
    def __init__(
        self, saved: SavedModel[ModelConfig], settings: PredictSettings, form: ResultFormat[R]
    ) -> None:
        super().__init__(settings)
        self._saved, self._form, self._halving = saved, form, Halving()
        self._model = _runner(saved, settings)

    def run(self, inputs: object, out: Path | None, *, overwrite: bool) -> Iterator[R]:
        context, failures = LoadContext(self.settings.data), Failures()
        table, batches = (
            self._table(out, overwrite=overwrite),
            self._label(inputs, context, failures),
        )
        for batch in self._written(batches, table, failures, overwrite=overwrite):
            yield from batch.results
        self.show_new(context)
        failures.check()

    def _table(self, out: Path | None, *, overwrite: bool) -> Path | None:
        """Return the CSV file that `out` stands for, if it may be written."""
        self._form.check(out)
        if out is None:
            return None
        if out.is_dir() or not out.suffix:
            out /= "predictions.csv"
        if out.suffix.lower() != ".csv":
            raise InputError(
                f"Predictions are CSV, and --out is {out}. Name a .csv file or a folder."
            )
        check_writable(out, overwrite=overwrite)
        return out

    def _label(
        self, inputs: object, context: LoadContext, failures: Failures
    ) -> Iterator[Labelled[R]]:
        every = self.settings.options.get("every")
        parts, boxed = parts_of(self._saved, inputs, context, failures, every)
        for answers in self._with_clips(self._answers(part, boxed) for part in parts):
            yield self._batch(answers, boxed=boxed)

    def _batch(self, answers: list[Answer], *, boxed: bool) -> Labelled[R]:
        results = self._form.results(answers, boxed=boxed)
        return Labelled(
            answers, results, partial(self._form.columns, answers, results, boxed=boxed)
        )

    def _written(
        self,
        batches: Iterable[Labelled[R]],
        table: Path | None,
        failures: Failures,
        *,
        overwrite: bool,
    ) -> Iterator[Labelled[R]]:
        """Pass the `batches` on, as they are added to the `table` and to the progress bar."""
        with ExitStack() as stack:
            bar = stack.enter_context(progress_bar())
            task, append, count = bar.add_task("labelling", total=None), None, 0
            for batch in batches:
                if table and not count:  # Without a single row, an earlier table is left alone.
                    stack.enter_context(claimed(table, overwrite=overwrite))
                    append = stack.enter_context(table_at(table))
                count += len(batch.results)
                if append:
                    append(batch.columns())
                    failures.outcome = f"The other {count:,} rows are in {table}."
                bar.update(task, description=f"labelled {count:,} images")
                yield batch

    def frames(self, inputs: object) -> Iterator[R]:
        context, failures = LoadContext(self.settings.data), Failures()
        every = self.settings.options.get("every")
        parts, boxed = parts_of(self._saved, inputs, context, failures, every, live=True)
        for part in parts:
            failures.check()
            self.show_new(context)
            yield from self._form.results(self._answers(part, boxed), boxed=boxed)
        failures.check()

    def print_results(self, results: Iterable[R], out: Path) -> None:
        self._form.print_results(results, out)

    def _answers(self, split: ImageDataset, boxed: bool) -> list[Answer]:
        def assess(ids: Pixels) -> Pixels:
            return self._form.assess(self._model, [split.image_array(ids), *split.end_arrays(ids)])

        size = (chunk_size if self.settings.device == "cpu" else gpu_batch_size)(split.shape)
        ids = np.arange(len(split))
        batches = (ids[start : start + size] for start in range(0, len(ids), size))
        values = [
            row for batch in batches for part in self._halving.map(assess, batch) for row in part
        ]
        boxes = _boxes(split) if boxed else [None] * len(split)
        files = _files(split)
        clips = [file.path if file and file.sampled else None for file in files]
        rows = zip(values, clips, boxes, files, strict=True)
        return [Answer(split.name(index), *row) for index, row in enumerate(rows)]

    def _with_clips(self, parts: Iterable[list[Answer]]) -> Iterator[list[Answer]]:
        """Insert each clip's own answer after those of its frames."""
        frames: list[Answer] = []

        def whole_clip() -> Answer:
            values = self._form.combine(np.stack([frame.values for frame in frames]))
            return Answer(str(frames[0].clip), values, box=frames[0].box, file=frames[0].file)

        for part in parts:
            answers = []
            for answer in part:
                if frames and (answer.clip, answer.box) != (frames[0].clip, frames[0].box):
                    answers.append(whole_clip())
                    frames.clear()
                answers.append(answer)
                if answer.clip is not None:
                    frames.append(answer)
            yield answers
        if frames:
            yield [whole_clip()]


def _runner(saved: SavedModel[ModelConfig], settings: PredictSettings) -> Runner:
    if settings.graph:
        return OnnxRunner(ExportedGraph(settings.graph, saved.config))
    from scotopic.inference.module_runner import ModuleRunner  # It imports torch.

    return ModuleRunner(saved, settings.device)


def _files(split: ImageDataset) -> Sequence[ImageFile | None]:
    if not isinstance(images := split.store.images, FileImages):
        return [None] * len(split)
    return [images.files[row] for row in split.rows.tolist()]


def _boxes(split: ImageDataset) -> list[Corners | None]:
    images = split.store.images
    assert isinstance(images, FileImages)
    files = [images.files[row] for row in split.rows.tolist()]
    frames = frames_of((file.path for file in files), images.axes)
    return [file.box and in_pixels(file.box, frames[file.path])[:4] for file in files]
