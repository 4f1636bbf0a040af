"""Labelled images, as the trainer's task."""

import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from scotopic.corruptions.streams import Streams
from scotopic.data.annotations.cropping import cropping_of
from scotopic.data.feeding.batch import ALONE, Batch, Shard
from scotopic.data.split import Split
from scotopic.evaluation.eval_set import Spread
from scotopic.methods.losses import LOSSES, cross_entropy
from scotopic.options.data import NONE
from scotopic.options.models import FAST, is_dinov2, names_code
from scotopic.options.train import CROSS_ENTROPY, TrainOptions
from scotopic.runs.models import write_model
from scotopic.runs.results import Summary
from scotopic.runs.start import names_run
from scotopic.tasks.classify.batches import TrainingSet, seen_corruptions, training_counts
from scotopic.tasks.classify.blueprint import blueprint_for
from scotopic.tasks.classify.finishing.run import Finisher
from scotopic.tasks.classify.model import Classifier, starting_network
from scotopic.tasks.classify.probe.features import FeatureCache, ImageView, given_view
from scotopic.tasks.classify.probe.probe import LinearProbe
from scotopic.tasks.classify.scores.scoring import LabelEvalSet, summarise
from scotopic.tasks.classify.start import continued
from scotopic.tasks.classify.teaching import lessons
from scotopic.training.precision import in_precision
from scotopic.training.workload import Workload

log = logging.getLogger(__name__)
_VALUES_TO_WHITEN = 2**21
_GLANCE_OF_FAST, _GLANCE_AFTER_PROBE = 200, 30  # Validation images.


class Classification(Workload):
    def __init__(
        self,
        options: TrainOptions,
        train: Split,
        classes: Sequence[str],
        validation: LabelEvalSet,
        unlabelled: Split | None = None,
        cache: FeatureCache | None = None,
        *,
        spare_validation: bool = False,
    ) -> None:
        """Prepare the batches and the model's configuration.

        `classes` are those of `train`, in the order that the saved model is to give them. With
        `spare_validation`, a linear probe ends by learning from the validation images too.
        """
        self._fits_validation = spare_validation and options.is_probe_alone
        self._options, self._validation = options, replace(validation, repeated=True)
        self._train, self._unlabelled = train, unlabelled
        self._cache = cache or FeatureCache()
        self._lessons = lessons(options, train, unlabelled) if options.teacher else None
        self._data = TrainingSet(self._lessons.split if self._lessons else train, options)
        self._blueprint = blueprint_for(options, train, self._data.images, classes)
        self._seen = seen_corruptions(train, options)
        self._counts = training_counts(train, options)
        self._cropping = cropping_of(train)
        self._model: Classifier | None = None
        self._adopted = False  # Whether the blueprint has values of the run that this goes on from.
        self.precomputes = on_features(options)
        if self.precomputes:
            self._validation = replace(self._validation, suite=None, encode=self._encoded)
        self.loss = LOSSES[options.loss]
        if options.label_smoothing:
            self.loss = partial(cross_entropy, smoothing=options.label_smoothing)
        self.steps_per_epoch = self._data.steps_per_epoch
        self.output_shape = (len(classes),)

    def group_sizes(self) -> list[int]:
        return self._data.group_sizes()

    def batches(
        self, epoch: int, *, balanced: bool = False, shard: Shard = ALONE
    ) -> Iterator[Batch]:
        batches = self._data.batches(epoch, balanced=balanced, shard=shard, features=self._features)
        return map(self._for_the_loss, batches)

    def probes(self, epoch: int) -> Iterator[Batch]:
        return map(self._for_the_loss, self._data.probes(epoch))

    def examples(self) -> Iterator[Batch]:
        split = self._data.split
        inputs = self._data.images if self._features is None else self._features.__getitem__
        return (Batch((inputs(ids),), split.labels[ids]) for ids in split.chunks())

    @cached_property
    def _features(self) -> Tensor | None:
        """On first use, when a resumed model has its weights."""
        if not self.precomputes:
            return None
        assert self._model is not None
        split, view = self._data.split, self._training_view()
        return self._cache.features(self._model, self._options, split, view)

    @cached_property
    def _probe(self) -> LinearProbe:
        """Only while the backbone has its initial weights: in the first epoch, or if frozen."""
        assert self._model is not None
        split, view = self._data.split, self._training_view()
        return LinearProbe.cross_validated(self._model, self._options, split, view, self._cache)

    def _training_view(self) -> ImageView:
        mixed = None if self._options.mix == "none" else self._data.images
        return given_view(self._data.split, mixed)

    def fit_probe(self, model: nn.Module) -> float:
        assert isinstance(model, Classifier)
        return self._probe.fit(model)

    def _encoded(self, ids: Tensor) -> Tensor:
        assert self._model is not None
        split = self._validation.split
        view = given_view(split)._replace(ids=ids)
        return self._cache.features(self._model, self._options, split, view)

    def _for_the_loss(self, batch: Batch) -> Batch:
        if self._lessons and batch.ids is not None:
            return replace(batch, targets=self._lessons.targets[batch.ids])
        if self._options.loss == CROSS_ENTROPY:
            return batch
        return replace(batch, targets=F.one_hot(batch.targets, *self.output_shape).float())

    def new_model(self, *, resuming: bool) -> nn.Module:
        weights = NONE if resuming else self._options.weights
        if weights and names_run(weights):
            model = continued(self._blueprint, self._options, weights)
            self._blueprint, self._adopted = model.blueprint, True
        else:
            model = Classifier(self._blueprint, starting_network(self._blueprint, weights))
            if self._options.model == FAST and not resuming:
                model.whiten(self._first_images())
        if self._options.freeze:
            model.freeze()
        self._model = model
        return model

    def _first_images(self) -> Tensor:
        values = self._options.batch_size * math.prod(self._data.split.shape)
        first = islice(self._data.batches(1), math.ceil(_VALUES_TO_WHITEN / values))
        return torch.cat([batch.views[0].cpu() for batch in first])

    def state_dict(self) -> dict[str, Any]:
        names = ("mean", "std", "network_size") if self._adopted else ()
        return {name: getattr(self._blueprint, name) for name in names}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._blueprint, self._adopted = replace(self._blueprint, **state), True

    def validate(self, model: nn.Module, spread: Spread) -> Summary:
        return self._summary(self._validation, model, spread)

    def glance(self, model: nn.Module, spread: Spread) -> Summary:
        return self._summary(self._sample, model, spread)

    @cached_property
    def _sample(self) -> LabelEvalSet:
        """Scoring every severity would add about half to an epoch of `fast` or of fine-tuning."""
        whole, options = self._validation, self._options
        count = _GLANCE_AFTER_PROBE if options.probe else _GLANCE_OF_FAST
        is_costly = (options.probe or options.model == FAST) and whole.passes > len(whole.split)
        if not is_costly or len(whole.split) <= count:
            return whole
        log.warning("Until the last epoch, %s validation images are scored.", count)
        order = Streams.of(torch.arange(len(whole.split)), whole.seed, "glance").shuffled()
        return replace(whole, split=whole.split.subset(order.argsort() < count))

    def _summary(self, eval_set: LabelEvalSet, model: nn.Module, spread: Spread) -> Summary:
        scored = eval_set.score(in_precision(model, self._options.precision), spread)
        return summarise(scored, eval_set)

    def finish(self, folder: Path, model: nn.Module) -> list[str]:
        assert isinstance(model, Classifier)
        unlabelled, notes = self._unlabelled, []
        if self._lessons and len(self._lessons.split) > len(self._train):
            unlabelled, added = None, len(self._lessons.split) - len(self._train)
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
        notes += finisher.run(unlabelled, fit_validation=self._fits_validation)
        self._blueprint = model.blueprint
        self.save(folder, model.state_dict())
        return notes

    def save(self, folder: Path, weights: Mapping[str, Tensor]) -> None:
        known: dict[str, object] = {"seen": self._seen, "counts": self._counts}
        if self._fits_validation:
            known["fitted_validation"] = True
        if self._cropping:
            known["cropping"] = asdict(self._cropping)
        write_model(folder, self._options, self._blueprint, weights, self.images_seen, **known)


def on_features(options: TrainOptions) -> bool:
    """Tell whether training can run on features that are computed once.

    A critic looks at the images themselves, and so may a method of the user's.
    """
    if options.is_probe_alone:
        return True
    varied = options.degrade or options.flip or options.shift
    needs_images = options.method == "critic" or names_code(options.method)
    return is_dinov2(options.model) and bool(options.freeze) and not varied and not needs_images
