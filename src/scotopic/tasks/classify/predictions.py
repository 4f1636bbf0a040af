"""A classifier's predictions: a label, its confidence, and whether to trust it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import cast

import numpy as np

from scotopic.data.pixels.arrays import Pixels
from scotopic.errors import InputError, some
from scotopic.inference.backend import PredictSettings
from scotopic.inference.formats import Answer, ResultFormat, box_columns
from scotopic.inference.results import BoxPrediction, Prediction
from scotopic.inference.runners import Runner
from scotopic.models.config import ModelConfig
from scotopic.models.trust import REASONS, USUAL_PRECISION
from scotopic.runs.models import SavedModel
from scotopic.runs.predictions import Columns, decimals, digits

# An image's values are each class's probability, its two doubts, and its OOD score or NaN.
_SHARES, _DOUBTS, _OOD = slice(-3), slice(-3, -1), -1
TRUSTED = {True: "yes", False: "no", None: ""}


class LabelFormat(ResultFormat[Prediction]):
    def __init__(self, saved: SavedModel[ModelConfig], settings: PredictSettings) -> None:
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
        if "probabilities" in self._switches and out is None:
            raise InputError("The probabilities are columns of the table. Give out a .csv file.")
        if "ood_score" in self._switches and out is None:
            raise InputError("The OOD score is a column of the table. Give out a .csv file.")

    def assess(self, model: Runner, views: Sequence[Pixels]) -> Pixels:
        logits, doubts = model(views)
        shares = np.exp(logits.astype(np.float64) - logits.max(1, keepdims=True))
        values = np.full((len(shares), shares.shape[1] + 3), np.nan)
        values[:, _SHARES] = shares / shares.sum(1, keepdims=True)
        values[:, _DOUBTS] = 0 if doubts is None else doubts
        if "ood_score" in self._switches:
            values[:, _OOD] = model.ood_scores(views[0])
        return values

    def no_values(self) -> Pixels:
        """Return the values of an image that the model was not asked about."""
        return np.full(len(self._config.classes) + 3, np.nan)

    def combine(self, frames: Pixels) -> Pixels:
        """Average a clip's frames, without those that are too dark or strange, unless all are."""
        clear = (frames[:, _DOUBTS] <= 1).all(1)
        frames = frames[clear] if clear.any() else frames
        values: Pixels = frames.mean(0)
        # Frames that fail for different reasons must not average to none.
        is_main = values[_DOUBTS] == values[_DOUBTS].max()
        values[_DOUBTS], values[_OOD] = frames[:, _DOUBTS].max(0) * is_main, np.nan
        return values

    def results(self, answers: Sequence[Answer], *, boxed: bool) -> list[Prediction]:
        classes, trust = self._config.classes, self._config.trust
        values = np.array([answer.values for answer in answers])
        places = (-values[:, _SHARES]).argsort(kind="stable")[:, : self._top]
        shares = values[np.arange(len(values))[:, None], places]
        reasons = [-1] * len(answers)
        if trust:
            reasons = trust.reasons(shares[:, 0], values[:, _DOUBTS], self._precision).tolist()
        best = places.tolist(), shares.tolist()
        rows = []
        for answer, reason, labels, confidences in zip(answers, reasons, *best, strict=True):
            top = [(classes[n], share) for n, share in zip(labels, confidences, strict=True)]
            if answer.decided and answer.detection:
                top, reason = [answer.detection[1:]], -1
            row = Prediction(answer.name, *top[0])
            if boxed:  # It has the same attributes.
                row = cast(Prediction, BoxPrediction(*row, answer.box))
            row.trusted = reason < 0 if trust and not answer.decided else None
            row.reason, row.top = "" if reason < 0 else REASONS[reason], top
            rows.append(row)
        return rows

    def columns(
        self, answers: Sequence[Answer], results: Sequence[Prediction], *, boxed: bool
    ) -> Columns:
        values, config = np.array([answer.values for answer in answers]), self._config
        columns = {"path": [row.path for row in results]}
        for place in range(min(self._top, len(config.classes))):
            suffix = f"_{place + 1}" if place else ""
            tops = [row.top[place] if row.top[place:] else ("", np.nan) for row in results]
            columns[f"label{suffix}"] = [label for label, _ in tops]
            columns[f"confidence{suffix}"] = _blank_nan(decimals(share for _, share in tops))
        if "probabilities" in self._switches:
            shares = dict(zip(config.classes, values[:, _SHARES].T.tolist(), strict=True))
            order = config.given_classes or config.classes
            columns |= {f"p_{name}": _blank_nan(digits(shares[name])) for name in order}
        if boxed:
            columns |= box_columns(answers)
        if detections := [answer.detection for answer in answers if answer.detection]:
            columns["detected_as"] = [detection.category for detection in detections]
            columns["detector_confidence"] = decimals(each.confidence for each in detections)
        if "ood_score" in self._switches:
            columns["ood_score"] = _blank_nan(decimals(values[:, _OOD].tolist()))
        if config.trust:
            columns["trusted"] = [TRUSTED[row.trusted] for row in results]
            columns["reason"] = [row.reason for row in results]
        return columns

    def print_results(self, results: Iterable[Prediction], out: Path) -> None:
        labels, reasons, clips, last = Counter[str](), Counter[str | None](), [], ""
        bursts = dict[int, str]()
        for row in results:
            if last.startswith(f"{row.path}#t="):
                clips.append(f"{row.path} is {row.label}" + f" ({row.reason})" * bool(row.reason))
            else:
                labels[row.label] += 1
                reasons[None if row.trusted is None else row.reason] += 1
            if row.burst:
                bursts[row.burst.number] = row.burst.label
            last = row.path
        commonest = some(f"{label} ({count:,})" for label, count in labels.most_common())
        print(f"Labelled {labels.total():,} image{'s' * (labels.total() != 1)}: {commonest}.")
        reasons.pop(None, 0)
        if reasons:
            trusted = reasons.pop("", 0)
            others = ", ".join(f"{count:,} {reason}" for reason, count in reasons.most_common())
            print(f"Trusted: {trusted:,}." + f" Not trusted: {others}." * bool(others))
        if clips:
            print(f"Clips: {some(clips)}.")
        if bursts:
            verdicts = Counter(bursts.values()).most_common()
            print(f"Bursts: {some(f'{label} ({count:,})' for label, count in verdicts)}.")
        print(f"Predictions: {out}")


def _blank_nan(cells: Sequence[str]) -> list[str]:
    return ["" if cell == "nan" else cell for cell in cells]
