"""Pairs of images, as the trainer's task."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from pydantic import TypeAdapter
from torch import Tensor, nn

from scotopic.data.batch import ALONE, Batch, Shard
from scotopic.devices.precision import in_precision
from scotopic.evaluation.eval_set import Spread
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
from scotopic.tasks.restore.warm_start import continued
from scotopic.training.workload import Workload


class Restoration(Workload):
    """The loss is taken on standardised targets, so no rate depends on the data's units."""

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
        return self._patches.group_sizes()

    def batches(
        self, epoch: int, *, balanced: bool = False, shard: Shard = ALONE
    ) -> Iterator[Batch]:
        return map(self._standardised, self._patches.batches(epoch, balanced=balanced, shard=shard))

    def probes(self, epoch: int) -> Iterator[Batch]:
        return map(self._standardised, self._patches.probes(epoch))

    def examples(self) -> Iterator[Batch]:
        return self.batches(1)

    def _standardised(self, batch: Batch) -> Batch:
        targets = self._config.targets
        mean, std = torch.tensor([targets.mean, targets.std])[..., None, None]
        return replace(batch, targets=(batch.targets - mean) / std)

    @torch.no_grad()
    def _denoised(self, images: Tensor) -> Tensor:
        model, options, was_training = self._trained, self._options, self._trained.training
        outputs: Tensor = in_precision(model.eval(), options.precision)(images.to(options.device))
        model.train(was_training)
        return outputs.cpu().contiguous()

    def new_model(self, *, resuming: bool) -> nn.Module:
        if resuming and not self._has_stored_config:  # A gated network's checkpoint stores one.
            self._config = replace(self._config, gated=False)
        fresh = resuming or (weights := self._options.weights or NONE) == NONE
        model = Restorer(self._config) if fresh else continued(self._config, weights)
        self._trained, self._config = model, model.config
        return model

    def state_dict(self) -> dict[str, Any]:
        """Return the config, unless the options and the data alone would give it again."""
        is_continued = self._options.weights not in (None, NONE)
        return asdict(self._config) if is_continued or self._config.gated else {}

    def load_state_dict(self, state: object) -> None:
        """Validate a checkpoint's `state` as a config, and adopt it."""
        self._config = TypeAdapter(RestorerConfig).validate_python(state)
        self._has_stored_config = True

    def validate(self, model: nn.Module, spread: Spread) -> Summary:
        assert isinstance(model, Restorer)
        return summarise(self._validation.score(model, full=False, spread=spread), self._validation)

    def save(self, folder: Path, weights: Mapping[str, Tensor]) -> None:
        write_model(folder, self._options, self._config, weights, self.data_hashes)
