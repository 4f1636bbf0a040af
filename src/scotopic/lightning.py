"""Train with any method of `scotopic.methods` in PyTorch Lightning."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, cast

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.optim.lr_scheduler import LRScheduler

from scotopic.errors import InputError, require_packages
from scotopic.methods.base import Method
from scotopic.methods.losses import Loss, cross_entropy
from scotopic.options.train import FLOAT32, Precision
from scotopic.training.step import Step, StepState

require_packages("scotopic.lightning", "lightning")

import lightning  # noqa: E402
from lightning.pytorch.strategies import DDPStrategy, SingleDeviceStrategy  # noqa: E402
from lightning.pytorch.utilities.types import OptimizerLRScheduler  # noqa: E402

__all__ = ["Module"]


class Module(lightning.LightningModule):
    """A Lightning module that trains `model` with one of scotopic's training methods.

    Batches must be (images, labels) or (images, labels, groups). Checkpoints include the method's
    state. Subclass this module to add a `validation_step`.

    Args:
        model, method, loss, accumulate, clip, precision: As for `scotopic.Step`.
        optimizer: A function that takes the model's parameters and returns an optimizer.
        scheduler: A function that takes that optimizer and returns a learning-rate scheduler. The
            scheduler is stepped after each batch.
    """

    def __init__(
        self,
        model: nn.Module,
        method: Method,
        optimizer: Callable[[Iterable[nn.Parameter]], torch.optim.Optimizer],
        *,
        scheduler: Callable[[torch.optim.Optimizer], LRScheduler] | None = None,
        loss: Loss = cross_entropy,
        accumulate: int = 1,
        clip: float | None = None,
        precision: Precision = FLOAT32,
    ) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.model, self._optimizer, self._scheduler = model, optimizer, scheduler
        # The method is kept out of the submodules. Otherwise DistributedDataParallel would treat a
        # critic network as part of the model.
        self._make_step = partial(
            Step, method=method, loss=loss, accumulate=accumulate, clip=clip, precision=precision
        )
        self._step: Step | None = None
        self._stored: StepState | None = None

    def forward(self, images: Tensor) -> Tensor:
        outputs: Tensor = self.model(images)
        return outputs

    def configure_optimizers(self) -> OptimizerLRScheduler:
        """Build the optimizer, and the learning-rate scheduler if there is one, for Lightning."""
        optimizer = self._optimizer(self.model.parameters())
        return [optimizer], [self._scheduler(optimizer)] if self._scheduler else []

    def on_train_start(self) -> None:
        """Check the Trainer's settings, build the training step, and restore its saved state."""
        trainer = self.trainer
        if not isinstance(trainer.strategy, SingleDeviceStrategy | DDPStrategy):
            raise InputError(
                "scotopic's methods need a full copy of the parameters in each process, and "
                "this strategy does not provide one. Use strategy='ddp'."
            )
        if trainer.precision == "16-mixed":
            raise InputError(
                "Lightning's gradient scaler assumes one backward pass per step, and "
                "scotopic's methods may take several. Drop the Trainer's precision, and give "
                "the Module precision='float16'."
            )
        stored = self._stored or (self._step and self._step.state_dict())
        optimizer: Any = self.optimizers()  # Lightning's wrapper, which counts `global_step`.
        self._step, self._stored = self._make_step(self.model, optimizer), None
        if trainer.world_size > 1:
            self._step._share_with(dist.group.WORLD)
        if stored:
            self._step.load_state_dict(stored)

    def training_step(self, batch: Sequence[Tensor], index: int) -> None:
        """Train on one batch with the method, log the loss, and step the scheduler."""
        assert self._step is not None
        if not isinstance(batch, tuple | list) or len(batch) not in (2, 3):
            raise InputError(
                "Each batch must be (images, labels) or (images, labels, groups). "
                "Give the DataLoader a collate_fn that returns those."
            )
        self.log("train_loss", self._step(*batch), prog_bar=True)
        scheduler: Any = self.lr_schedulers()
        if scheduler:
            scheduler.step()

    def on_save_checkpoint(self, checkpoint: dict[str, object]) -> None:
        """Add the training step's state, including the method's, to `checkpoint` in place."""
        checkpoint["scotopic_step"] = self._stored or (self._step and self._step.state_dict())

    def on_load_checkpoint(self, checkpoint: dict[str, object]) -> None:
        """Keep the training step's state from `checkpoint`, for `on_train_start` to restore."""
        self._stored = cast(StepState | None, checkpoint.get("scotopic_step"))
