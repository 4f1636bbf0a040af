"""A classifier's predictions: a label, its confidence, and whether to trust it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import cast

import numpy as np

from scotopic.data.pixels.arrays import Pixels
from scotopic.errors import InputError, abbreviated_list, counted
from scotopic.inference.backend import PredictSettings
from scotopic.inference.formats import Answer, ResultFormat, box_columns
from scotopic.inference.results import BoxPrediction, Prediction
from scotopic.inference.runners import Runner
from scotopic.models.config import ModelConfig
from scotopic.models.trust import REASONS, USUAL_PRECISION
from scotopic.runs.models import SavedModel
from scotopic.runs.predictions import Columns, decimals, digits

# Positions in an image's vector of values. It holds each class's probability, then how dark and how
# unfamiliar the image is (the two doubts), and last its OOD score or NaN.
_PROBABILITIES, _DOUBTS, _OOD = slice(-3), slice(-3, -1), -1
TRUSTED = {True: "yes", False: "no", None: ""}
_MOST_LABELS_SHOWN = 12  # Generous, because a rare label such as "person" may matter most.


class LabelFormat(ResultFormat[Prediction]):
    """The conversion of a classifier's outputs to `Prediction`s and to CSV columns."""

    def __init__(self, saved: SavedModel[ModelConfig], settings: PredictSettings) -> None:
        """Store the settings, and raise `InputError` if this model cannot provide one of them."""
        self._config, self._switches = saved.config, settings.switches
        self._precision = settings.options.get("min_precision", USUAL_PRECISION)
        self._top = settings.options.get("top", 1)
        if "ood_score" in settings.switches and settings.graph:
            raise InputError(
                "The OOD score needs gradients, which ONNX lacks. Give the run folder."
            )
        if "min_precision" in settings.options and not saved.config.trust:
            raise InputError(
                f"{saved.path} was not calibrated, so it cannot tell which labels to trust. "
                "Drop --min-precision, or train again with --calibrate."
            )

    def check(self, out: Path | None) -> None:
        """Raise `InputError` if probabilities or OOD scores are wanted but `out` names no table."""
        if "probabilities" in self._switches and out is None:
            raise InputError(
                "The probabilities are written as columns of a table. "
                "Pass out= the path of a .csv file."
            )
        if "ood_score" in self._switches and out is None:
            raise InputError(
                "The OOD score is written as a column of a table. "
                "Pass out= the path of a .csv file."
            )

    def assess(self, model: Runner, views: Sequence[Pixels]) -> Pixels:
        """Run `model` on a batch, and return the values [N, classes + 3] for its images.

        They are the class probabilities, the two "doubts" (how dark and how unfamiliar the image
        is, with 1 as the limit), and the out-of-distribution (OOD) score, which is NaN unless it
        was requested. `views` holds one or more crops of the batch.
        """
        logits, doubts = model(views)
        probabilities = np.exp(logits.astype(np.float64) - logits.max(1, keepdims=True))
        values = np.full((len(probabilities), probabilities.shape[1] + 3), np.nan)
        values[:, _PROBABILITIES] = probabilities / probabilities.sum(1, keepdims=True)
        values[:, _DOUBTS] = 0 if doubts is None else doubts
        if "ood_score" in self._switches:
            values[:, _OOD] = model.ood_scores(views[0])
        return values

    def no_values(self) -> Pixels:
        """Return a vector of NaN, as the values of an image that the model was not run on."""
        return np.full(len(self._config.classes) + 3, np.nan)

    def combine(self, frames: Pixels) -> Pixels:
        """Pool the values of several `frames` of a clip or burst into one vector of values.

        The class probabilities are averaged. Frames that are too dark or unfamiliar are skipped,
        unless all are. The pooled OOD score is NaN.
        """
        clear = (frames[:, _DOUBTS] <= 1).all(1)
        frames = frames[clear] if clear.any() else frames
        values: Pixels = frames.mean(0)
        # If frames are untrusted for different reasons, averaging could bring both doubts under the
        # limit. So the larger mean doubt takes its highest value, and the other is dropped.
        is_main = values[_DOUBTS] == values[_DOUBTS].max()
        values[_DOUBTS], values[_OOD] = frames[:, _DOUBTS].max(0) * is_main, np.nan
        return values

    def results(self, answers: Sequence[Answer], *, boxed: bool) -> list[Prediction]:
        """Convert each answer to a `Prediction`, with its top labels and whether it is trusted.

        An answer that the detector decided keeps the detector's label and confidence. With `boxed`,
        each prediction also carries its box.
        """
        classes, trust = self._config.classes, self._config.trust
        values = np.array([answer.values for answer in answers])
        top_classes = (-values[:, _PROBABILITIES]).argsort(kind="stable")[:, : self._top]
        probabilities = values[np.arange(len(values))[:, None], top_classes]
        reasons = [-1] * len(answers)
        if trust:
            reasons = trust.reasons(
                probabilities[:, 0], values[:, _DOUBTS], self._precision
            ).tolist()
        best = top_classes.tolist(), probabilities.tolist()
        rows = []
        for answer, reason, labels, confidences in zip(answers, reasons, *best, strict=True):
            top = [
                (classes[n], probability)
                for n, probability in zip(labels, confidences, strict=True)
            ]
            if answer.decided and answer.detection:
                top, reason = [answer.detection[1:]], -1
            row = Prediction(answer.name, *top[0])
            if boxed:  # A `BoxPrediction` has the attributes of a `Prediction` too.
                row = cast(Prediction, BoxPrediction(*row, answer.box))
            row.trusted = reason < 0 if trust and not answer.decided else None
            row.reason, row.top = "" if reason < 0 else REASONS[reason], top
            row.from_detector = answer.decided
            rows.append(row)
        return rows

    def columns(
        self, answers: Sequence[Answer], results: Sequence[Prediction], *, boxed: bool
    ) -> Columns:
        """Return the CSV columns for `answers` and their `results`, as text by column name.

        The path, label and confidence are always included. The other columns depend on the options,
        the inputs, and whether the model was calibrated. `boxed` adds the corners of the boxes.
        """
        values, config = np.array([answer.values for answer in answers]), self._config
        columns = {"path": [row.path for row in results]}
        for rank in range(min(self._top, len(config.classes))):
            suffix = f"_{rank + 1}" if rank else ""
            tops = [row.top[rank] if row.top[rank:] else ("", np.nan) for row in results]
            columns[f"label{suffix}"] = [label for label, _ in tops]
            columns[f"confidence{suffix}"] = _blank_nan(
                decimals(probability for _, probability in tops)
            )
        if "probabilities" in self._switches:
            probabilities = dict(
                zip(config.classes, values[:, _PROBABILITIES].T.tolist(), strict=True)
            )
            order = config.given_classes or config.classes
            columns |= {f"p_{name}": _blank_nan(digits(probabilities[name])) for name in order}
        if boxed:
            columns |= box_columns(answers)
        if detections := [answer.detection for answer in answers if answer.detection]:
            columns["detected_as"] = [detection.category for detection in detections]
            columns["detector_confidence"] = decimals(
                detection.confidence for detection in detections
            )
        if "ood_score" in self._switches:
            columns["ood_score"] = _blank_nan(decimals(values[:, _OOD].tolist()))
        if config.trust:
            columns["trusted"] = [TRUSTED[row.trusted] for row in results]
            columns["reason"] = [row.reason for row in results]
        return columns

    def print_results(self, results: Iterable[Prediction], out: Path) -> None:
        """Consume `results`, and print a summary that ends with the path `out` of their table.

        It counts the images or boxes with each label and those that are trusted, and gives the
        labels of any clips and bursts.
        """
        labels, reasons, clips, last = _LabelCounts(), Counter[str | None](), [], ""
        bursts = dict[int, str]()
        for row in results:
            if last.startswith(f"{row.path}#t="):
                remark = f" ({row.reason})" if row.reason else ""
                clips.append(f"{row.path} is {row.label}{remark}")
            else:
                labels.add(row)
                reasons[None if row.trusted is None else row.reason] += 1
            if row.burst:
                bursts[row.burst.number] = row.burst.label
            last = row.path
        print(*labels.sentences(), sep="\n")
        reasons.pop(None, 0)
        if reasons:
            trusted = reasons.pop("", 0)
            others = ", ".join(f"{count:,} {reason}" for reason, count in reasons.most_common())
            print(f"Trusted: {trusted:,}." + (f" Not trusted: {others}." if others else ""))
        if clips:
            print(f"Clips: {abbreviated_list(clips)}.")
        if bursts:
            print(f"Bursts: {_commonest(Counter(bursts.values()))}.")
        print(f"Predictions: {out}")


class _LabelCounts:
    """Running counts of the labels, which keep the model's apart from a detector's."""

    def __init__(self) -> None:
        self._by_model, self._by_detector = Counter[str](), Counter[str]()
        self._frames_with_boxes = set[str]()
        self._boxes = self._images = self._empty_frames = 0

    def add(self, row: Prediction) -> None:
        """Count one box, whole image, or frame in which the detector found nothing."""
        if row.from_detector and not row.box:
            self._empty_frames += 1
            return
        (self._by_detector if row.from_detector else self._by_model)[row.label] += 1
        if row.box:
            self._boxes += 1
            self._frames_with_boxes.add(row.path)
        else:
            self._images += 1

    def sentences(self) -> Iterator[str]:
        """Yield a sentence on what the model labelled, and one for each kind that it skipped."""
        kept, subject = self._by_detector.total(), counted(self._images, "image")
        if self._boxes:
            share = f"{self._boxes - kept:,} of " if kept else ""
            frames = counted(len(self._frames_with_boxes), "frame")
            boxes = f"{share}{counted(self._boxes, 'box', 'boxes')} in {frames}"
            subject = f"{boxes}, and {subject} without a box" if self._images else boxes
        if self._by_model:
            yield f"Labelled {subject}: {_commonest(self._by_model)}."
        elif not self._empty_frames or kept:
            yield f"Labelled {subject}."
        if kept:
            yield (
                f"{counted(kept, 'box', 'boxes')} kept the detector's category: "
                f"{_commonest(self._by_detector)}. --detector-classes chooses the categories that "
                "the model labels."
            )
        if self._empty_frames:
            yield f"{counted(self._empty_frames, 'frame')} had no box, and got the label empty."


def _commonest(labels: Counter[str]) -> str:
    """List the commonest `labels`, each with its count."""
    cells = (f"{label} ({count:,})" for label, count in labels.most_common())
    return abbreviated_list(cells, _MOST_LABELS_SHOWN)


def _blank_nan(cells: Sequence[str]) -> list[str]:
    """Return the table `cells` with each "nan" replaced by an empty string."""
    return ["" if cell == "nan" else cell for cell in cells]
