"""What one training step consumes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor


class Place(NamedTuple):
    """Of a rank's examples, in the batch of all ranks."""

    start: int
    total: int


class Shard(NamedTuple):
    """One of `size` processes that share each batch."""

    rank: int = 0
    size: int = 1

    def place(self, total: int) -> Place:
        return Place(total * self.rank // self.size, total)

    def of(self, values: Tensor) -> Tensor:
        """This rank's rows."""
        return values[self.place(len(values)).start : len(values) * (self.rank + 1) // self.size]


ALONE = Shard()


@dataclass(frozen=True)
class Batch:
    """N examples. The loss is taken on the first view; a method may use the others."""

    views: tuple[Tensor, ...]  # Each [N, C, H, W].
    targets: Tensor  # [N, ...]
    groups: Tensor | None = None  # int64 [N]
    weights: Tensor | None = None  # [N], by which the examples' losses are multiplied.
    ids: Tensor | None = None  # int64 [N] on the CPU: the examples' places in the training set.
    place: Place | None = None

    def __len__(self) -> int:
        return len(self.views[0])

    def map(self, change: Callable[[Tensor], Tensor]) -> "Batch":
        """The batch with `change` applied to each tensor."""
        groups, weights, ids = (
            None if one is None else change(one) for one in (self.groups, self.weights, self.ids)
        )
        return Batch(tuple(map(change, self.views)), change(self.targets), groups, weights, ids)

    def to(self, device: torch.device | str) -> "Batch":
        there = replace(self, ids=None).map(lambda tensor: moved(tensor, device))
        return replace(there, ids=self.ids, place=self.place)


def moved(tensor: Tensor, device: torch.device | str) -> Tensor:
    """`tensor` on `device`. From pinned memory, a GPU copies while the host goes on."""
    if tensor.is_cpu and torch.device(device).type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)
