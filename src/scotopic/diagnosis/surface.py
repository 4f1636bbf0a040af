"""The loss on a plane through θ, along filter-normalised directions (Li et al., 2018)."""

import math

import torch
from torch import Tensor

from scotopic.diagnosis.case import Case
from scotopic.diagnosis.estimates import mean_estimate
from scotopic.diagnosis.landscape import Inapplicable, Landscape
from scotopic.diagnosis.results import Surface

STEPS = (-0.3, -0.2, -0.1, 0.0, 0.1, 0.2, 0.3)


def surface(case: Case) -> Surface:
    """Evaluate the loss on a grid along two random directions.

    `losses[row][column]` is at θ + steps[column]·first + steps[row]·second.

    The entry `rim` is the mean rise in the loss from the centre of the grid to its edge.
    """
    landscape, sample, generator = case.landscape, case.sample.few(), case.generator("surface")
    first, second = direction(landscape, generator), direction(landscape, generator)
    if not first.any():
        raise Inapplicable("The model has no weight matrices or filters to scale directions by.")
    points = (landscape.theta + x * first + y * second for y in STEPS for x in STEPS)
    losses = torch.stack([landscape.losses(sample, point) for point in points])
    grid = losses.unflatten(0, (len(STEPS), len(STEPS)))
    edge = torch.cat([grid[0], grid[-1], grid[1:-1, 0], grid[1:-1, -1]]).mean(0)
    means = [
        [loss if math.isfinite(loss) else None for loss in row] for row in grid.mean(2).tolist()
    ]
    rim = mean_estimate(edge - losses[len(losses) // 2]) if edge.isfinite().all() else None
    return {"steps": list(STEPS), "losses": means, "rim": rim, "count": len(sample)}


def direction(landscape: Landscape, generator: torch.Generator) -> Tensor:
    """Draw a random, filter-normalised direction in weight space.

    Each filter has the same norm as the model's own. Biases and normalisation layers are zero.
    """
    vector = landscape.placed(torch.randn(len(landscape.theta), generator=generator))
    weights = landscape.layers(landscape.theta)
    for name, layer in landscape.layers(vector).items():
        if layer.ndim < 2:
            layer.zero_()
        else:
            filters = layer.flatten(1)
            filters *= (weights[name].flatten(1).norm(dim=1) / filters.norm(dim=1))[:, None]
    return vector
