"""The loop of epochs: train, validate, select, save."""

import math
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from scotopic.corruptions.streams import key_of
from scotopic.data.split import Split
from scotopic.data.training_set import TrainingSet, seen_corruptions
from scotopic.errors import TrainingError
from scotopic.evaluation.scoring import Exam
from scotopic.evaluation.selection import is_selecting, selected_epoch
from scotopic.evaluation.summary import summarise
from scotopic.methods.table import build_method
from scotopic.models.blueprint import blueprint_for
from scotopic.models.classifier import Classifier, starting_network
from scotopic.options.data import NONE
from scotopic.options.train import TrainOptions
from scotopic.runs.checkpoint import write_checkpoint
from scotopic.runs.folder import CHECKPOINT, write_history
from scotopic.runs.weights import write_model
from scotopic.training.device import seeded
from scotopic.training.optimizers import build_optimizer, rate_factor, restore_optimizer
from scotopic.training.progress import Progress
from scotopic.training.step import Step


class Trainer:
    """It is never given the test split, so that split cannot steer it.

    An epoch's randomness and rates follow from the seed and its number, so the state after an
    epoch is all that a resumed run needs.
    """

    def __init__(
        self,
        options: TrainOptions,
        train: Split,
        classes: Sequence[str],
        validation: Exam,
        checkpoint: dict[str, Any] | None,
    ) -> None:
        """`classes` are those of `train`, in the order that the saved model is to give them."""
        self.options, self._validation = options, validation
        self._data = TrainingSet(train, options)
        self._seen = seen_corruptions(train, options)
        blueprint = blueprint_for(options, train, self._data.images, classes)
        with seeded(key_of(options.seed, "weights"), "cpu"):
            # A checkpoint has the weights, so resuming needs no download.
            network = starting_network(blueprint, NONE if checkpoint else options.weights)
        self._model = Classifier(blueprint, network).to(options.device)
        if options.freeze:
            self._model.freeze()
        self._optimizer = build_optimizer(self._model, options)
        groups = len(self._data.group_names)
        method = build_method(options.method, groups, dict(options.method_options))
        self._step = Step(self._model, self._optimizer, method, accumulate=options.accumulate)
        self._selected: dict[str, Tensor] = {}
        self.history: list[dict[str, Any]] = []
        if checkpoint:
            self._restore(checkpoint)

    def state_dict(self) -> dict[str, Any]:
        return {
            "options": self.options.flat(),
            "history": self.history,
            "model": self._model.state_dict(),
            "selected": self._selected,
            "optimizer": self._optimizer.state_dict(),
            "step": self._step.state_dict(),
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self.history, self._selected = state["history"], state["selected"]
        self._model.load_state_dict(state["model"])
        restore_optimizer(self._optimizer, state["optimizer"])
        self._step.load_state_dict(state["step"])

    def fit(self, folder: Path, progress: Progress) -> None:
        """Train the epochs that remain, and keep `folder` up to date after each."""
        if self.history:  # The last run may have been killed just after its checkpoint.
            self._publish(folder)
        for epoch in range(len(self.history) + 1, self.options.epochs + 1):
            try:
                entry = self._train_epoch(epoch, progress) | self._validate()
            except TrainingError as error:
                kept = f" The checkpoint of epoch {epoch - 1} remains." if epoch > 1 else ""
                raise TrainingError(
                    f"Training stopped in epoch {epoch}. {error} "
                    f"Another --lr needs a new folder, or --overwrite.{kept}"
                ) from None
            self.history.append(entry)
            selected = selected_epoch(self.history, self.options) == epoch
            if selected:
                self._selected = {k: v.clone() for k, v in self._model.state_dict().items()}
            write_checkpoint(folder / CHECKPOINT, self.state_dict())
            self._publish(folder)
            selecting = is_selecting(len(self._validation.split), self.options)
            progress.finish_epoch(entry, selected=selected and selecting)

    def selected_model(self) -> Classifier:
        """The model at the selected epoch. Training cannot go on after this."""
        self._model.load_state_dict(self._selected)
        return self._model.eval()

    def _publish(self, folder: Path) -> None:
        write_model(folder, self._model.blueprint, self._selected, self.options, self._seen)
        write_history(folder, self.history)

    def _train_epoch(self, epoch: int, progress: Progress) -> dict[str, Any]:
        options, steps = self.options, self._data.steps_per_epoch
        self._model.train()
        losses, batch_seconds, skipped = [], 0.0, self._step.skipped
        batches = progress.track(self._data.batches(epoch), epoch, steps)
        started = waiting_since = time.perf_counter()
        with seeded(key_of(options.seed, "dropout", epoch), options.device):
            for step, batch in enumerate(batches, start=(epoch - 1) * steps):
                batch = batch.map(lambda tensor: tensor.to(options.device))
                batch_seconds += time.perf_counter() - waiting_since
                rate = options.lr * rate_factor(options.schedule, step, options.epochs * steps)
                for group in self._optimizer.param_groups:
                    group["lr"] = rate
                losses.append(self._step._train(batch))
                waiting_since = time.perf_counter()
        finite = list(filter(math.isfinite, torch.stack(losses).tolist()))
        skipped = self._step.skipped - skipped
        if skipped == steps:
            raise TrainingError("Every step met infinity or NaN. Lower the learning rate.")
        return {
            "epoch": epoch,
            "lr": rate,
            "train_loss": fmean(finite),
            "skipped_steps": skipped,
            "train_seconds": time.perf_counter() - started,
            "batch_seconds": batch_seconds,
            **self._step.method.record(),
        }

    def _validate(self) -> dict[str, Any]:
        started = time.perf_counter()
        scored = self._validation.score(self._model)
        checked = [*self._model.state_dict().values(), *(one.losses for one in scored.values())]
        if not all(tensor.isfinite().all() for tensor in checked):
            raise TrainingError("The model became infinite or NaN. Lower the learning rate.")
        summary = summarise(scored, self._validation)
        return {"val": summary, "val_seconds": time.perf_counter() - started}
