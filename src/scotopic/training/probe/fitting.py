"""Choose a linear probe's features and regularisation by cross-validation, and fit it."""

import math
import warnings
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from scotopic.data.splits.holdout import ranks_in_class
from scotopic.status import phase
from scotopic.training.probe.logistic import logistic_regression, unscaled

ALWAYS_TRAINED = -1  # The fold number of rows that are never held out.

_FOLDS = 5
_DECAYS = (1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5)  # The strongest first.
# A stronger penalty holds up better on unfamiliar frames, so a weaker one is chosen only if it
# lowers the loss by this much.
_MIN_LOSS_IMPROVEMENT = 0.003
_TEMPERATURES = torch.logspace(-1.5, 0.5, 17)
_LEAST_PROBABILITY = 1e-3  # So that a few wrong labels cannot decide a comparison.
# Cross-validation costs in proportion to rows times classes. Beyond this it takes a sample of the
# images, and holds out only one fold.
_MOST_CELLS = 400_000
_FEWEST_PER_CLASS = 5


class Examples(NamedTuple):
    """The training rows of a linear probe. An image may have two: original and degraded."""

    features: Tensor  # [R, F]: the class token, followed by the mean of the patch tokens.
    labels: Tensor  # [R]
    # [R]. Rows with the same number belong in one fold: those of one image, or of one sequence.
    units: Tensor
    degraded: Tensor  # [R], a mask.

    def where(self, keep: Tensor) -> "Examples":
        """Return the rows that `keep` selects, as a mask or as indices."""
        return Examples(*(column[keep] for column in self))


class Settings(NamedTuple):
    """The hyperparameters of a linear probe. `decay` is the strength of the L2 penalty."""

    decay: float
    patches: bool = True  # Whether the mean of the patch tokens is used beside the class token.
    degraded: bool = True  # Whether the degraded rows are trained on.


@dataclass(frozen=True)
class CrossValidation:
    """A linear probe's settings, and their predictions for the H rows that were held out."""

    settings: Settings
    rows: Tensor  # [H], indices into the examples.
    folds: Tensor  # [H]
    logits: Tensor  # [H, K], each from the model that did not train on its fold.
    hits: Tensor  # [H], 1 for a right answer.
    degraded: Tensor  # [H]
    loss: float
    keeps_units: bool  # Whether related images were in one fold. If not, the scores are too high.
    is_complete: bool  # Whether every class was scored, in several folds.

    @property
    def accuracy(self) -> float:
        """Return the held-out accuracy, with original and degraded images counting equally."""
        return mean_over_views(self.hits, self.degraded)


def mean_over_views(values: Tensor, degraded: Tensor) -> float:
    """Return the mean of `values`, with the original and the degraded rows as two equal halves.

    `degraded` is a mask of the rows. If all rows are of one kind, this is their plain mean.
    """
    return float(np.mean([values[degraded == view].mean() for view in degraded.unique()]))


def assign_folds(labels: Tensor, units: Tensor) -> Tensor:
    """Assign each row a cross-validation fold, spreading the classes evenly over the folds.

    Rows with the same number in `units`, such as the frames of one sequence, stay in one fold. A
    class that lies in a single fold cannot be learnt while that is held out, so its rows get the
    fold `ALWAYS_TRAINED`. If that leaves under half of the rows to score, or all rows have the same
    number, `units` is ignored.
    """
    if len(units.unique()) > 1:
        folds = _stratified_folds(labels, units)
        classes_of_folds = torch.stack([labels, folds]).unique(dim=1)[0]
        in_several = classes_of_folds.bincount()[labels] > 1
        if in_several.float().mean() >= 0.5:
            return folds.where(in_several, ALWAYS_TRAINED)
    return _stratified_folds(labels, torch.arange(len(labels)))


def _stratified_folds(labels: Tensor, units: Tensor) -> Tensor:
    """Return each row's fold from stratified group k-fold splitting, with `units` as the groups."""
    from sklearn.model_selection import StratifiedGroupKFold  # It takes a second to import.

    count = max(2, min(_FOLDS, len(units.unique()), int(labels.bincount().max())))
    strata = labels if labels.bincount().max() >= count else torch.zeros_like(labels)
    folds = torch.zeros_like(labels)
    # scikit-learn warns about rare classes.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        splits = StratifiedGroupKFold(count).split(labels.numpy(), strata.numpy(), units.numpy())
        for fold, (_, held_out) in enumerate(splits):
            folds[held_out] = fold
    return folds


def cross_validate(examples: Examples, classes: int) -> CrossValidation:
    """Choose the probe's settings by cross-validation, and return the best trial.

    The settings are searched one at a time. The criterion is the held-out loss, in which original
    and degraded images count equally.
    """
    rows = _affordable_rows(examples, classes)
    search = _Search(examples.where(rows), rows, classes)
    with phase("Cross-validating the linear probe"):
        best = search.trial(Settings(_DECAYS[0]))
        for decay in _DECAYS[1:]:
            if (weaker := search.trial(Settings(decay))).loss > best.loss - _MIN_LOSS_IMPROVEMENT:
                break
            best = weaker
        changes = ["patches", "degraded"] if examples.degraded.any() else ["patches"]
        for name in changes:
            other = search.trial(best.settings._replace(**{name: False}))
            best = min(best, other, key=lambda trial: trial.loss)
    return best


def fit_probe(examples: Examples, classes: int, settings: Settings) -> tuple[Tensor, Tensor]:
    """Fit the probe to all examples, and return its weight [K, F] and bias [K]."""
    inputs, centre, scale = _standardised(examples.features, settings)
    weights = _row_weights(examples, settings)[None]
    with phase("Fitting the linear probe"):
        (solution,) = logistic_regression(inputs, examples.labels, classes, settings.decay, weights)
    return unscaled(solution, centre, scale)


def calibrated_loss(logits: Tensor, labels: Tensor, degraded: Tensor) -> float:
    """Return the cross-entropy of `logits` at the temperature that makes it lowest.

    The model's confidence is calibrated later, so the scale of the logits should not count.
    Original rows and `degraded` rows (a mask) have the same total weight, and each row's loss is
    capped.
    """
    totals = []
    for temperature in _TEMPERATURES:
        probabilities = (-F.cross_entropy(logits / temperature, labels, reduction="none")).exp()
        totals.append(mean_over_views(-(probabilities + _LEAST_PROBABILITY).log(), degraded))
    return min(totals)


class _Search:
    """The state of a search over probe settings: the folds, and the latest solutions."""

    def __init__(self, examples: Examples, rows: Tensor, classes: int) -> None:
        self._examples, self._rows, self._classes = examples, rows, classes
        self._folds = assign_folds(examples.labels, examples.units)
        scored = self._folds != ALWAYS_TRAINED
        folds, units = self._folds[scored], examples.units[scored]
        self._held_out = folds.unique()[: 1 if len(rows) * classes > _MOST_CELLS else None]
        self._keeps_units = torch.stack([units, folds]).unique(dim=1).shape[1] == len(
            units.unique()
        )
        self._is_complete = bool(scored.all()) and len(self._held_out) > 1
        self._solutions: Tensor | None = None

    def trial(self, settings: Settings) -> CrossValidation:
        """Fit a probe with `settings` for each held-out fold, and score it on that fold."""
        examples, outside = self._examples, self._folds != self._held_out[:, None]
        inputs, _, _ = _standardised(examples.features, settings)
        weights = outside * _row_weights(examples, settings) + 1e-12
        self._solutions = logistic_regression(
            inputs, examples.labels, self._classes, settings.decay, weights, self._solutions
        )
        members = [(~others).nonzero()[:, 0] for others in outside]
        logits = torch.cat(
            [
                F.linear(inputs[rows], solution[:, :-1], solution[:, -1])
                for rows, solution in zip(members, self._solutions, strict=True)
            ]
        )
        scored = torch.cat(members)
        labels, degraded = examples.labels[scored], examples.degraded[scored]
        return CrossValidation(
            settings,
            self._rows[scored],
            self._folds[scored],
            logits,
            (logits.argmax(1) == labels).float(),
            degraded,
            calibrated_loss(logits, labels, degraded),
            self._keeps_units,
            self._is_complete,
        )


def _standardised(features: Tensor, settings: Settings) -> tuple[Tensor, Tensor, Tensor]:
    """Centre `features`, and scale them to equal variances and a row norm of about 1.

    Returns the result, the centre and the scale. If `settings` exclude the patch tokens, their half
    of the features gets an infinite scale, and so becomes zero.
    """
    used = features.shape[1] if settings.patches else features.shape[1] // 2
    deviations, centre = torch.std_mean(features, 0, correction=0)
    scale = (deviations + 1e-3 * deviations.mean() + 1e-6) * math.sqrt(used)
    scale[used:] = math.inf
    return (features - centre).div_(scale), centre, scale


def _row_weights(examples: Examples, settings: Settings) -> Tensor:
    """Return each row's weight: 0 for degraded rows if `settings` exclude them, and otherwise 1."""
    return (~examples.degraded | settings.degraded).float()


def _affordable_rows(examples: Examples, classes: int) -> Tensor:
    """Return the indices of the rows to cross-validate on.

    These are all rows, unless that would be too slow. Then each class gives a limited sample of
    original rows and of degraded rows.
    """
    count = len(examples.labels)
    enough = max(_FEWEST_PER_CLASS, _MOST_CELLS // classes**2 // 2)
    if count * classes <= _MOST_CELLS:
        return torch.arange(count)
    ranks, _ = ranks_in_class(2 * examples.labels + examples.degraded, 0, "cross-validation")
    return (ranks < enough).nonzero()[:, 0]
