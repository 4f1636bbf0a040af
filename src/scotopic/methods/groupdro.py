"""Group distributionally robust optimization (Sagawa et al., 2020)."""

from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Tensor

from scotopic.errors import InputError
from scotopic.methods.adversary import GroupAdversary
from scotopic.methods.base import Passes, Search
from scotopic.methods.gradient import Gradient
from scotopic.methods.groups import group_means
from scotopic.options.checks import validate_option
from scotopic.options.methods import Adjustment, Adversary, Rate


class GroupDRO(GroupAdversary):
    """Group distributionally robust optimization: weight the groups with a high loss more.

    With L_s the mean loss of group s, each step updates the weights as ω_s ← ω_s·exp(η·(L_s +
    C/√n_s)), normalises them, and then descends Σ ω_s·L_s. `eta` is η. The `adjustment` C allows
    for small groups overfitting more, and needs their `sizes` n_s.
    """

    search: ClassVar[Search] = {"eta": (0.001, 0.1), "adjustment": [0.0, 1.0, 2.0, 3.0]}

    margins: Tensor

    def __init__(
        self,
        groups: int,
        eta: Rate = 0.01,
        *,
        adjustment: Adjustment = 0.0,
        sizes: Sequence[int] | Tensor | None = None,
        adversary: Adversary = "published",
    ) -> None:
        super().__init__(groups, eta, adversary)
        adjustment = validate_option("adjustment", Adjustment, adjustment)
        counts = torch.zeros(groups) if sizes is None else torch.as_tensor(sizes)
        if counts.shape != (groups,) or (adjustment and not counts.sum() > 0):
            raise InputError(f"sizes must count the training images of each of {groups} groups.")
        margins = torch.where(counts > 0, adjustment / counts.sqrt(), 0)
        self.register_buffer("margins", margins, persistent=False)

    def risk(self, losses: Tensor, groups: Tensor) -> Tensor:
        """Update the group weights from the per-example `losses`, and return the weighted loss."""
        self.ascend(group_means(losses, groups, self.groups), self.margins)
        return (self.example_weights(groups) * losses).sum()

    def gradient(self, passes: Passes) -> Gradient:
        """Update the group weights ω, and return the gradient of the weighted loss Σ ω_s·L_s."""
        return passes.risk(lambda values: self.risk(values["loss"], passes.groups)).gradient
