"""The rows of `predict`: as Python gets them, and as the columns of a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from scotopic.data.annotations.rows import CORNERS, Corners
from scotopic.runs.predictions import Columns, decimals, digits
from scotopic.tasks.classify.blueprint import Blueprint
from scotopic.tasks.classify.doubter import REASONS


class Answer(NamedTuple):
    """What the model said of one image, or of a whole clip."""

    name: str
    shares: Tensor  # float64 [classes]
    doubts: Tensor | None
    clip: str | None = None  # The file, if this is one of its frames.
    box: Corners | None = None
    ood_score: float | None = None


class _Judged:
    """These are attributes and not items, so that a row unpacks into three, or four with a box."""

    trusted: bool | None  # None if the model was not calibrated.
    reason: str  # Empty, unless it is not trusted.
    top: list[tuple[str, float]]


class _Row(NamedTuple):
    path: str
    label: str
    confidence: float


class _BoxRow(NamedTuple):
    path: str
    label: str
    confidence: float
    box: Corners | None  # In pixels of the upright image.


class Prediction(_Row, _Judged):
    pass


class BoxPrediction(_BoxRow, _Judged):
    pass


def verdict(frames: Sequence[Answer]) -> Answer:
    """The mean over a clip's frames, without those that are too dark or strange, unless all are."""
    clear = [one for one in frames if one.doubts is None or (one.doubts <= 1).all()] or frames
    doubts = [one.doubts for one in clear if one.doubts is not None]
    shares = torch.stack([one.shares for one in clear]).mean(0)
    worst = None
    if doubts:  # Frames that fail for different reasons must not average to none.
        each = torch.stack(doubts)
        worst = each.amax(0) * (each.mean(0) == each.mean(0).max())
    return Answer(str(frames[0].clip), shares, worst, box=frames[0].box)


@dataclass(frozen=True)
class RowFormat:
    blueprint: Blueprint
    precision: float
    top: int
    boxed: bool
    probabilities: bool
    ood_score: bool

    def rows(self, answers: Sequence[Answer]) -> list[Prediction | BoxPrediction]:
        classes, trust = self.blueprint.classes, self.blueprint.trust
        shares = torch.stack([one.shares for one in answers])
        values, places = (one[:, : self.top] for one in shares.sort(stable=True, descending=True))
        reasons = [-1] * len(answers)
        if trust:
            doubts = torch.stack([one.doubts for one in answers if one.doubts is not None])
            reasons = trust.reasons(values[:, 0], doubts, self.precision).tolist()
        rows: list[Prediction | BoxPrediction] = []
        for one, reason, *best in zip(
            answers, reasons, places.tolist(), values.tolist(), strict=True
        ):
            top = [(classes[place], value) for place, value in zip(*best, strict=True)]
            row = (
                BoxPrediction(one.name, *top[0], one.box)
                if self.boxed
                else Prediction(one.name, *top[0])
            )
            row.trusted = reason < 0 if trust else None
            row.reason, row.top = "" if reason < 0 else REASONS[reason], top
            rows.append(row)
        return rows

    def columns(
        self, answers: Sequence[Answer], rows: Sequence[Prediction | BoxPrediction]
    ) -> Columns:
        columns = {"path": [row.path for row in rows]}
        for place in range(len(rows[0].top)):
            end = f"_{place + 1}" * bool(place)
            columns[f"label{end}"] = [row.top[place][0] for row in rows]
            columns[f"confidence{end}"] = decimals(row.top[place][1] for row in rows)
        if self.probabilities:
            shares = torch.stack([one.shares for one in answers]).T.tolist()
            each = dict(zip(self.blueprint.classes, shares, strict=True))
            order = self.blueprint.given_classes or self.blueprint.classes
            columns |= {f"p_{name}": digits(each[name]) for name in order}
        for side, name in enumerate(CORNERS if self.boxed else ()):
            columns[name] = [
                f"{round(one.box[side], 2):.10g}" if one.box else "" for one in answers
            ]
        if self.ood_score:
            scores = (one.ood_score for one in answers)
            columns["ood_score"] = ["" if one is None else f"{one:.6f}" for one in scores]
        if self.blueprint.trust:
            columns["trusted"] = ["yes" if row.trusted else "no" for row in rows]
            columns["reason"] = [row.reason for row in rows]
        return columns
