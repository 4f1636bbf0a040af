"""Group distributionally robust optimization (Sagawa et al., 2020)."""

from torch import Tensor

from scotopic.methods.base import Passes
from scotopic.methods.gradient import Gradient
from scotopic.methods.groups import GroupAdversary, Rate, group_means


class GroupDRO(GroupAdversary):
    """Move the group weights ω towards the groups with high loss, then descend Σ ω_s·L_s."""

    def __init__(self, groups: int, eta: Rate = 0.01) -> None:
        super().__init__(groups, eta)

    def risk(self, losses: Tensor, groups: Tensor) -> Tensor:
        group_losses = group_means(losses, groups, self.groups)
        self.ascend(group_losses)
        return (self.weights * group_losses).sum()

    def gradient(self, passes: Passes) -> Gradient:
        return passes.risk(lambda values: self.risk(values["loss"], passes.groups)).gradient
