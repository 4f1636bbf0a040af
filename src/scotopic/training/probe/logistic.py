"""Classifiers on fixed features: logistic regression, and nearest neighbours."""

import torch
import torch.nn.functional as F
from torch import Tensor

_AT_ONCE = 1024
_MOST_LOGITS = 2**24  # Held at a time.
# The constant input that carries the bias. L-BFGS converges fastest if it is about as large as
# the leading principal components of inputs whose mean norm is 1.
_BIAS_INPUT = 0.25
_TOLERANCE = 0.02  # Of the gradient, as a share of the penalty's gradient at weights of 1.


@torch.no_grad()
def logistic_regression(
    inputs: Tensor,
    labels: Tensor,
    classes: int,
    decay: float,
    weights: Tensor,
    start: Tensor | None = None,
) -> Tensor:
    """Fit several multinomial logistic regressions to the same inputs at once, with L-BFGS.

    Each minimises its weighted mean cross-entropy, plus `decay`/2 times its squared coefficients.

    Args:
        inputs: [N, F], centred, with a mean norm of about 1.
        labels: [N].
        classes: The number of classes, K.
        decay: The strength of the L2 penalty. It does not apply to the biases.
        weights: [M, N], the weight of each example in each of the M models.
        start: An earlier result to start from.

    Returns:
        [M, K, F + 1]: the coefficients of each model and class, followed by the bias.
    """
    models, count = weights.shape
    scale = torch.tensor([*[1.0] * inputs.shape[1], _BIAS_INPUT])
    solution = torch.zeros(models, classes, len(scale)) if start is None else start / scale
    shares = (weights / weights.sum(1, keepdim=True)).T[:, :, None]
    rows_at_once = max(1, _MOST_LOGITS // (models * classes))

    def loss_and_gradient() -> float:
        coefficients = solution[..., :-1].flatten(0, 1)
        biases = solution[..., -1].flatten() * _BIAS_INPUT
        loss = decay / 2 * coefficients.double().square().sum()
        gradient, bias_gradient = decay * coefficients, torch.zeros_like(biases)
        for first in range(0, count, rows_at_once):
            rows = slice(first, first + rows_at_once)
            logits = F.linear(inputs[rows], coefficients, biases).view(-1, models, classes)
            log_p, truth = logits.log_softmax(2), labels[rows, None, None].expand(-1, models, 1)
            loss -= (log_p.gather(2, truth) * shares[rows]).double().sum()
            errors = log_p.exp_().scatter_add_(2, truth, -torch.ones(truth.shape)) * shares[rows]
            gradient.addmm_(errors.flatten(1).T, inputs[rows])
            bias_gradient += errors.flatten(1).sum(0) * _BIAS_INPUT
        solution.grad = torch.column_stack([gradient, bias_gradient]).view_as(solution)
        return float(loss)

    torch.optim.LBFGS(
        [solution],
        max_iter=200,
        tolerance_grad=_TOLERANCE * decay,
        history_size=10,
        line_search_fn="strong_wolfe",
    ).step(loss_and_gradient)
    return solution * scale


def fitted_layer(
    features: Tensor, labels: Tensor, classes: int, decay: float
) -> tuple[Tensor, Tensor]:
    """Fit one logistic regression to raw features, and return its weight [K, F] and bias [K]."""
    centre = features.mean(0)
    scale = (features - centre).norm(dim=1).mean().clamp(min=1e-12)
    inputs, weights = (features - centre) / scale, torch.ones(1, len(labels))
    (solution,) = logistic_regression(inputs, labels, classes, decay, weights)
    return unscaled(solution, centre, scale)


def unscaled(solution: Tensor, centre: Tensor, scale: Tensor) -> tuple[Tensor, Tensor]:
    """Turn a solution for (features − centre) / scale into a weight and a bias for the features."""
    weight = solution[:, :-1] / scale
    return weight, solution[:, -1] - weight @ centre


def neighbours_votes(asked: Tensor | None, known: Tensor, targets: Tensor, most: int) -> Tensor:
    """The mean of the `targets` [N, K] of each one's nearest `known` features [N, F].

    Without `asked`, the known ones are asked, and none votes for itself.
    """
    centre = known.mean(0)
    points, votes = F.normalize(known - centre), []
    queries = points if asked is None else F.normalize(asked - centre)
    count = max(1, min(most, len(points) // targets.shape[1] - 1))
    for ids in torch.arange(len(queries)).split(_AT_ONCE):
        likeness = queries[ids] @ points.T
        if asked is None:
            likeness[torch.arange(len(ids)), ids] = -2
        votes.append(targets[likeness.topk(count).indices].mean(1))
    return torch.cat(votes)
