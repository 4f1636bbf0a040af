"""Define the alternatives to `--ascent-share` that `protocol.py second-pass` compares."""

from typing import ClassVar

import torch
from torch import Tensor

from scotopic.methods import Gradient, Passes, SharpDRO, group_means


class _Cheaper(SharpDRO):
    search: ClassVar = {}

    def __init__(self, groups: int, steps: int, rho: float = 0.05) -> None:
        super().__init__(groups, rho)
        self.steps, self.taken = steps, 0

    def get_extra_state(self) -> int:
        return self.taken

    def set_extra_state(self, state: int) -> None:
        self.taken = state

    def one_pass(self, passes: Passes, shift: Gradient | None = None) -> Gradient:
        """Compute the gradient of both of SharpDRO's terms in a single pass."""

        def risk(values: dict[str, Tensor]) -> Tensor:
            losses = values["loss"]
            self.ascend(group_means(losses, passes.groups, self.groups))
            return losses.mean() + (self.example_weights(passes.groups) * losses).sum()

        return passes.risk(risk, shift).gradient


class Never(_Cheaper):
    """The control: SharpDRO's doubled gradient and its weights, with no perturbation."""

    def gradient(self, passes: Passes) -> Gradient:
        return self.one_pass(passes)


class Sometimes(_Cheaper):
    """SharpDRO with a second pass on every fourth step only."""

    def gradient(self, passes: Passes) -> Gradient:
        self.taken += 1
        return self.one_pass(passes) if self.taken % 4 else super().gradient(passes)


class Late(_Cheaper):
    """SharpDRO with a second pass in the last quarter of training only."""

    def gradient(self, passes: Passes) -> Gradient:
        self.taken += 1
        late = self.taken > 0.75 * self.steps
        return super().gradient(passes) if late else self.one_pass(passes)


class Trajectory(_Cheaper):
    """SharpDRO with ε along the running mean of past gradients, which needs no extra pass."""

    mean = None

    def gradient(self, passes: Passes) -> Gradient:
        shift = self.mean and self.mean.with_norm(self.rho)
        gradient = self.one_pass(passes, shift)
        with torch.no_grad():
            self.mean = self.mean * 0.9 + gradient if self.mean else gradient * 1
        return gradient
