"""The loop of epochs: train, validate, select, save."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from scotopic.corruptions.streams import key_of
from scotopic.data.batch import Batch
from scotopic.data.split import Split
from scotopic.data.training_set import TrainingSet, seen_corruptions
from scotopic.errors import DivergenceError
from scotopic.evaluation.scoring import Exam
from scotopic.evaluation.selection import is_selecting, selected_epoch
from scotopic.evaluation.summary import summarise
from scotopic.methods.base import Method
from scotopic.methods.erm import ERM
from scotopic.methods.staged import Inferred, Staged
from scotopic.methods.table import build_method
from scotopic.models.blueprint import blueprint_for
from scotopic.models.classifier import Classifier
from scotopic.options.train import TrainOptions
from scotopic.runs.checkpoint import write_checkpoint
from scotopic.runs.folder import CHECKPOINT, write_history
from scotopic.runs.weights import write_model
from scotopic.training.device import seeded
from scotopic.training.learner import Learner
from scotopic.training.progress import Progress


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
        self._blueprint = blueprint_for(options, train, self._data.images, classes)
        self._seen = seen_corruptions(train, options)
        self._method = method_for(options, self._data)
        state = checkpoint or {}
        self._selected: dict[str, Tensor] = state.get("selected", {})
        self.history: list[dict[str, Any]] = state.get("history", [])
        self.first: list[dict[str, Any]] = state.get("first", [])  # A first stage's history.
        self.inferred = Inferred(**state["inferred"]) if state.get("inferred") else None
        inferring = isinstance(self._method, Staged) and not self.inferred
        method = ERM() if inferring else self._method
        self._learner = Learner(options, self._blueprint, method, checkpoint)

    def state_dict(self) -> dict[str, Any]:
        return {
            "options": self.options.flat(),
            "history": self.history,
            "selected": self._selected,
            "first": self.first,
            "inferred": self.inferred and asdict(self.inferred),
            **self._learner.state_dict(),
        }

    def fit(self, folder: Path, progress: Progress) -> None:
        """Train the epochs that remain, and keep `folder` up to date after each."""
        if isinstance(self._method, Staged) and not self.inferred:
            self._first_stage(self._method, folder, progress)
        if self.history:  # The last run may have been killed just after its checkpoint.
            self._publish(folder)
        for epoch in range(len(self.history) + 1, self.options.epochs + 1):
            with _diverging_in(f"epoch {epoch}", kept=epoch - 1):
                entry = self._train_epoch(epoch, self.options.epochs, progress) | self._validate()
            self.history.append(entry)
            selected = selected_epoch(self.history, self.options) == epoch
            if selected:
                self._selected = {k: v.clone() for k, v in self._learner.model.state_dict().items()}
            write_checkpoint(folder / CHECKPOINT, self.state_dict())
            self._publish(folder)
            selecting = is_selecting(len(self._validation.split), self.options)
            progress.finish_epoch(entry, selected=selected and selecting)

    def selected_model(self) -> Classifier:
        """The model at the selected epoch. Training cannot go on after this."""
        self._learner.model.load_state_dict(self._selected)
        return self._learner.model.eval()

    def _first_stage(self, method: Staged, folder: Path, progress: Progress) -> None:
        """An ERM run of the whole length that is stopped early; then a fresh start."""
        epochs = max(self.options.epochs, method.first_epochs)
        for epoch in range(len(self.first) + 1, method.first_epochs + 1):
            with _diverging_in(f"epoch {epoch} of the first stage"):
                self.first.append(self._train_epoch(epoch, epochs, progress))
            write_checkpoint(folder / CHECKPOINT, self.state_dict())
            progress.finish_first_epoch(self.first[-1], method.first_epochs)
        started, model = time.perf_counter(), self._learner.model.eval()
        with torch.no_grad(), _diverging_in("the first stage"):
            images = (self._data.images(ids) for ids in self._data.split.chunks())
            logits = torch.cat([model(part.to(self.options.device)).cpu() for part in images])
            _check_finite([logits])
        self.inferred = method.infer(logits, self._data.split.labels)
        self.first[-1]["train_seconds"] += time.perf_counter() - started
        progress.say(self.inferred.finding)
        self._learner = Learner(self.options, self._blueprint, method)

    def _publish(self, folder: Path) -> None:
        write_model(folder, self._blueprint, self._selected, self.options, self._seen)
        write_history(folder, self.history)

    def _train_epoch(self, epoch: int, epochs: int, progress: Progress) -> dict[str, Any]:
        steps = self._data.steps_per_epoch
        batches = map(self._as_inferred, self._data.batches(epoch, balanced=self._method.balanced))
        return self._learner.train_epoch(
            progress.track(batches, epoch, steps), epoch, epochs, steps
        )

    def _as_inferred(self, batch: Batch) -> Batch:
        if self.inferred is None:
            return batch
        known = self.inferred.weights, self.inferred.groups
        weights, groups = (None if values is None else values[batch.ids] for values in known)
        return replace(batch, weights=weights, groups=groups)

    def _validate(self) -> dict[str, Any]:
        started, model = time.perf_counter(), self._learner.model
        scored = self._validation.score(model)
        _check_finite([*model.state_dict().values(), *(one.losses for one in scored.values())])
        summary = summarise(scored, self._validation)
        return {"val": summary, "val_seconds": time.perf_counter() - started}


def method_for(options: TrainOptions, data: TrainingSet) -> Method:
    sizes, steps = data.group_sizes(), options.epochs * data.steps_per_epoch
    run = {"groups": len(sizes), "sizes": sizes, "steps": steps}
    with seeded(key_of(options.seed, "method"), "cpu"):
        method = build_method(options.method, options.method_options, **run)
    if method.needs_groups and not isinstance(method, Staged):
        method.groups = len(sizes)  # A method of the user's need not keep the number itself.
    return method


def _check_finite(tensors: Sequence[Tensor]) -> None:
    if not all(tensor.isfinite().all() for tensor in tensors):
        raise DivergenceError("The model became infinite or NaN. Lower the learning rate.")


@contextmanager
def _diverging_in(where: str, kept: int = 0) -> Iterator[None]:
    try:
        yield
    except DivergenceError as error:
        remains = f" The checkpoint of epoch {kept} remains." if kept else ""
        raise DivergenceError(
            f"Training stopped in {where}. {error} "
            f"Another --lr needs a new folder, or --overwrite.{remains}"
        ) from None
