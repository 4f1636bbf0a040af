"""One model, its optimizer and its step: what a stage of training trains."""

import math
import time
from collections.abc import Iterable
from statistics import fmean
from typing import Any

import torch

from scotopic.corruptions.streams import key_of
from scotopic.data.batch import Batch
from scotopic.errors import DivergenceError
from scotopic.methods.base import Method
from scotopic.models.blueprint import Blueprint
from scotopic.models.classifier import Classifier, starting_network
from scotopic.options.data import NONE
from scotopic.options.train import TrainOptions
from scotopic.training.device import seeded
from scotopic.training.optimizers import build_optimizer, rate_factor, restore_optimizer
from scotopic.training.step import Step


class Learner:
    def __init__(
        self,
        options: TrainOptions,
        blueprint: Blueprint,
        method: Method,
        state: dict[str, Any] | None = None,
    ) -> None:
        self._options = options
        with seeded(key_of(options.seed, "weights"), "cpu"):
            # A checkpoint has the weights, so resuming needs no download.
            network = starting_network(blueprint, NONE if state else options.weights)
        self.model = Classifier(blueprint, network).to(options.device)
        if options.freeze:
            self.model.freeze()
        self._optimizer = build_optimizer(self.model, options)
        self._step = Step(self.model, self._optimizer, method, accumulate=options.accumulate)
        if state:
            self.model.load_state_dict(state["model"])
            restore_optimizer(self._optimizer, state["optimizer"])
            self._step.load_state_dict(state["step"])

    def state_dict(self) -> dict[str, Any]:
        return {
            "model": self.model.state_dict(),
            "optimizer": self._optimizer.state_dict(),
            "step": self._step.state_dict(),
        }

    def train_epoch(
        self, batches: Iterable[Batch], epoch: int, epochs: int, steps: int
    ) -> dict[str, Any]:
        """`epoch`, from 1, of a schedule of `epochs` with `steps` each. Returns its history."""
        options = self._options
        self.model.train()
        losses, batch_seconds, skipped = [], 0.0, self._step.skipped
        started = waiting_since = time.perf_counter()
        with seeded(key_of(options.seed, "dropout", epoch), options.device):
            for step, batch in enumerate(batches, start=(epoch - 1) * steps):
                batch = batch.map(lambda tensor: tensor.to(options.device))
                batch_seconds += time.perf_counter() - waiting_since
                rate = options.lr * rate_factor(options.schedule, step, epochs * steps)
                for group in self._optimizer.param_groups:
                    group["lr"] = rate
                losses.append(self._step._train(batch))
                waiting_since = time.perf_counter()
        finite = list(filter(math.isfinite, torch.stack(losses).tolist()))
        skipped = self._step.skipped - skipped
        if skipped == len(losses):
            raise DivergenceError("Every step met infinity or NaN. Lower the learning rate.")
        return {
            "epoch": epoch,
            "lr": rate,
            "train_loss": fmean(finite),
            "skipped_steps": skipped,
            "train_seconds": time.perf_counter() - started,
            "batch_seconds": batch_seconds,
            **self._step.method.record(),
        }
