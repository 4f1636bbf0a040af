"""The training workload of a classifier, with its linear probe, distillation and calibration."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import torch.nn.functional as F
from torch import nn

from scotopic.data.batch import Batch
from scotopic.data.datasets.dataset import ImageDataset
from scotopic.evaluation.image_eval_set import ImageEvalSet
from scotopic.evaluation.labels import Answers
from scotopic.models.image_model import ImageModel
from scotopic.options.train import CROSS_ENTROPY, TrainOptions
from scotopic.pipeline.workload import ImageWorkload
from scotopic.planning.earlier_probe import PROBE_IMAGES, probe_images
from scotopic.runs.models import EARLIER_HEAD
from scotopic.tasks.classify.distillation import distillation_targets
from scotopic.tasks.classify.finishing import Finisher
from scotopic.training.probe.attention import fit_attention
from scotopic.training.probe.features import FeatureCache
from scotopic.training.probe.linear_probe import LinearProbe


class Classification(ImageWorkload[Answers]):
    """The data, the loss and the final steps with which the training loop trains a classifier."""

    def __init__(
        self,
        options: TrainOptions,
        train: ImageDataset,
        classes: Sequence[str],
        validation: ImageEvalSet[Answers],
        unlabelled: ImageDataset | None = None,
        cache: FeatureCache | None = None,
        *,
        spare_validation: bool = False,
    ) -> None:
        """Prepare the training data, and any teacher's targets.

        With `spare_validation`, a linear probe is finally refitted with the validation images
        added.
        """
        self._train, self._unlabelled = train, unlabelled
        taught = distillation_targets(options, train, unlabelled) if options.teacher else None
        self._distillation = taught
        super().__init__(options, train, classes, validation, cache, taught and taught.split)
        self._fits_validation = spare_validation and options.is_probe_alone
        if self._fits_validation:
            self._entries["fitted_validation"] = True
        if counts := probe_images(train, options):
            self._entries[PROBE_IMAGES] = dict(counts)

    def new_model(self, *, resuming: bool) -> nn.Module:
        """Build the model to train, and fit its attention unless an earlier run supplies that."""
        model = super().new_model(resuming=resuming)
        assert isinstance(model, ImageModel)
        if self._options.attention and not resuming and not self._adopted:
            fit_attention(model, self._train, self._training_view(), self._options)
        return model

    @cached_property
    def _probe(self) -> LinearProbe:
        """Return the cross-validated linear probe. The backbone must have its initial weights."""
        assert self._model is not None
        split, view = self._data.split, self._training_view()
        return LinearProbe.cross_validated(self._model, self._options, split, view, self._cache)

    def fit_probe(self, model: nn.Module) -> float:
        """Fit the last layer of `model` in place as a linear probe. Return its training loss."""
        assert isinstance(model, ImageModel)
        return self._probe.fit(model)

    def _for_the_loss(self, batch: Batch) -> Batch:
        """Return `batch` with the targets that the loss needs: a teacher's, indices or one-hot."""
        if self._distillation and batch.ids is not None:
            return replace(batch, targets=self._distillation.targets[batch.ids])
        if self._options.loss == CROSS_ENTROPY:
            return batch
        return replace(batch, targets=F.one_hot(batch.targets, *self.output_shape).float())

    def finish(self, folder: Path, model: nn.Module) -> list[str]:
        """Apply the final steps to the trained `model` in place, and return notes for the user.

        Depending on the options, these are self-training on unlabelled frames, refitting the probe
        with the validation images, and calibration. If any applies, the model is saved to `folder`
        again.
        """
        assert isinstance(model, ImageModel)
        unlabelled, notes = self._unlabelled, []
        if self._distillation and len(self._distillation.split) > len(self._train):
            unlabelled, added = None, len(self._distillation.split) - len(self._train)
            notes.append(f"The teacher labelled {added:,} of the unlabelled frames.")
        options = self._options
        probe = self._probe if options.is_probe_alone else None
        if probe:
            notes.append(probe.describe())
        if not (options.calibrate or unlabelled or self._fits_validation):
            return notes
        cache = self._cache if self.precomputes else None
        splits = self._train, self._validation.split
        finisher = Finisher(model, options, self._data, *splits, cache, probe)
        finished = finisher.run(unlabelled, fit_validation=self._fits_validation)
        earlier = {EARLIER_HEAD + name: tensor for name, tensor in finished.earlier_head.items()}
        self._config = model.config
        self.save(folder, model.state_dict() | earlier)
        return notes + finished.notes
