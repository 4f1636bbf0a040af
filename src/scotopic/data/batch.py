"""The batch of examples that one training step consumes, and its division among processes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor


class Place(NamedTuple):
    """The position of one process's examples within the global batch of distributed training.

    `start` is the index of its first example, and `total` is the size of the global batch.
    """

    start: int
    total: int


class Shard(NamedTuple):
    """The process with index `rank`, among `size` processes that divide each batch between them."""

    rank: int = 0
    size: int = 1

    def place(self, total: int) -> Place:
        """Return where this process's examples start in a global batch of `total` examples."""
        return Place(total * self.rank // self.size, total)

    def of(self, values: Tensor) -> Tensor:
        """Return the rows of the global batch `values` that belong to this process."""
        return values[self.place(len(values)).start : len(values) * (self.rank + 1) // self.size]


# The shard of a run that has a single process.
SINGLE_PROCESS = Shard()


@dataclass(frozen=True)
class Batch:
    """A batch of N training examples, with their targets and optional groups and weights.

    `views` holds one or more versions of the same N images, such as a clean and a corrupted one.
    The loss is computed on the first version, and a training method may also use the others.
    `groups` gives each example's group index. `place` locates the examples in the global batch of
    distributed training.
    """

    views: tuple[Tensor, ...]  # Each [N, C, H, W].
    targets: Tensor  # [N, ...]
    groups: Tensor | None = None  # int64 [N]
    weights: Tensor | None = None  # [N]. Each example's loss is multiplied by its weight.
    ids: Tensor | None = None  # int64 [N] on the CPU: the examples' indices in the training set.
    place: Place | None = None

    def __len__(self) -> int:
        return len(self.views[0])

    def map(self, change: Callable[[Tensor], Tensor]) -> "Batch":
        """Return a new batch with `change` applied to each tensor. `place` is not carried over."""
        groups, weights, ids = (
            None if tensor is None else change(tensor)
            for tensor in (self.groups, self.weights, self.ids)
        )
        return Batch(tuple(map(change, self.views)), change(self.targets), groups, weights, ids)

    def to(self, device: torch.device | str) -> "Batch":
        """Return the batch on `device`. The `ids` stay on the CPU."""
        on_device = replace(self, ids=None).map(lambda tensor: to_device(tensor, device))
        return replace(on_device, ids=self.ids, place=self.place)


def to_device(tensor: Tensor, device: torch.device | str) -> Tensor:
    """Return `tensor` on `device`.

    A copy from the CPU to a CUDA device goes through pinned memory, so that the host can continue
    while the copy runs.
    """
    if tensor.is_cpu and torch.device(device).type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)
