"""A weighted average of a model's weights over training, for the option --average.

This is the average of the iterates in Theorem 6 of the adversarial regularization paper.

torch's `AveragedModel` would average unsaved buffers too, and turn a mask of −∞ into NaN.
"""

import copy

import torch
from torch import nn

from scotopic.options.clipping import convex_average_share


class Average:
    """A running average of a model's weights, in which later steps count for more.

    `model` holds θ̄ = Σ k·θ_{k−1} / Σ k over the steps k so far. BatchNorm's statistics are
    averaged too.
    """

    def __init__(self, trained: nn.Module) -> None:
        self._trained, self.model = trained, copy.deepcopy(trained).requires_grad_(False)

    @torch.no_grad()
    def before_step(self, step: int) -> None:
        """Add the current weights to the average, before the step `step` (counted from 1)."""
        values = self._trained.state_dict()
        # The keys are the tensors, because a tied weight has several names and must be updated only
        # once.
        means = {tensor: name for name, tensor in self.model.state_dict(keep_vars=True).items()}
        for mean, name in means.items():
            if mean.is_floating_point():
                mean.lerp_(values[name], convex_average_share(step))
            else:
                mean.copy_(values[name])
