"""A model together with its optimizer and its training step."""

import math
import time
from collections.abc import Iterable
from contextlib import nullcontext
from statistics import fmean
from typing import Any, NotRequired, TypedDict, cast

import torch
from torch import Tensor
from torch.optim.optimizer import StateDict

from scotopic.corruptions.streams import hash_key
from scotopic.data.batch import Batch
from scotopic.devices.device import seeded
from scotopic.errors import DivergenceError
from scotopic.methods.base import Method
from scotopic.options.data import NONE
from scotopic.options.models import has_published_weights, is_import_path
from scotopic.options.train import TrainOptions
from scotopic.runs.results import Epoch
from scotopic.training.average import Average
from scotopic.training.compiling import Compiled
from scotopic.training.distributed.cluster import Cluster
from scotopic.training.optimizers import build_optimizer, rate_and_clip, restore_optimizer
from scotopic.training.statistics import SETTLED, unbiased_statistics
from scotopic.training.step import Step, StepState
from scotopic.training.workload import Workload


class LearnerState(TypedDict):
    """A learner's part of a checkpoint."""

    model: dict[str, Tensor]
    average: dict[str, Tensor] | None  # The averaged weights, with --average.
    optimizer: StateDict
    step: StepState
    workload: NotRequired[dict[str, Any]]  # The task's own state, if it has any.


class Learner:
    """A model with its optimizer and training step, which it runs one epoch at a time.

    `model` is the model to validate and keep: the weight average under --average, and otherwise the
    trained model. A `state` from `state_dict` resumes earlier training.
    """

    def __init__(
        self,
        options: TrainOptions,
        workload: Workload,
        method: Method,
        cluster: Cluster,
        state: LearnerState | None = None,
    ) -> None:
        self._options, self._workload, self._cluster = options, workload, cluster
        if state and "workload" in state:
            workload.load_state_dict(state["workload"])
        with seeded(hash_key(options.seed, "weights"), "cpu"):
            self._trained = workload.new_model(resuming=bool(state)).to(options.device)
        self._optimizer = build_optimizer(self._trained, options)
        cluster.broadcast_weights(self._trained)
        self._compiled = Compiled(self._trained) if options.compile else None
        self._step = Step(
            self._compiled or self._trained,
            self._optimizer,
            method,
            loss=workload.loss,
            accumulate=options.accumulate,
            precision=options.precision,
        )
        if cluster.group is not None:
            self._step._share_with(cluster.group)
        self._average = Average(self._trained) if options.average else None
        self.model = self._average.model if self._average else self._trained
        if state:
            self._trained.load_state_dict(state["model"])
            if self._average:
                assert state["average"] is not None
                self.model.load_state_dict(state["average"])
            restore_optimizer(self._optimizer, state["optimizer"])
            self._step.load_state_dict(state["step"])

    def state_dict(self) -> LearnerState:
        """Return the weights, their average, and the state of the optimizer, step and workload."""
        state: LearnerState = {
            "model": self._trained.state_dict(),
            "average": self.model.state_dict() if self._average else None,
            "optimizer": self._optimizer.state_dict(),
            "step": self._step.state_dict(),
        }
        if workload := self._workload.state_dict():
            state["workload"] = workload
        return state

    def train_epoch(self, batches: Iterable[Batch], epoch: int, epochs: int, steps: int) -> Epoch:
        """Train on `batches` for one epoch, and return its entry for the history.

        `epoch` counts from 1. The learning rate follows a schedule of `epochs` epochs with `steps`
        steps each.
        """
        options = self._options
        self._trained.train()
        losses, batch_seconds, skipped = [], 0.0, self._step.skipped
        rank, compiled = self._cluster.shard.rank, self._compiled
        compiling = compiled.seconds if compiled else 0.0
        started = waiting_since = time.perf_counter()
        before = 1 if options.probe and epoch > 1 else 0  # The probe's epoch takes no steps.
        with seeded(hash_key(options.seed, "dropout", epoch) ^ rank, options.device):
            for step, batch in enumerate(batches, start=(epoch - 1 - before) * steps):
                batch = batch.to(options.device)
                batch_seconds += time.perf_counter() - waiting_since
                rate, self._step.clip = rate_and_clip(options, step, (epochs - before) * steps)
                if self._average:
                    self._average.before_step(step + 1)
                for group in self._optimizer.param_groups:
                    group["lr"] = rate
                settling = step < SETTLED and _starts_untrained(options)
                with unbiased_statistics(self._trained) if settling else nullcontext():
                    losses.append(self._step._train(batch))
                waiting_since = time.perf_counter()
        finite = list(filter(math.isfinite, torch.stack(losses).tolist()))
        skipped = self._step.skipped - skipped
        # A float16 run may skip a whole short epoch while it finds its loss scale.
        if skipped == len(losses) and (self._step._skipped_in_a_row or not finite):
            raise DivergenceError(
                f"The loss or its gradient was infinite or NaN in every step. "
                f"{self._step.method.remedy}."
            )
        compiling = compiled.seconds - compiling if compiled else 0.0
        entry = self._finish_epoch(epoch, rate, fmean(finite), started + compiling)
        entry["skipped_steps"], entry["batch_seconds"] = skipped, batch_seconds
        entry["compile_seconds"] = compiling
        return entry

    def fit_probe(self) -> Epoch:
        """Fit only the last layer, in place of the first epoch, and return its history entry."""
        started = time.perf_counter()
        loss = self._workload.fit_probe(self._trained.eval())
        if self._average:
            self.model.load_state_dict(self._trained.state_dict())
        return self._finish_epoch(1, 0.0, loss, started)

    def _finish_epoch(self, epoch: int, rate: float, loss: float, started: float) -> Epoch:
        """Copy the first rank's weights to all ranks, and return the epoch's history entry.

        `rate` is the last learning rate, `loss` is the mean training loss, and `started` is the
        value of `time.perf_counter()` from which the epoch's time is counted.
        """
        options, compiled = self._options, self._compiled
        self._cluster.broadcast_weights(self._trained)
        if self._average:
            self._cluster.broadcast_weights(self.model)
        entry: Epoch = {
            "epoch": epoch,
            "lr": rate,
            "train_loss": loss,
            "skipped_steps": 0,
            "train_seconds": time.perf_counter() - started,
            "batch_seconds": 0.0,
            "compile_seconds": 0.0,
            "ran_on": {
                "device": options.device,
                "ranks": self._cluster.shard.size,
                "threads": torch.get_num_threads(),
                "precision": options.precision,
                "compiled": bool(compiled and compiled.works),
            },
        }
        return cast(Epoch, {**entry, **self._step.method.record()})


def _starts_untrained(options: TrainOptions) -> bool:
    """Return whether the model is known to start from random weights.

    A user's factory does not count, because it may load weights itself, and old weights lack
    BatchNorm's count of batches.
    """
    if has_published_weights(options.model):
        return options.weights == NONE
    return not is_import_path(options.model) and options.weights in (None, NONE)
