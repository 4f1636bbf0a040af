"""The average of the iterates that Theorem 6 returns."""

import copy

import torch
from torch import nn

from scotopic.options.clipping import convex_average_share


class Average:
    """θ̄ = Σ k·θ_{k−1} / Σ k over the steps k so far, in `model`. BatchNorm's statistics join in."""

    def __init__(self, trained: nn.Module) -> None:
        self._trained, self.model = trained, copy.deepcopy(trained).requires_grad_(False)

    @torch.no_grad()
    def before_step(self, step: int) -> None:
        """`step` counts from 1."""
        pairs = zip(
            self.model.state_dict().values(), self._trained.state_dict().values(), strict=True
        )
        for mean, value in pairs:
            if mean.is_floating_point():
                mean.lerp_(value, convex_average_share(step))
            else:
                mean.copy_(value)
