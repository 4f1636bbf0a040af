"""What the trainer needs of a task: its batches, its model, its loss and its validation."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol

from torch import Tensor, nn

from scotopic.data.batch import ALONE, Batch, Shard
from scotopic.errors import InputError
from scotopic.evaluation.eval_set import Spread
from scotopic.methods.losses import Loss
from scotopic.runs.models import DataHashes
from scotopic.runs.results import Summary


class Workload(Protocol):
    """It holds no test images, so those cannot steer training."""

    loss: Loss
    steps_per_epoch: int
    output_shape: tuple[int, ...]  # Of one example, such as (classes,) or (C, H, W).
    precomputes: bool = False  # The first batch waits for work that is done once.
    data_hashes: DataHashes | None = None  # For the model's file.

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

    def fit_probe(self, model: nn.Module) -> float:
        """Fit the last layer in one go, as `--probe` asks, and return its training loss."""
        raise InputError("--probe does not apply to this task. Drop it.")

    def state_dict(self) -> dict[str, Any]:
        """What `new_model` took from elsewhere, besides weights. A checkpoint keeps it."""
        return {}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Before `new_model`, if there was any such state."""

    def validate(self, model: nn.Module, spread: Spread) -> Summary:
        """The scores on the validation images, which the history keeps."""

    def quick_validate(self, model: nn.Module, spread: Spread) -> Summary:
        """For an epoch that cannot be selected, where a sample of those images will do."""
        return self.validate(model, spread)

    def finish(self, folder: Path, model: nn.Module) -> list[str]:
        """Fit what follows training into the selected `model`, and save it. Returns notes."""
        return []

    def save(self, folder: Path, weights: Mapping[str, Tensor]) -> None: ...
