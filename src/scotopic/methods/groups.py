"""Means over the groups of a batch."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from scotopic.methods.base import Method
from scotopic.options.checks import checked


def shares(groups: Tensor, count: int, like: Tensor) -> Tensor:
    """[count, N]: row s holds 1/n_s for the examples of group s, and zeros if it has none."""
    members = (groups == torch.arange(count, device=groups.device)[:, None]).to(like.dtype)
    return members / members.sum(1, keepdim=True).clamp(min=1)


def group_means(values: Tensor, groups: Tensor, count: int) -> Tensor:
    """The mean of `values` [N] in each group, [count]. A group absent from the batch has 0."""
    return (shares(groups, count, values) * values).sum(1)


def presence(groups: Tensor, count: int, like: Tensor) -> Tensor:
    """[count]: 1/m for each of the m groups that the batch has, and 0 for the others."""
    present = (shares(groups, count, like) > 0).any(1).to(like.dtype)
    return present / present.sum()


class Grouped(Method):
    needs_groups = True

    def __init__(self, groups: int) -> None:
        super().__init__()
        self.groups = checked("groups", Annotated[int, Field(ge=1)], groups)
