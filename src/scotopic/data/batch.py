"""What one training step consumes."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Batch:
    """N examples. The loss is taken on the first view; a method may use the others."""

    views: tuple[Tensor, ...]  # Each [N, C, H, W].
    targets: Tensor  # [N, ...]
    groups: Tensor | None = None  # int64 [N]
    weights: Tensor | None = None  # [N], by which the examples' losses are multiplied.
    ids: Tensor | None = None  # int64 [N], the examples' places in the training set.

    def __len__(self) -> int:
        return len(self.views[0])

    def map(self, change: Callable[[Tensor], Tensor]) -> "Batch":
        """The batch with `change` applied to each tensor: to take rows, or to move it."""
        optional = (self.groups, self.weights, self.ids)
        return Batch(
            tuple(map(change, self.views)),
            change(self.targets),
            *(None if tensor is None else change(tensor) for tensor in optional),
        )
