"""Run `predict` for a classifier, including detector boxes, bursts and sorting into folders."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from scotopic.data.context import LoadContext
from scotopic.data.datasets.detections.boxes import EMPTY, Detection, DetectionsFile, TopLabels
from scotopic.data.datasets.detections.formats import read_detections
from scotopic.data.datasets.manifests.sizes import in_pixels, read_frame_sizes
from scotopic.data.inputs.files import Failures, cells_by_file, checked_paths
from scotopic.errors import InputError
from scotopic.inference.backend import PredictSettings, Serving
from scotopic.inference.formats import Answer
from scotopic.inference.images import ImageBackend, PredictionBatch
from scotopic.inference.results import Prediction
from scotopic.inference.sources import decoded_for
from scotopic.models.config import ModelConfig
from scotopic.options.checks import flag
from scotopic.runs.files import check_writable, write_atomically
from scotopic.runs.models import SavedModel
from scotopic.runs.output import lock_output_file
from scotopic.runs.predictions import Columns
from scotopic.tasks.classify.bursts import burst_columns, captures_of, judge_bursts
from scotopic.tasks.classify.predictions import LabelFormat
from scotopic.tasks.classify.sorting import check_sorting_folder, sort_files

# The options that need a detector's output, and those that need files rather than arrays.
_FOR_DETECTIONS = ("min_detection", "detector_classes")
_FOR_FILES = ("bursts", "burst_column", "sort", *_FOR_DETECTIONS)


class ClassifierBackend(ImageBackend[Prediction]):
    """A loaded classifier that labels images, a detector's boxes and bursts of frames."""

    def __init__(self, saved: SavedModel[ModelConfig], settings: PredictSettings) -> None:
        """Load the saved classifier, and raise `InputError` if the options conflict."""
        self._labels = LabelFormat(saved, settings)
        super().__init__(saved, settings, self._labels)
        if "link" in settings.switches and "sort" not in settings.options:
            raise InputError("--link is for sorting. Give --sort a folder too.")
        if {"bursts", "burst_column"} <= settings.options.keys():
            raise InputError("--bursts and --burst-column both define the bursts. Drop one.")

    def run(self, inputs: object, out: Path | None, *, overwrite: bool) -> Iterator[Prediction]:
        """Classify `inputs`, and yield a prediction for each image, frame, clip or detection.

        The predictions are also written to `out`, if it is given: as a CSV table, or as a labelled
        copy of a detector's output if `out` has the same suffix as that. The options may also group
        the files into bursts, and sort them into a folder for each label. Files that cannot be read
        are reported together at the end.
        """
        options = self.settings.options
        context, failures, paths = LoadContext(self.settings.data), Failures(), _as_paths(inputs)
        if for_files := [name for name in _FOR_FILES if name in options]:
            if not paths:
                raise InputError(f"{flag(for_files[0])} needs a path or a list of paths. Drop it.")
            checked_paths(paths)  # Report a missing path before any error about these options.
        detections = self._detections(paths, context)
        document = out if detections and out and out.suffix.lower() == detections.suffix else None
        if document:
            self._check_document(document, paths[0], overwrite=overwrite)
        table = self._table(None if document else out, overwrite=overwrite)
        if folder := options.get("sort") and Path(options["sort"]).expanduser():
            # YOLO's images are found by file name, and sorted copies would have the same names.
            searched = [detections.root] if detections and not detections.suffix else []
            check_sorting_folder(folder, [*paths, *searched])
        names = self._burst_names(paths, detections, context)

        if detections:
            batches = self._label_detections(detections, context, failures)
        else:
            batches = self._label(inputs, context, failures)
        if names is not None or "bursts" in options:
            batches = self._with_bursts(batches, names, context)
        tops, sorted_under = dict[str, TopLabels](), list[tuple[str, str | None]]()
        for batch in self._written(batches, table, failures, overwrite=overwrite):
            for answer, row in zip(batch.answers, batch.results, strict=True):
                if document and answer.file and answer.file.box:
                    tops[answer.file.origin] = row.top
                if folder and answer.clip is None:
                    verdict = row if answer.decided and row.box else row.burst or row
                    sorted_under.append((answer.path, None if verdict.reason else verdict.label))
            yield from batch.results
        if document and detections:
            for name, text in detections.labelled(tops, self._saved.config.classes).items():
                with lock_output_file(document / name, overwrite=overwrite):
                    write_atomically(document / name, text)
            failures.outcome = f"{len(tops):,} boxes are labelled in {document}."
        if folder:
            start = detections.root if detections else paths[0]
            sort_files(
                sorted_under, folder, start, failures.add, link="link" in self.settings.switches
            )
        self.show_new(context)
        failures.check()

    def frames(self, inputs: object) -> Iterator[Prediction]:
        """Yield a prediction for each image or frame, stopping at one that cannot be used.

        Raises `InputError` if an option that needs whole files is set, such as `bursts` or `sort`.
        """
        if unusable := [name for name in _FOR_FILES if name in self.settings.options]:
            raise InputError(
                f"{unusable[0]} is for the method predict, which takes whole files. Call that "
                "method, or drop the option."
            )
        return super().frames(inputs)

    def _detections(self, paths: Sequence[Path], context: LoadContext) -> DetectionsFile | None:
        """Read the detector's output among `paths`, or return None if there is none.

        Raises `InputError` if it is given together with other paths, or if there is none and an
        option needs it.
        """
        detections = next(filter(None, (read_detections(path, context) for path in paths)), None)
        if detections and paths[1:]:
            raise InputError(
                f"{detections.path} holds a detector's boxes. Give it in a call of its own."
            )
        if not detections and (
            unused := [name for name in _FOR_DETECTIONS if name in self.settings.options]
        ):
            raise InputError(f"{flag(unused[0])} is for a detector's output. Give one, or drop it.")
        return detections

    def _check_document(self, document: Path, source: Path, *, overwrite: bool) -> None:
        """Raise `InputError` if a labelled copy of the detector's output cannot be written.

        `source` is the detector's file or folder, and `document` is the path of the copy.
        """
        if document.exists() and document.samefile(source):
            raise InputError(f"That would write over the input {source}. Choose another --out.")
        if source.is_dir() and document.is_dir() and any(document.iterdir()):
            raise InputError(f"{document} is not empty. Give --out a new folder, or a .csv file.")
        check_writable(document / "any" if source.is_dir() else document, overwrite=overwrite)
        if {"bursts", "burst_column"} & self.settings.options.keys() and (
            "sort" not in self.settings.options
        ):
            raise InputError(
                "Bursts are reported as columns of the table, and a detector's format has no place "
                "for them. Give --out a .csv file."
            )

    def _label_detections(
        self, source: DetectionsFile, context: LoadContext, failures: Failures
    ) -> Iterator[PredictionBatch[Prediction]]:
        """Classify a detector's boxes, and yield a row for every detection in the file's order.

        Empty frames, and boxes of categories that are not to be classified, keep the detector's
        label.
        """
        options, classes = self.settings.options, self._saved.config.classes
        wanted = source.categories_to_label(options.get("detector_classes", ()), classes)
        threshold = options.get("min_detection", source.usual_threshold)
        detections = list(source.detections(threshold, failures.add))
        files = (
            detection.file
            for detection in detections
            if detection.file.box and detection.category in wanted
        )
        waiting = iter(detections)

        def up_to(answer: Answer | None) -> Iterator[Answer]:
            """Yield the detector's own rows that precede `answer`, and then `answer` itself."""
            for detection in waiting:
                if answer and answer.file and answer.file.origin == detection.file.origin:
                    yield answer._replace(detection=detection)
                    return
                if not detection.file.box or detection.category not in wanted:
                    yield from self._decided(detection, failures)

        for part in decoded_for(self._saved, files, context, failures):
            answers = [merged for answer in self._answers(part, True) for merged in up_to(answer)]
            yield self._batch(answers, boxed=True)
        if rest := list(up_to(None)):
            yield self._batch(rest, boxed=True)

    def _decided(self, detection: Detection, failures: Failures) -> Iterator[Answer]:
        """Yield the answer for an empty frame, or for a box that keeps the detector's category.

        The model is not run. If the box's image cannot be read, that is added to `failures` and
        nothing is yielded.
        """
        file, box = detection.file, None
        if file.box:
            if not (frame := read_frame_sizes([file.path], self.settings.data.axes).get(file.path)):
                failures.add(f"{file} cannot be read.")
                return
            box = in_pixels(file.box, frame)[:4]
        yield Answer(file.name, self._labels.no_values(), None, box, file, detection, decided=True)

    def _burst_names(
        self, paths: Sequence[Path], detections: DetectionsFile | None, context: LoadContext
    ) -> dict[str, str] | None:
        """Return each file's value in the column --burst-column, or None without that option."""
        if (column := self.settings.options.get("burst_column")) is None:
            return None
        if detections:
            return detections.cells(column)
        return cells_by_file(paths, column, self._saved.data_options, context)

    def _with_bursts(
        self,
        batches: Iterable[PredictionBatch[Prediction]],
        names: dict[str, str] | None,
        context: LoadContext,
    ) -> Iterator[PredictionBatch[Prediction]]:
        """Group the files into bursts, and yield `batches` with each prediction's `burst` set.

        `names` maps each file to the name of its burst. If it is None, the bursts are found from
        the capture times. All batches are read first, since any later file may belong to the first
        burst.
        """
        held = list(batches)
        rows = [row for batch in held for row in zip(batch.answers, batch.results, strict=True)]
        paths = list(dict.fromkeys(answer.path for answer, _ in rows))
        if not paths:
            return
        captures = captures_of(paths, self.settings.options.get("bursts"), names)
        if names is None and (untimed := sum(not capture.time for capture in captures.values())):
            context.choices.append(
                f"{untimed:,} of {len(paths):,} files have no EXIF time, so each is a burst of its "
                "own. To define the bursts by a column of a table instead, give --burst-column."
            )
        judge_bursts(rows, captures, self._verdict)
        labels = dict.fromkeys([*self._saved.config.classes, *(row.label for _, row in rows)])
        labels.pop(EMPTY, None)
        for batch in held:

            def columns(batch: PredictionBatch[Prediction] = batch) -> Columns:
                return {**batch.columns(), **burst_columns(batch.results, [*labels])}

            yield PredictionBatch(batch.answers, batch.results, columns)

    def _verdict(self, answers: Sequence[Answer]) -> Prediction:
        """Pool the answers for the frames of one burst into a single prediction."""
        values = self._labels.combine(np.stack([answer.values for answer in answers]))
        return self._labels.results([Answer("", values)], boxed=False)[0]


SERVING = Serving(ModelConfig, ClassifierBackend)


def _as_paths(inputs: object) -> list[Path]:
    """Return `inputs` as paths if it is a path or a list of paths, and otherwise []."""
    items = inputs if isinstance(inputs, list | tuple) else [inputs]
    paths = [Path(item).expanduser() for item in items if isinstance(item, str | os.PathLike)]
    return paths if len(paths) == len(items) else []
