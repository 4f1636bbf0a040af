"""The losses by name. Each gives one value for each example, [N]."""

import math
from collections.abc import Callable

import torch.nn.functional as F
from torch import Tensor

from scotopic.options.train import CROSS_ENTROPY

Loss = Callable[[Tensor, Tensor], Tensor]  # Maps outputs and targets to one loss per example.


def cross_entropy(logits: Tensor, labels: Tensor, smoothing: float = 0.0) -> Tensor:
    """Return each example's cross-entropy [N], with the label `smoothing` given."""
    return F.cross_entropy(logits, labels, reduction="none", label_smoothing=smoothing)


def squared_error(outputs: Tensor, targets: Tensor) -> Tensor:
    """Return each example's mean squared error [N], averaged over all of its values."""
    return (outputs - targets).square().flatten(1).mean(1)


def root_mean_squared_error(outputs: Tensor, targets: Tensor) -> Tensor:
    """Return the root of each example's mean squared error, so that hard ones do not dominate."""
    errors = (outputs - targets).flatten(1)
    lengths: Tensor = errors.norm(dim=1)  # Unlike a square root, it has a finite gradient at 0.
    return lengths / math.sqrt(errors.shape[1])


def absolute_error(outputs: Tensor, targets: Tensor) -> Tensor:
    """Return each example's mean absolute error [N], averaged over all of its values."""
    return (outputs - targets).abs().flatten(1).mean(1)


LOSSES: dict[str, Loss] = {
    CROSS_ENTROPY: cross_entropy,
    "mse": squared_error,
    "rmse": root_mean_squared_error,
    "l1": absolute_error,
}
