"""Finish a trained classifier: learn from unlabelled frames, and then calibrate it."""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from torch import Tensor

from scotopic.corruptions.suite import suite_for
from scotopic.data.datasets.dataset import ImageDataset
from scotopic.data.splits.samples import sample
from scotopic.evaluation.calibration import fit_calibrator
from scotopic.evaluation.outputs import (
    Outputs,
    concatenate_outputs,
    degrading,
    lit_images,
    outputs_from,
    outputs_of,
)
from scotopic.messages import WarningNote
from scotopic.models.calibrator import Calibrator
from scotopic.models.image_model import ImageModel
from scotopic.models.pretrained import head_of
from scotopic.models.trust import USUAL_PRECISION
from scotopic.options.models import has_published_weights
from scotopic.options.train import TrainOptions
from scotopic.tasks.classify.self_training import self_train, train_on_frames
from scotopic.training.image_batches import TrainingSet
from scotopic.training.probe.features import FeatureCache, given_view
from scotopic.training.probe.linear_probe import LinearProbe

# The most images to run for calibration. A pretrained network is slow, so it gets fewer training
# images.
_MOST_TRAIN, _MOST_TRAIN_IF_PRETRAINED, _MOST_DARKENED, _MOST_VAL = 3000, 600, 300, 1000
# A small validation set is degraded several times, to reach about this many images.
_DEGRADED, _MOST_TURNS = 400, 5
_NOTHING_TRUSTED = WarningNote(
    f"No confidence threshold gave {USUAL_PRECISION:.0%} correct labels on held-out images, so "
    "predict will trust no label. Add images, or give predict a lower --min-precision."
)


class Finished(NamedTuple):
    """The result of `Finisher.run`: notes for the user, and the last layer before any refit."""

    notes: list[str]
    # The last layer before it was refitted with the validation images. Empty if it was not.
    earlier_head: dict[str, Tensor]


@dataclass(frozen=True)
class Finisher:
    """The steps after a classifier's training: self-training, a last refit and calibration."""

    model: ImageModel
    options: TrainOptions
    data: TrainingSet
    train: ImageDataset
    val: ImageDataset
    cache: FeatureCache | None  # Set if the model runs on the features of a frozen backbone.
    probe: LinearProbe | None  # Set if the model's last layer is a linear probe.

    def run(self, unlabelled: ImageDataset | None, *, fit_validation: bool) -> Finished:
        """Self-train on any `unlabelled` frames and calibrate, changing the model in place.

        With `fit_validation`, the linear probe is finally refitted with the validation images
        added. The model keeps the calibrator only if `options.calibrate` is set.
        """
        calibrator, learnt, notes = self._calibrator(), None, []
        earlier_head: dict[str, Tensor] = {}
        if unlabelled:
            learnt, note = self_train(
                self.model, calibrator, unlabelled, self.val, self._outputs, self._learn
            )
            notes.append(note)
            if learnt and not self.probe:
                calibrator = self._calibrator()
        if fit_validation:
            head = head_of(self.model.network).state_dict()
            earlier_head = {name: tensor.clone() for name, tensor in head.items()}
            self._refit_probe(self.val, *([learnt] if learnt else []))
            notes.append(
                f"The linear probe was refitted with the {len(self.val):,} validation images added."
            )
        if self.options.calibrate:
            self.model.set_calibrator(calibrator)
            if calibrator.trust.threshold(USUAL_PRECISION) > 1:
                notes.append(_NOTHING_TRUSTED)
        return Finished(notes, earlier_head)

    def _outputs(self, split: ImageDataset) -> Outputs:
        """Return the model's outputs for `split`, using cached features if there are any."""
        if self.cache is None:
            return outputs_of(self.model, split, self.options.precision)
        features = self.cache.features(self.model, self.options, split, given_view(split))
        return outputs_from(self.model, split, features)

    def _learn(self, frames: ImageDataset) -> None:
        """Update the model from `frames`, which carry labels that the model has predicted."""
        if self.probe:
            self._refit_probe(frames)
        else:
            train_on_frames(self.model, self.options, self.data, frames)

    def _refit_probe(self, *more: ImageDataset) -> None:
        """Fit the linear probe again, to the training images and the datasets `more`."""
        assert self.probe is not None
        assert self.cache is not None
        examples = partial(self.cache.examples, self.model, self.options)
        self.probe.fit(self.model, *(examples(split, [given_view(split)]) for split in more))

    def _calibrator(self) -> Calibrator:
        """Fit and return a calibrator for the model's current outputs, without attaching it.

        A linear probe's cross-validated outputs are used where they are suitable. Otherwise the
        model is run on samples of the training and validation images, and on corrupted copies if
        the run has a corruption.
        """
        options, seed = self.options, self.options.benchmark_seed
        if self.probe and options.degrade and self.probe.has_unbiased_scores:
            return self._cross_validated_calibrator(self.probe)
        is_slow = has_published_weights(options.model) and self.cache is None
        train = sample(self.train, _MOST_TRAIN_IF_PRETRAINED if is_slow else _MOST_TRAIN, seed)
        val, suite = sample(self.val, _MOST_VAL, seed), suite_for(options.flat(), train.shape)
        known, degraded = self._outputs(train), None
        if suite and len(lit := lit_images(val)):
            turns = range(min(_MOST_TURNS, math.ceil(_DEGRADED / len(lit))))
            views = (degrading(suite, seed, turn) for turn in turns)
            degraded = concatenate_outputs(
                *(outputs_of(self.model, lit, options.precision, v) for v in views)
            )
        if suite and len(lit := lit_images(sample(train, _MOST_DARKENED, seed))):
            view = degrading(suite, seed)
            known = concatenate_outputs(known, outputs_of(self.model, lit, options.precision, view))
        return fit_calibrator(known, self._outputs(val), degraded)

    def _cross_validated_calibrator(self, probe: LinearProbe) -> Calibrator:
        """Fit a calibrator to the probe's cross-validated outputs for all training images.

        One fold is left out of the class statistics, to measure how far new images lie from them.
        """
        outputs, result = probe.held_out_outputs(self.model), probe.validation
        kept_out = result.folds == result.folds[0]
        return fit_calibrator(
            outputs.where(~kept_out),
            outputs.where(~result.degraded),
            outputs.where(result.degraded) if result.degraded.any() else None,
            unseen=concatenate_outputs(outputs.where(kept_out), self._outputs(self.val)),
        )
