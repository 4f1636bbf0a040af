"""The interface through which the trainer gets a task's batches, model, loss and validation."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol

from torch import Tensor, nn

from scotopic.data.batch import SINGLE_PROCESS, Batch, Shard
from scotopic.errors import InputError
from scotopic.evaluation.eval_set import MapFunction
from scotopic.methods.losses import Loss
from scotopic.runs.models import DataHashes
from scotopic.runs.results import Summary


class Workload(Protocol):
    """The batches, model, loss and validation that a task gives to the trainer.

    It holds no test images, so those cannot influence training.
    """

    loss: Loss
    steps_per_epoch: int
    # The shape of one example's output, such as (classes,) or (C, H, W).
    output_shape: tuple[int, ...]
    # Whether the first batch waits for one-time work, such as computing features.
    precomputes: bool = False
    data_hashes: DataHashes | None = None  # Stored in the model's file.

    def group_sizes(self) -> list[int]:
        """Return the number of training examples in each group, in the first epoch."""

    def batches(
        self, epoch: int, *, balanced: bool = False, shard: Shard = SINGLE_PROCESS
    ) -> Iterator[Batch]:
        """Yield this process's `shard` of each training batch of `epoch`.

        If `balanced`, all groups are drawn equally often.
        """

    def probes(self, epoch: int) -> Iterator[Batch]:
        """Yield examples that the model cannot have memorised, to measure each group's loss."""

    def examples(self) -> Iterator[Batch]:
        """Yield every training example in order, without augmentation, for a two-stage method."""

    def new_model(self, *, resuming: bool) -> nn.Module:
        """Build the model to train.

        If `resuming`, the weights will come from a checkpoint, so none need to be downloaded.
        """

    def fit_probe(self, model: nn.Module) -> float:
        """Fit only the last layer of `model` (a linear probe), and return its training loss.

        By default this raises InputError, since not every task supports it.
        """
        raise InputError("--probe does not apply to this task. Drop it.")

    def state_dict(self) -> dict[str, Any]:
        """Return any state of the task that a checkpoint must keep besides the model's weights.

        This is for what `new_model` has loaded. By default it is empty.
        """
        return {}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Restore the result of `state_dict`. If that was not empty, this precedes `new_model`."""

    def validate(self, model: nn.Module, spread: MapFunction) -> Summary:
        """Score `model` on the validation images. `spread` divides the work among the ranks."""

    def quick_validate(self, model: nn.Module, spread: MapFunction) -> Summary:
        """Score `model` cheaply, for an epoch that cannot be selected.

        A task may use a sample of the validation images. By default this is the same as `validate`.
        """
        return self.validate(model, spread)

    def finish(self, folder: Path, model: nn.Module) -> list[str]:
        """Apply post-training steps such as calibration to the selected `model`, and save it.

        Returns notes for the user. By default this does nothing.
        """
        return []

    def save(self, folder: Path, weights: Mapping[str, Tensor]) -> None:
        """Write the model file with these `weights` to the run's `folder`."""
