"""Linear discriminant analysis: a linear classifier that is fitted in closed form."""

import torch
import torch.nn.functional as F
from torch import Tensor

_SHRINKAGE = 10  # Times the mean variance, added to the covariance's diagonal.
_MOST_CALIBRATED = 1000  # Images.


def discriminant_layer(features: Tensor, labels: Tensor, classes: int) -> tuple[Tensor, Tensor]:
    """Fit Gaussian classes with one covariance, and return the weight [K, F] and the bias [K].

    The classes are taken to be equally likely. One without images gets a bias of minus infinity.
    """
    centre, counts = features.mean(0), labels.bincount(minlength=classes)
    centred = features - centre
    sums = torch.zeros(classes, features.shape[1]).index_add_(0, labels, centred)
    means = sums / counts.clamp(min=1)[:, None]
    residuals = centred - means[labels]
    covariance = residuals.T @ residuals / len(labels)
    covariance.diagonal().add_(_SHRINKAGE * covariance.diagonal().mean().clamp(min=1e-12))
    weight = torch.linalg.solve(covariance, means.T).T
    bias = -(weight * (means / 2 + centre)).sum(1)
    return weight, bias.masked_fill(counts == 0, -torch.inf)


def calibrated_probabilities(logits: Tensor, labels: Tensor) -> Tensor:
    """Apply softmax at the temperature that gives held-out `logits` the lowest Brier score.

    Unlike the log loss, that score is bounded, so a few wrong labels barely move it.
    """
    step = max(1, len(labels) // _MOST_CALIBRATED)
    sample, targets = logits[::step], F.one_hot(labels[::step], logits.shape[1]).float()
    scales: list[float] = torch.arange(-6, 6.1, 0.5).exp2().tolist()
    best = min(scales, key=lambda scale: float(F.mse_loss((sample * scale).softmax(1), targets)))
    return (logits * best).softmax(1)
