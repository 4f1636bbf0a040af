"""Classifiers on fixed features: logistic regression, and nearest neighbours."""

import torch
import torch.nn.functional as F
from torch import Tensor

_QUERIES_PER_CHUNK = 1024
_MOST_LOGITS = 2**24  # The most logits that are held in memory at a time.
# The constant input that carries the bias. L-BFGS converges fastest if it is about as large as
# the leading principal components of inputs whose mean norm is 1.
_BIAS_INPUT = 0.25
# The gradient at which L-BFGS stops, as a fraction of the penalty's gradient at weights of 1.
_TOLERANCE = 0.02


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
    """Fit one logistic regression to raw features, and return its weight [K, F] and bias [K].

    `classes` is the number of classes K, and `decay` is the strength of the L2 penalty.
    """
    centre = features.mean(0)
    scale = (features - centre).norm(dim=1).mean().clamp(min=1e-12)
    inputs, weights = (features - centre) / scale, torch.ones(1, len(labels))
    (solution,) = logistic_regression(inputs, labels, classes, decay, weights)
    return unscaled(solution, centre, scale)


def unscaled(solution: Tensor, centre: Tensor, scale: Tensor) -> tuple[Tensor, Tensor]:
    """Turn a solution for (features − centre) / scale into a weight and a bias for the features."""
    weight = solution[:, :-1] / scale
    return weight, solution[:, -1] - weight @ centre


def neighbours_votes(
    query_features: Tensor | None, features: Tensor, targets: Tensor, max_neighbours: int
) -> Tensor:
    """Return the mean of `targets` [N, K] over each query's nearest neighbours in `features`.

    Neighbours are ranked by the cosine similarity of centred features. If `query_features` is None,
    the rows of `features` [N, F] are the queries, and none counts as its own neighbour. Fewer than
    `max_neighbours` are used if the classes have too few examples on average.
    """
    centre = features.mean(0)
    points, votes = F.normalize(features - centre), []
    queries = points if query_features is None else F.normalize(query_features - centre)
    count = max(1, min(max_neighbours, len(points) // targets.shape[1] - 1))
    for ids in torch.arange(len(queries)).split(_QUERIES_PER_CHUNK):
        similarity = queries[ids] @ points.T
        if query_features is None:
            similarity[torch.arange(len(ids)), ids] = -2
        votes.append(targets[similarity.topk(count).indices].mean(1))
    return torch.cat(votes)
