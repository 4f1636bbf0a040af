"""What the trainer needs to know of a task and its data."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol

from torch import Tensor, nn

from scotopic.data.feeding.batch import ALONE, Batch, Shard
from scotopic.evaluation.spread import Spread
from scotopic.training.passes import Loss


class Task(Protocol):
    """It holds no test images, so those cannot steer training."""

    @property
    def loss(self) -> Loss: ...

    @property
    def steps_per_epoch(self) -> int: ...

    @property
    def output_shape(self) -> tuple[int, ...]:
        """Of one example: (classes,) or (C, H, W)."""

    def group_sizes(self) -> list[int]:
        """How many examples each group has in the first epoch."""

    def batches(
        self, epoch: int, *, balanced: bool = False, shard: Shard = ALONE
    ) -> Iterator[Batch]: ...

    def probes(self, epoch: int) -> Iterator[Batch]:
        """Examples of each group that the model cannot have learnt by heart."""

    def examples(self) -> Iterator[Batch]:
        """Every training example in order, as it is. Only a staged method asks for them."""

    def new_model(self, *, resuming: bool) -> nn.Module:
        """A checkpoint has the weights, so resuming needs no download."""

    def validate(self, model: nn.Module, spread: Spread) -> dict[str, Any]:
        """The summary that the history keeps. Each of its `groups` has a `value` and a `loss`."""

    def save(self, folder: Path, weights: Mapping[str, Tensor]) -> None: ...
