"""Group means, and the adversary that weights them."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from scotopic.methods.base import Method
from scotopic.options.checks import checked

Rate = Annotated[float, Field(ge=0, description="The rate η at which the group weights move.")]


def shares(groups: Tensor, count: int, like: Tensor) -> Tensor:
    """[count, N]: row s holds 1/n_s for the examples of group s, and zeros if it has none."""
    members = (groups == torch.arange(count, device=groups.device)[:, None]).to(like.dtype)
    return members / members.sum(1, keepdim=True).clamp(min=1)


def group_means(values: Tensor, groups: Tensor, count: int) -> Tensor:
    """The mean of `values` [N] in each group, [count]. A group absent from the batch has 0."""
    return (shares(groups, count, values) * values).sum(1)


def present_means(values: Tensor, groups: Tensor, count: int) -> Tensor:
    """The means of only those groups that the batch has."""
    return group_means(values, groups, count)[groups.bincount(minlength=count) > 0]


class Grouped(Method):
    needs_groups = True

    def __init__(self, groups: int) -> None:
        super().__init__()
        self.groups = checked("groups", Annotated[int, Field(ge=1)], groups)


class GroupAdversary(Grouped):
    """A method that keeps a weight ω_s for each group, and raises it with the group's loss."""

    log_weights: Tensor

    def __init__(self, groups: int, eta: float) -> None:
        super().__init__(groups)
        self.eta = checked("eta", Rate, eta)
        # Logarithms, because a product of exponentials underflows and never recovers.
        self.register_buffer("log_weights", torch.zeros(self.groups))

    @property
    def weights(self) -> Tensor:
        """ω, [groups], which sums to 1."""
        return self.log_weights.softmax(0)

    def ascend(self, group_losses: Tensor) -> None:
        """ω_s ← ω_s·exp(η·L_s), normalised."""
        raised = self.log_weights + self.eta * group_losses.detach()
        self.log_weights.copy_(raised.log_softmax(0))

    def record(self) -> dict[str, list[float]]:
        return {"group_weights": self.weights.tolist()}
