"""Calibrate a classifier on held-out images, both unmodified and degraded.

This fits its temperatures, its confidence thresholds, and the limits beyond which an image counts
as too dark or as unlike the training images.
"""

import math
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from scipy.optimize import minimize
from torch import Tensor

from scotopic.evaluation.outputs import Outputs, concatenate_outputs
from scotopic.models.calibrator import Calibrator, lit_share
from scotopic.models.trust import NEVER, HeldOutAccuracy, Trust

_PRECISIONS = (0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.93, 0.95, 0.97, 0.98, 0.99, 1.0)
_DIRECTIONS, _MOST_ROWS = 128, 4000
# The share of held-out images that must lie within each limit, and so count as familiar.
_FAMILIAR_QUANTILE = 0.99
_MARGIN = 0.5  # The limits on brightness and structure are this share of the lowest usual value.
# However well validation went, a trusted label's predicted chance of being wrong may be at most
# this many times the allowed error rate, because real frames are harder than simulated ones. With
# few classes a confidence of 0.5 is near chance, so the factor is capped at twice their number.
_MOST_RISK_FACTOR = 10
_FEW_MISTAKES = 10
# With fewer unmodified images than this, they are pooled with the degraded ones to set a threshold.
_ENOUGH_ALONE = 100
# The standard deviations of Gaussian priors on the mean and the difference of the log scales. They
# matter when there are few validation images.
_SCALE_SPREAD, _SLOPE_SPREAD = 1.5, 0.5


def fit_calibrator(
    train: Outputs, given: Outputs, degraded: Outputs | None = None, unseen: Outputs | None = None
) -> Calibrator:
    """Fit and return a `Calibrator`: temperatures, confidence thresholds and novelty limits.

    Args:
        train: Outputs for training images, whose features give each class's mean.
        given: Outputs for held-out images as they are.
        degraded: Outputs for held-out images under the run's corruption.
        unseen: Outputs for images that are not in `train`. By default, the held-out ones.
    """
    parts = [given] if degraded is None else [given, degraded]
    val, everything = concatenate_outputs(*parts), concatenate_outputs(train, *parts)
    lights = float(val.light.quantile(0.05)), float(given.light.median())
    scales = _fit_scales(val, lights, len(given.labels))
    answers = [_confidences_and_hits(part, lights, scales) for part in parts]
    evidence, accuracies = list(answers), [float(right.double().mean()) for _, right in answers]
    if len(given.labels) < _ENOUGH_ALONE:
        evidence[0] = _confidences_and_hits(val, lights, scales)
    directions, classes = _directions(train), val.logits.shape[1]
    trust = Trust(
        lights,
        scales,
        _MARGIN * float(everything.light.quantile(1 - _FAMILIAR_QUANTILE)),
        _MARGIN * float(everything.structure.quantile(1 - _FAMILIAR_QUANTILE)),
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
    lit = _distance_limit(distances[unseen.light >= min(lights[1] / 2, float(unseen.light.max()))])
    calibrator.trust = replace(trust, farthest=(max(lit, _distance_limit(distances)), lit))
    return calibrator


def _directions(train: Outputs) -> Tensor:
    """Return a matrix V [F, D] such that I − VVᵀ whitens the within-class feature variation.

    Its columns are the D main directions in which the F features of `train` vary about their class
    means. The whitening holds up to a constant factor. The mean variance is added to each
    direction's own, so directions of low variance need no column.
    """
    subset = train.where(torch.arange(0, len(train.labels), 1 + len(train.labels) // _MOST_ROWS))
    _, singular_values, axes = torch.linalg.svd(
        subset.features - train.class_means()[subset.labels], False
    )
    variances = singular_values.square() + singular_values.square().sum() / axes.shape[1] + 1e-12
    count = min(_DIRECTIONS, len(singular_values))
    kept = (variances[count - 1] / variances[:count]).sqrt()
    return torch.mul(axes[:count].T, (1 - kept).clamp(min=0).sqrt()).contiguous()


def _distance_limit(distances: Tensor) -> float:
    """Return the largest feature distance that counts as familiar, from held-out `distances`.

    A small sample understates the tail, so it gets a wider margin.
    """
    return max(1e-3, float(distances.quantile(_FAMILIAR_QUANTILE)) * (1 + 10 / len(distances)))


def _scaled(outputs: Outputs, lights: tuple[float, float], logs: Tensor) -> Tensor:
    """Scale the logits by a factor that is interpolated by each image's brightness.

    `logs` holds the logarithms of the factors at the dark and the bright end of `lights`.
    """
    share = lit_share(outputs.light, lights).double()
    return outputs.logits.double() * torch.lerp(logs[0], logs[1], share).exp()[:, None]


def _fit_scales(val: Outputs, lights: tuple[float, float], images: int) -> tuple[float, float]:
    """Fit temperature scaling, and return the logits' scale factors for dark and for lit images.

    With almost no mistakes the scales would grow without bound, so the labels are then smoothed.
    `lights` holds the brightness of a dark and of a lit image, between which the factor is
    interpolated. `images` is the number of distinct held-out images in `val`.
    """
    mistakes = int((val.logits.argmax(1) != val.labels).sum())
    smoothing = 1 / (images + 2) if mistakes < _FEW_MISTAKES else 0

    def cost(values: np.ndarray) -> float:
        logs = torch.from_numpy(values)
        loss = F.cross_entropy(_scaled(val, lights, logs), val.labels, label_smoothing=smoothing)
        prior = (logs.mean() / _SCALE_SPREAD) ** 2 + (logs.diff()[0] / _SLOPE_SPREAD) ** 2
        return float(loss + prior / (2 * images))

    fitted = minimize(cost, np.zeros(2), method="L-BFGS-B", bounds=[(-5, 5)] * 2).x.round(3)
    return math.exp(fitted[0]), math.exp(fitted[1])


def _confidences_and_hits(
    outputs: Outputs, lights: tuple[float, float], scales: tuple[float, float]
) -> tuple[Tensor, Tensor]:
    """Return each image's calibrated confidence, and whether its prediction is correct."""
    logs = torch.tensor(scales, dtype=torch.float64).log()
    confidences, predicted = _scaled(outputs, lights, logs).softmax(1).max(1)
    return confidences, predicted == outputs.labels


def _threshold(precision: float, answers: list[tuple[Tensor, Tensor]], classes: int) -> float:
    """Return the confidence from which a label is trusted, so as to reach `precision`.

    The threshold must reach it in each entry of `answers`, which is a pair of tensors: the
    confidences, and whether each prediction is correct. It also has a lower limit, which depends on
    `precision` and on the number of `classes`.
    """
    measured = max(threshold_for(precision, *part) for part in answers)
    return max(measured, 1 - min(_MOST_RISK_FACTOR, 2 * classes) * (1 - precision))


def threshold_for(precision: float, confidences: Tensor, right: Tensor) -> float:
    """Return the lowest confidence threshold at which the accepted predictions reach `precision`.

    `right` [N] marks the correct predictions. Their share must exceed `precision` by one standard
    error. Equal confidences are accepted or rejected together. Returns `NEVER` if no threshold is
    enough.
    """
    levels, places = confidences.unique(return_inverse=True)
    passed, passed_right = (
        places.bincount(counted.double(), len(levels)).flip(0).cumsum(0).flip(0)
        for counted in (torch.ones_like(right), right)
    )
    error = (precision * (1 - precision) / passed).sqrt()
    enough = passed_right / passed - error >= precision
    return float(levels[enough].min()) if enough.any() else NEVER
