"""The training loop: train, validate, select the best epoch, and save a checkpoint."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TypedDict

import torch
from torch import Tensor, nn

from scotopic.corruptions.streams import hash_key
from scotopic.data.batch import Batch
from scotopic.devices.device import check_device_for_ranks, seeded
from scotopic.errors import DivergenceError, InputError
from scotopic.methods.adversary import GroupAdversary
from scotopic.methods.base import Method
from scotopic.methods.erm import ERM
from scotopic.methods.groups import group_means
from scotopic.methods.registry import build_method
from scotopic.methods.staged import Inferred, Staged
from scotopic.options.checks import Options
from scotopic.options.train import TrainOptions
from scotopic.runs.checkpoint import save_newest
from scotopic.runs.folder import write_history
from scotopic.runs.results import Epoch
from scotopic.training.curves import Curves
from scotopic.training.distributed.cluster import Cluster
from scotopic.training.epoch_selection import is_selecting, selected_epoch
from scotopic.training.learner import Learner, LearnerState
from scotopic.training.progress import Progress
from scotopic.training.workload import Workload


class InferredState(TypedDict):
    """The checkpointed form of `Inferred`: the example weights or groups from a first stage."""

    finding: str
    weights: Tensor | None
    groups: Tensor | None


class TrainerState(LearnerState):
    """The contents of a run's checkpoint."""

    options: Options
    history: list[Epoch]
    selected: dict[str, Tensor]  # The weights of the best epoch so far.
    first: list[Epoch]  # A first stage's history.
    inferred: InferredState | None  # What a first stage found, once it has finished.


class Trainer:
    """The training loop, which serves every task and method.

    An epoch's randomness and rates follow from the seed and its number, so the state after an
    epoch is all that a resumed run needs.
    """

    def __init__(
        self,
        options: TrainOptions,
        workload: Workload,
        cluster: Cluster,
        checkpoint: TrainerState | None,
    ) -> None:
        self.options, self._workload, self._cluster = options, workload, cluster
        check_device_for_ranks(options.device)
        _check_batches(workload, cluster.shard.size)
        self._curves: Curves | None = None
        self._saved = False
        self._method = method_for(options, workload)
        self._selected: dict[str, Tensor] = {}
        self.history: list[Epoch] = []
        self.first: list[Epoch] = []  # A first stage's history.
        self.inferred: Inferred | None = None
        if checkpoint:
            self._selected = checkpoint.get("selected", {})
            self.history, self.first = checkpoint.get("history", []), checkpoint.get("first", [])
            if inferred := checkpoint.get("inferred"):
                self.inferred = Inferred(**inferred)
        inferring = isinstance(self._method, Staged) and not self.inferred
        method = ERM() if inferring else self._method
        self._learner = Learner(options, workload, method, cluster, checkpoint)

    def state_dict(self) -> TrainerState:
        """Return the checkpoint: the options, history, best weights and the learner's state."""
        inferred: InferredState | None = None
        if result := self.inferred:
            inferred = {
                "finding": result.finding,
                "weights": result.weights,
                "groups": result.groups,
            }
        return {
            "options": self.options.flat(),
            "history": self.history,
            "selected": self._selected,
            "first": self.first,
            "inferred": inferred,
            **self._learner.state_dict(),
        }

    def fit(self, folder: Path, progress: Progress) -> None:
        """Train the epochs that remain, writing a checkpoint and the best model to `folder`.

        The files are updated after each epoch.
        """
        with ExitStack() as stack:
            if self.options.tensorboard and self._cluster.is_main_process:
                self._curves = stack.enter_context(closing(Curves(folder)))
            self._fit(folder, progress)

    def _fit(self, folder: Path, progress: Progress) -> None:
        """Finish any first stage, and then train, validate and save each remaining epoch."""
        if isinstance(self._method, Staged) and not self.inferred:
            self._first_stage(self._method, folder, progress)
        if self.history:  # An earlier run may have been killed before it published its last epoch.
            self._publish(folder)
        for epoch in range(len(self.history) + 1, self.options.epochs + 1):
            with _explain_divergence(f"epoch {epoch}", kept=epoch - 1):
                entry = self._train_epoch(epoch, self.options.epochs, progress)
                self._validate(entry)
            self.history.append(entry)
            selected = selected_epoch(self.history, self.options) == epoch
            if selected:
                self._selected = {k: v.clone() for k, v in self._learner.model.state_dict().items()}
            self._save(folder)
            self._publish(folder)
            selecting = is_selecting(entry["val"]["images"], self.options)
            progress.finish_epoch(entry, selected=selected and selecting)

    def selected_model(self) -> nn.Module:
        """Load the selected epoch's weights and return the model.

        Training cannot continue afterwards.
        """
        self._learner.model.load_state_dict(self._selected)
        return self._learner.model.eval()

    def _first_stage(self, method: Staged, folder: Path, progress: Progress) -> None:
        """Run the first stage of a two-stage method, and start a new model for the second.

        The first stage is plain training (ERM) on the full learning-rate schedule, stopped early.
        The method infers example weights or groups from that model's outputs.
        """
        epochs = max(self.options.epochs, method.first_epochs)
        for epoch in range(len(self.first) + 1, method.first_epochs + 1):
            with _explain_divergence(f"epoch {epoch} of the first stage"):
                self.first.append(self._train_epoch(epoch, epochs, progress))
            self._save(folder)
            progress.finish_first_epoch(self.first[-1], method.first_epochs)
        started = time.perf_counter()
        with _explain_divergence("the first stage"):
            logits, labels, _ = self._outputs(self._workload.examples())
        self.inferred = method.infer(logits, labels)
        self.first[-1]["train_seconds"] += time.perf_counter() - started
        progress.say(self.inferred.finding)
        self._learner = Learner(self.options, self._workload, method, self._cluster)

    @torch.no_grad()
    def _outputs(self, batches: Iterable[Batch]) -> tuple[Tensor, Tensor, Tensor]:
        """Return the model's outputs in evaluation mode, with the examples' targets and groups."""
        model = self._learner.model.eval()

        def run(batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
            groups = torch.zeros(len(batch)) if batch.groups is None else batch.groups
            return model(batch.views[0].to(self.options.device)).cpu(), batch.targets, groups

        parts = self._cluster.spread(run, batches)
        outputs, targets, groups = map(torch.cat, zip(*parts, strict=True))
        self._check_finite([outputs])
        return outputs, targets, groups

    def _save(self, folder: Path) -> None:
        """Write the checkpoint, if this is the first rank."""
        if self._cluster.is_main_process:
            save_newest(folder, self.state_dict(), sound_before=self._saved)
            self._saved = True

    def _publish(self, folder: Path) -> None:
        """Write the selected model, the history and the TensorBoard curves to `folder`."""
        if self._cluster.is_main_process:
            self._workload.save(folder, self._selected)
            write_history(folder, self.history)
        if self._curves:
            self._curves.show(self.history)

    def _train_epoch(self, epoch: int, epochs: int, progress: Progress) -> Epoch:
        """Train `epoch` (from 1) of a schedule of `epochs`, and return its history entry.

        With --probe, the first epoch only fits a linear probe. With --adversary probe, the groups'
        losses are measured first, and passed to the method.
        """
        if self.options.probe and epoch == 1:
            return self._learner.fit_probe()
        started, method, steps = time.perf_counter(), self._method, self._workload.steps_per_epoch
        if isinstance(method, GroupAdversary) and method.probing:
            outputs, targets, groups = self._outputs(self._workload.probes(epoch))
            method.observe(
                group_means(self._workload.loss(outputs, targets), groups, method.groups)
            )
        batches = self._workload.batches(epoch, balanced=method.balanced, shard=self._cluster.shard)
        shown = progress.track(map(self._as_inferred, batches), epoch, steps)
        entry = self._learner.train_epoch(shown, epoch, epochs, steps)
        entry["train_seconds"] = time.perf_counter() - started - entry["compile_seconds"]
        return entry

    def _as_inferred(self, batch: Batch) -> Batch:
        """Return `batch` with any example weights and groups that a first stage inferred."""
        if self.inferred is None:
            return batch
        known = self.inferred.weights, self.inferred.groups
        weights, groups = (None if values is None else values[batch.ids] for values in known)
        return replace(batch, weights=weights, groups=groups)

    def _validate(self, entry: Epoch) -> None:
        """Validate the model, and store the scores in the history `entry`."""
        started, model = time.perf_counter(), self._learner.model
        self._check_finite(list(model.state_dict().values()))
        is_probe = self.options.probe and entry["epoch"] == 1
        is_last = entry["epoch"] == self.options.epochs
        cannot_be_selected = self.options.select == "last" and not (is_last or is_probe)
        score = self._workload.quick_validate if cannot_be_selected else self._workload.validate
        summary = score(model, self._cluster.spread)
        self._check_finite([torch.tensor([group["loss"] for group in summary["groups"].values()])])
        entry["val"], entry["val_seconds"] = summary, time.perf_counter() - started

    def _check_finite(self, tensors: Sequence[Tensor]) -> None:
        """Raise DivergenceError if any of `tensors` holds an infinite or NaN value."""
        if not all(tensor.isfinite().all() for tensor in tensors):
            raise DivergenceError(f"The model became infinite or NaN. {self._method.remedy}.")


def method_for(options: TrainOptions, workload: Workload) -> Method:
    """Build the training method that `options` name, for the groups and length of this run."""
    stepping_epochs = max(1, options.epochs - 1) if options.probe else options.epochs
    sizes, steps = workload.group_sizes(), stepping_epochs * workload.steps_per_epoch
    run = {"groups": len(sizes), "sizes": sizes, "steps": steps, "outputs": workload.output_shape}
    with seeded(hash_key(options.seed, "method"), "cpu"):
        method = build_method(options.method, options.method_options, **run)
    if isinstance(method, GroupAdversary) and method.probing != options.probing:
        raise InputError(
            f"{options.method} sets its adversary inside its constructor, so the run cannot tell "
            "whether to prepare probe images. Give its constructor the parameter adversary, and "
            "pass that on to the base class."
        )
    if method.needs_groups and not isinstance(method, Staged):
        method.groups = len(sizes)  # A method of the user's need not keep the number itself.
    return method


def _check_batches(workload: Workload, ranks: int) -> None:
    """Raise InputError if a batch has fewer images than there are processes (`ranks`)."""
    if ranks > 1 and (smallest := sum(workload.group_sizes()) // workload.steps_per_epoch) < ranks:
        raise InputError(
            f"A batch of {smallest} cannot be shared by {ranks} ranks. --batch-size counts the "
            "images of all ranks together: raise it, or start fewer processes."
        )


@contextmanager
def _explain_divergence(where: str, kept: int = 0) -> Iterator[None]:
    """Add `where` training diverged, and advice, to a DivergenceError raised in the block.

    `kept` is the last epoch that has a checkpoint, or 0 if there is none.
    """
    try:
        yield
    except DivergenceError as error:
        remains = f" The checkpoint of epoch {kept} remains." if kept else ""
        raise DivergenceError(
            f"Training stopped in {where}. {error} "
            f"To train with other options, choose a new --out or add --overwrite.{remains}"
        ) from None
