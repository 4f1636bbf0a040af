"""Means over the groups of a batch."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from scotopic.methods.base import Method
from scotopic.options.checks import validate_option


def group_averaging_matrix(groups: Tensor, count: int, like: Tensor) -> Tensor:
    """Return a matrix [count, N] that averages per-example values within each group.

    Row s holds 1/n_s for the n_s examples of group s, and zeros elsewhere. It has the dtype of
    `like`.
    """
    members = (groups == torch.arange(count, device=groups.device)[:, None]).to(like.dtype)
    return members / members.sum(1, keepdim=True).clamp(min=1)


def group_means(values: Tensor, groups: Tensor, count: int) -> Tensor:
    """Return the mean of `values` [N] in each of `count` groups, or 0 for an absent group."""
    return (group_averaging_matrix(groups, count, values) * values).sum(1)


def present_group_weights(groups: Tensor, count: int, like: Tensor) -> Tensor:
    """Return equal weights [count] for the groups that occur in `groups` [N], and 0 for the rest.

    The weights sum to 1, and have the dtype of `like`.
    """
    present = (group_averaging_matrix(groups, count, like) > 0).any(1).to(like.dtype)
    return present / present.sum()


class Grouped(Method):
    """The base class of methods that need each example's group. `groups` is their number."""

    needs_groups = True

    def __init__(self, groups: int) -> None:
        super().__init__()
        self.groups = validate_option("groups", Annotated[int, Field(ge=1)], groups)
