"""Give the trainer the model, batches, loss and validation of a restoration run."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from pydantic import TypeAdapter
from torch import Tensor, nn

from scotopic.data.batch import SINGLE_PROCESS, Batch, Shard
from scotopic.devices.precision import in_precision
from scotopic.evaluation.eval_set import MapFunction
from scotopic.methods.losses import LOSSES
from scotopic.options.data import NONE
from scotopic.options.train import TrainOptions
from scotopic.runs.models import write_model
from scotopic.runs.results import Summary
from scotopic.tasks.restore.config import config_for
from scotopic.tasks.restore.data.pairs import Pairs
from scotopic.tasks.restore.data.patches import LevelledPatches, Patches
from scotopic.tasks.restore.model import Restorer, RestorerConfig
from scotopic.tasks.restore.noisy.patches import NoisyPatches
from scotopic.tasks.restore.scoring import PairEvalSet, summarise
from scotopic.tasks.restore.warm_start import warm_started_model
from scotopic.training.workload import Workload


class Restoration(Workload):
    """The training workload of restoration: it builds the model, serves patches and validates.

    The loss is computed on standardised targets, so the learning rate does not depend on the data's
    units.
    """

    def __init__(self, options: TrainOptions, train: Pairs, validation: PairEvalSet) -> None:
        self._options, self._validation = options, validation
        self._config, self._trained = config_for(options, train), nn.Module()
        self._has_stored_config = False
        if options.noisy:
            self._patches: Patches = NoisyPatches(train, options, self._denoised)
        else:
            self._patches = (LevelledPatches if self._config.tone else Patches)(train, options)
        self.loss = LOSSES[options.loss]
        self.steps_per_epoch = self._patches.steps_per_epoch
        self.output_shape = self._patches.shape

    def group_sizes(self) -> list[int]:
        """Return the number of patches that each group has in the first epoch."""
        return self._patches.group_sizes()

    def batches(
        self, epoch: int, *, balanced: bool = False, shard: Shard = SINGLE_PROCESS
    ) -> Iterator[Batch]:
        """Return one epoch's training batches, with standardised targets."""
        return map(self._standardised, self._patches.batches(epoch, balanced=balanced, shard=shard))

    def probes(self, epoch: int) -> Iterator[Batch]:
        """Return the batches on which a method measures each group's loss without training."""
        return map(self._standardised, self._patches.probes(epoch))

    def examples(self) -> Iterator[Batch]:
        """Return the batches of the first epoch, as examples of the training data."""
        return self.batches(1)

    def _standardised(self, batch: Batch) -> Batch:
        """Return `batch` with its targets normalised by their channel means and deviations."""
        targets = self._config.targets
        mean, std = torch.tensor([targets.mean, targets.std])[..., None, None]
        return replace(batch, targets=(batch.targets - mean) / std)

    @torch.no_grad()
    def _denoised(self, images: Tensor) -> Tensor:
        """Run the model that is being trained on `images`, in evaluation mode.

        Training on noisy images alone makes its targets from these outputs, which are returned on
        the CPU.
        """
        model, options, was_training = self._trained, self._options, self._trained.training
        outputs: Tensor = in_precision(model.eval(), options.precision)(images.to(options.device))
        model.train(was_training)
        return outputs.cpu().contiguous()

    def new_model(self, *, resuming: bool) -> nn.Module:
        """Build the model to train, from scratch or from `--weights`.

        When `resuming`, no weights are loaded here, because the checkpoint supplies them.
        """
        # A gated network's checkpoint stores its config, so a checkpoint without one has no gate.
        if resuming and not self._has_stored_config:
            self._config = replace(self._config, gated=False)
        fresh = resuming or (weights := self._options.weights or NONE) == NONE
        model = Restorer(self._config) if fresh else warm_started_model(self._config, weights)
        self._trained, self._config = model, model.config
        return model

    def state_dict(self) -> dict[str, Any]:
        """Return the model's config for a checkpoint, or {} if the options and data give it."""
        is_continued = self._options.weights not in (None, NONE)
        return asdict(self._config) if is_continued or self._config.gated else {}

    def load_state_dict(self, state: object) -> None:
        """Validate a checkpoint's `state` as a config, and adopt it."""
        self._config = TypeAdapter(RestorerConfig).validate_python(state)
        self._has_stored_config = True

    def validate(self, model: nn.Module, spread: MapFunction) -> Summary:
        """Score `model` on the validation split, and return each group's PSNR."""
        assert isinstance(model, Restorer)
        return summarise(self._validation.score(model, full=False, spread=spread), self._validation)

    def save(self, folder: Path, weights: Mapping[str, Tensor]) -> None:
        """Write `weights` to `folder` as a model, with its config and training options."""
        write_model(folder, self._options, self._config, weights, self.data_hashes)
