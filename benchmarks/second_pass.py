"""Cheaper stand-ins for SharpDRO's second pass, which `protocol.py second-pass` compares."""

import copy
from typing import ClassVar

import torch
from torch import Tensor

from scotopic.methods import Gradient, Passes, SharpDRO, group_means
from scotopic.training.passes import BatchPasses
from scotopic.training.ranks import Ranks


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
        """Both of SharpDRO's terms at one point."""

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
    """On every fourth step."""

    def gradient(self, passes: Passes) -> Gradient:
        self.taken += 1
        return self.one_pass(passes) if self.taken % 4 else super().gradient(passes)


class Late(_Cheaper):
    """In the last quarter of the steps."""

    def gradient(self, passes: Passes) -> Gradient:
        self.taken += 1
        late = self.taken > 0.75 * self.steps
        return super().gradient(passes) if late else self.one_pass(passes)


class Part(_Cheaper):
    """ε comes from a fifth of the batch, and all of it descends at θ + ε."""

    def gradient(self, passes: BatchPasses) -> Gradient:
        few, rows = copy.copy(passes), slice(len(passes.groups) // 5)
        few._batch = passes._batch.map(lambda tensor: tensor[rows])
        few._ranks, few._parts = Ranks(None, few._batch, "cpu"), [rows]
        few.groups, few.done = passes.groups[rows], [None]  # So that it moves no buffers.
        return self.one_pass(passes, few.mean_loss().gradient.with_norm(self.rho))


class Trajectory(_Cheaper):
    """ε follows the running mean of the earlier gradients, so no pass is spent on it."""

    sign, mean = 1, None

    def gradient(self, passes: Passes) -> Gradient:
        shift = self.mean and self.mean.with_norm(self.sign * self.rho)
        gradient = self.one_pass(passes, shift)
        with torch.no_grad():
            self.mean = self.mean * 0.9 + gradient if self.mean else gradient * 1
        return gradient
