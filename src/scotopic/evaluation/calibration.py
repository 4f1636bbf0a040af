"""Fit a classifier's confidence and doubts to its validation images, as given and degraded."""

import math
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from scipy.optimize import minimize
from torch import Tensor

from scotopic.evaluation.outputs import Outputs, together
from scotopic.models.calibrator import Calibrator, lit_share
from scotopic.models.trust import NEVER, HeldOutAccuracy, Trust

_PRECISIONS = (0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.93, 0.95, 0.97, 0.98, 0.99, 1.0)
_DIRECTIONS, _MOST_ROWS = 128, 4000
_USUAL = 0.99  # The share of validation images that a limit lets pass.
_MARGIN = 0.5  # A limit on light or structure, as a share of the least that is usual.
# However well validation went, a trusted label's own chance of being wrong is at most so many
# times the share that may be. Real frames are harder than simulated ones. Among few classes a
# confidence of a half is near chance, so the factor is then twice their number.
_RISKIEST = 10
_FEW_MISTAKES = 10
_ENOUGH_ALONE = 100  # Fewer images as given set a threshold only together with the degraded ones.
_SCALE_SPREAD, _SLOPE_SPREAD = 1.5, 0.5  # Priors on logarithms, for few validation images.


def fit_calibrator(
    train: Outputs, given: Outputs, degraded: Outputs | None = None, unseen: Outputs | None = None
) -> Calibrator:
    """Fit the calibration, the thresholds and the limits of what counts as a familiar image.

    Args:
        train: Outputs for training images, whose features give each class its place.
        given: Outputs for held-out images as they are.
        degraded: Outputs for held-out images under the run's corruption.
        unseen: Outputs for images that are not in `train`. By default, the held-out ones.
    """
    parts = [given] if degraded is None else [given, degraded]
    val, everything = together(*parts), together(train, *parts)
    lights = float(val.light.quantile(0.05)), float(given.light.median())
    scales = _scales(val, lights, len(given.labels))
    answers = [_answers(part, lights, scales) for part in parts]
    evidence, accuracies = list(answers), [float(right.double().mean()) for _, right in answers]
    if len(given.labels) < _ENOUGH_ALONE:
        evidence[0] = _answers(val, lights, scales)
    directions, classes = _directions(train), val.logits.shape[1]
    trust = Trust(
        lights,
        scales,
        _MARGIN * float(everything.light.quantile(1 - _USUAL)),
        _MARGIN * float(everything.structure.quantile(1 - _USUAL)),
        (1, 1),
        (len(directions), directions.shape[1], classes),
        [(precision, _threshold(precision, evidence, classes)) for precision in _PRECISIONS],
        HeldOutAccuracy(accuracies[0], accuracies[1], len(given.labels)) if degraded else None,
    )
    calibrator = Calibrator(trust)
    calibrator.centre, calibrator.directions = train.features.mean(0), directions
    calibrator.classes = calibrator.direction_of(train.class_means()).T.contiguous()
    unseen = unseen or val
    distances = calibrator.distance_of(unseen.features)
    lit = _farthest(distances[unseen.light >= min(lights[1] / 2, float(unseen.light.max()))])
    calibrator.trust = replace(trust, farthest=(max(lit, _farthest(distances)), lit))
    return calibrator


def _directions(train: Outputs) -> Tensor:
    """V [F, D], such that I − VVᵀ whitens the variation within the classes, up to a factor.

    The mean variance is added to each, so the faint directions need no entry.
    """
    some = train.where(torch.arange(0, len(train.labels), 1 + len(train.labels) // _MOST_ROWS))
    _, spreads, axes = torch.linalg.svd(some.features - train.class_means()[some.labels], False)
    variances = spreads.square() + spreads.square().sum() / axes.shape[1] + 1e-12
    count = min(_DIRECTIONS, len(spreads))
    kept = (variances[count - 1] / variances[:count]).sqrt()
    return torch.mul(axes[:count].T, (1 - kept).clamp(min=0).sqrt()).contiguous()


def _farthest(distances: Tensor) -> float:
    """Few images understate the tail, and get more room."""
    return max(1e-3, float(distances.quantile(_USUAL)) * (1 + 10 / len(distances)))


def _scaled(outputs: Outputs, lights: tuple[float, float], logs: Tensor) -> Tensor:
    share = lit_share(outputs.light, lights).double()
    return outputs.logits.double() * torch.lerp(logs[0], logs[1], share).exp()[:, None]


def _scales(val: Outputs, lights: tuple[float, float], images: int) -> tuple[float, float]:
    """Temperature scaling. With hardly a mistake it would not stop, so labels are then softened."""
    mistakes = int((val.logits.argmax(1) != val.labels).sum())
    smoothing = 1 / (images + 2) if mistakes < _FEW_MISTAKES else 0

    def cost(values: np.ndarray) -> float:
        logs = torch.from_numpy(values)
        loss = F.cross_entropy(_scaled(val, lights, logs), val.labels, label_smoothing=smoothing)
        prior = (logs.mean() / _SCALE_SPREAD) ** 2 + (logs.diff()[0] / _SLOPE_SPREAD) ** 2
        return float(loss + prior / (2 * images))

    found = minimize(cost, np.zeros(2), method="L-BFGS-B", bounds=[(-5, 5)] * 2).x.round(3)
    return math.exp(found[0]), math.exp(found[1])


def _answers(
    outputs: Outputs, lights: tuple[float, float], scales: tuple[float, float]
) -> tuple[Tensor, Tensor]:
    logs = torch.tensor(scales, dtype=torch.float64).log()
    confidences, predicted = _scaled(outputs, lights, logs).softmax(1).max(1)
    return confidences, predicted == outputs.labels


def _threshold(precision: float, answers: list[tuple[Tensor, Tensor]], classes: int) -> float:
    """Return a threshold that holds in each part of the `answers`."""
    shown = max(threshold_for(precision, *part) for part in answers)
    return max(shown, 1 - min(_RISKIEST, 2 * classes) * (1 - precision))


def threshold_for(precision: float, confidences: Tensor, right: Tensor) -> float:
    """Return the least confidence from which the answers reach `precision`, or else `NEVER`.

    They must exceed it by one standard error. Equal confidences pass or fail together.
    """
    levels, places = confidences.unique(return_inverse=True)
    passed, passed_right = (
        places.bincount(counted.double(), len(levels)).flip(0).cumsum(0).flip(0)
        for counted in (torch.ones_like(right), right)
    )
    error = (precision * (1 - precision) / passed).sqrt()
    enough = passed_right / passed - error >= precision
    return float(levels[enough].min()) if enough.any() else NEVER
