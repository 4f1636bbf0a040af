"""Classifiers on fixed features: logistic regression, and nearest neighbours."""

import torch
import torch.nn.functional as F
from torch import Tensor

_AT_ONCE = 1024


@torch.enable_grad()
def fitted_layer(
    features: Tensor,
    targets: Tensor,
    decay: float,
    *,
    offsets: Tensor | None = None,
    weights: Tensor | None = None,
    biased: bool = True,
    steps: int = 60,
) -> tuple[Tensor, Tensor]:
    """The weight [K, F] and bias [K] to add to the logits `offsets`, for the shares `targets`.

    The penalty is `decay`/2 times the squared weights, of features scaled to a mean norm of 1.
    """
    centre = features.mean(0) * biased
    scale = (features - centre).norm(dim=1).mean().clamp(min=1e-12)
    inputs = (features - centre) / scale
    shares = torch.ones(len(inputs)) if weights is None else weights
    weight = torch.zeros(targets.shape[1], inputs.shape[1], requires_grad=True)
    bias = torch.zeros(targets.shape[1], requires_grad=True)
    optimizer = torch.optim.LBFGS(
        [weight, bias][: 1 + biased], max_iter=steps, line_search_fn="strong_wolfe"
    )

    def cost() -> Tensor:
        optimizer.zero_grad()
        logits = F.linear(inputs, weight, bias) + (0 if offsets is None else offsets)
        losses = F.cross_entropy(logits, targets, reduction="none")
        total = losses @ shares / shares.sum() + decay / 2 * weight.square().sum()
        total.backward()
        return total

    optimizer.step(cost)
    layer = weight.detach() / scale
    return layer, bias.detach() - layer @ centre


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
