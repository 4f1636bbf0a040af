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
from scotopic.data.datasets.manifests.sizes import in_pixels, read_frame_sizes
from scotopic.data.inputs.files import Failures
from scotopic.data.io.formats.decode import ImageFile
from scotopic.data.io.images import FileImages
from scotopic.data.pixels.arrays import Pixels
from scotopic.devices.batch_size import gpu_batch_size
from scotopic.devices.memory import AdaptiveBatcher
from scotopic.errors import InputError
from scotopic.inference.backend import Backend, PredictSettings, R
from scotopic.inference.formats import Answer, ResultFormat
from scotopic.inference.runners import OnnxRunner, Runner
from scotopic.inference.sources import parts_of
from scotopic.models.config import ModelConfig
from scotopic.models.onnx_graph import ExportedGraph
from scotopic.runs.files import check_writable
from scotopic.runs.models import SavedModel
from scotopic.runs.output import lock_output_file
from scotopic.runs.predictions import Columns, csv_appender


@dataclass(frozen=True)
class PredictionBatch(Generic[R]):
    """A batch of predictions: the raw answers, the Python results, and their CSV columns."""

    answers: list[Answer]
    results: list[R]
    columns: Callable[[], Columns]


class ImageBackend(Backend[R]):
    """A backend for models that give one output vector for each image or video frame."""

    def __init__(
        self, saved: SavedModel[ModelConfig], settings: PredictSettings, form: ResultFormat[R]
    ) -> None:
        super().__init__(settings)
        self._saved, self._form, self._halving = saved, form, AdaptiveBatcher()
        self._model = _runner(saved, settings)

    def run(self, inputs: object, out: Path | None, *, overwrite: bool) -> Iterator[R]:
        """Yield a result for each image, frame and whole clip, and write them as CSV to `out`.

        Without `out`, nothing is written. Files that cannot be read are skipped, and raise an error
        once all the others are done.
        """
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
        """Return the path of the CSV file for `out`, after checking that it may be written.

        A folder gets `predictions.csv`. Returns None if `out` is None.
        """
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
    ) -> Iterator[PredictionBatch[R]]:
        """Read `inputs` and yield their predictions in batches, with an extra row for each clip."""
        every = self.settings.options.get("every")
        parts, boxed = parts_of(self._saved, inputs, context, failures, every)
        for answers in self._with_clips(self._answers(part, boxed) for part in parts):
            yield self._batch(answers, boxed=boxed)

    def _batch(self, answers: list[Answer], *, boxed: bool) -> PredictionBatch[R]:
        """Convert `answers` to a batch of results, whose CSV columns are computed on demand."""
        results = self._form.results(answers, boxed=boxed)
        return PredictionBatch(
            answers, results, partial(self._form.columns, answers, results, boxed=boxed)
        )

    def _written(
        self,
        batches: Iterable[PredictionBatch[R]],
        table: Path | None,
        failures: Failures,
        *,
        overwrite: bool,
    ) -> Iterator[PredictionBatch[R]]:
        """Yield the `batches`, adding each to the CSV file `table` and to the progress bar.

        If `table` is None, no file is written. The message of `failures` is kept up to date with
        the number of rows that have been written.
        """
        with ExitStack() as stack:
            bar = stack.enter_context(progress_bar())
            task, append, count = bar.add_task("labelling", total=None), None, 0
            for batch in batches:
                if table and not count:  # Without a single row, an earlier table is left alone.
                    stack.enter_context(lock_output_file(table, overwrite=overwrite))
                    append = stack.enter_context(csv_appender(table))
                count += len(batch.results)
                if append:
                    append(batch.columns())
                    failures.outcome = f"The other {count:,} rows are in {table}."
                bar.update(task, description=f"labelled {count:,} images")
                yield batch

    def frames(self, inputs: object) -> Iterator[R]:
        """Yield a result for each image or video frame as it arrives, without writing a file.

        Unlike `run`, this gives no combined result for a clip, and stops at an unusable file.
        """
        context, failures = LoadContext(self.settings.data), Failures()
        every = self.settings.options.get("every")
        parts, boxed = parts_of(self._saved, inputs, context, failures, every, live=True)
        for part in parts:
            failures.check()
            self.show_new(context)
            yield from self._form.results(self._answers(part, boxed), boxed=boxed)
        failures.check()

    def print_results(self, results: Iterable[R], out: Path) -> None:
        """Consume `results`, and print the task's summary of them and of the output `out`."""
        self._form.print_results(results, out)

    def _answers(self, split: ImageDataset, boxed: bool) -> list[Answer]:
        """Run the model on all of `split`, and return an answer for each image.

        If `boxed`, each answer also has the image's crop box.
        """

        def assess(ids: Pixels) -> Pixels:
            return self._form.assess(
                self._model, [split.image_array(ids), *split.outer_window_arrays(ids)]
            )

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
        """Yield each batch of answers in `parts`, with a combined answer added for each video clip.

        That answer follows those of the clip's frames, which may span several batches.
        """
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
    """Return a runner for the model: ONNX Runtime for an exported file, and otherwise PyTorch."""
    if settings.graph:
        return OnnxRunner(ExportedGraph(settings.graph, saved.config))
    from scotopic.inference.module_runner import ModuleRunner  # It imports torch.

    return ModuleRunner(saved, settings.device)


def _files(split: ImageDataset) -> Sequence[ImageFile | None]:
    """Return each image's file, or None for images that are in memory."""
    if not isinstance(images := split.store.images, FileImages):
        return [None] * len(split)
    return [images.files[row] for row in split.rows.tolist()]


def _boxes(split: ImageDataset) -> list[Corners | None]:
    """Return each image's crop box in pixels, or None if it has none."""
    images = split.store.images
    assert isinstance(images, FileImages)
    files = [images.files[row] for row in split.rows.tolist()]
    frames = read_frame_sizes((file.path for file in files), images.axes)
    return [file.box and in_pixels(file.box, frames[file.path])[:4] for file in files]
