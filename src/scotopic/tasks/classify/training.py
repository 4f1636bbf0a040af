"""Labelled images, as the trainer's task."""

import logging
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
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
from scotopic.data.feeding.batch import ALONE, Batch, Shard, moved
from scotopic.data.split import Split, chunk_size
from scotopic.evaluation.eval_set import Spread, gpu_batch_size
from scotopic.methods.losses import LOSSES, cross_entropy
from scotopic.options.data import NONE
from scotopic.options.models import DINOV2, FAST, names_code
from scotopic.options.train import CROSS_ENTROPY, TrainOptions
from scotopic.runs.models import write_model
from scotopic.runs.results import Summary
from scotopic.runs.start import names_run
from scotopic.tasks.classify.batches import TrainingSet, seen_corruptions, training_counts
from scotopic.tasks.classify.blueprint import blueprint_for
from scotopic.tasks.classify.finishing.outputs import outputs_from
from scotopic.tasks.classify.finishing.run import finish
from scotopic.tasks.classify.model import Classifier, starting_network
from scotopic.tasks.classify.scores.scoring import LabelEvalSet, summarise
from scotopic.tasks.classify.start import continued
from scotopic.tasks.classify.teaching import lessons
from scotopic.training.precision import autocast_in, in_precision
from scotopic.training.workload import Workload

log = logging.getLogger(__name__)
_WORTH_A_WORD = 1000  # Images.
_VALUES_TO_WHITEN = 2**21
_IMAGES_FOR_A_GLANCE = 200


class Classification(Workload):
    def __init__(
        self,
        options: TrainOptions,
        train: Split,
        classes: Sequence[str],
        validation: LabelEvalSet,
        unlabelled: Split | None = None,
    ) -> None:
        """`classes` are those of `train`, in the order that the saved model is to give them."""
        self._options, self._validation = options, replace(validation, repeated=True)
        self._train, self._unlabelled = train, unlabelled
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
            self._validation = replace(self._validation, encode=self._encoded)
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
        return all_features(self._model, self._options, self._data.split, self._data.images)

    def _encoded(self, images: Tensor) -> Tensor:
        assert self._model is not None
        return features_of(self._model, self._options, images)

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
        """Six severities and their mirror images would add half to each epoch of `fast`."""
        whole = self._validation
        simulated = whole.passes > len(whole.split)
        if self._options.model != FAST or not simulated or len(whole.split) <= _IMAGES_FOR_A_GLANCE:
            return whole
        log.warning("Until the last epoch, %s validation images are scored.", _IMAGES_FOR_A_GLANCE)
        order = Streams.of(torch.arange(len(whole.split)), whole.seed, "glance").shuffled()
        return replace(whole, split=whole.split.subset(order.argsort() < _IMAGES_FOR_A_GLANCE))

    def _summary(self, eval_set: LabelEvalSet, model: nn.Module, spread: Spread) -> Summary:
        scored = eval_set.score(in_precision(model, self._options.precision), spread)
        return summarise(scored, eval_set)

    def finish(self, folder: Path, model: nn.Module) -> list[str]:
        assert isinstance(model, Classifier)
        unlabelled, notes = self._unlabelled, []
        if self._lessons and len(self._lessons.split) > len(self._train):
            unlabelled, added = None, len(self._lessons.split) - len(self._train)
            notes.append(f"The teacher labelled {added:,} of the unlabelled frames.")
        if not (self._options.calibrate or unlabelled):
            return notes
        split, features = self._data.split, self._features
        known = None if features is None else outputs_from(model, split, features)
        splits = self._train, self._validation.split
        notes += finish(model, self._options, splits, unlabelled, known)
        self._blueprint = model.blueprint
        self.save(folder, model.state_dict())
        return notes

    def save(self, folder: Path, weights: Mapping[str, Tensor]) -> None:
        known: dict[str, object] = {"seen": self._seen, "counts": self._counts}
        if self._cropping:
            known["cropping"] = asdict(self._cropping)
        write_model(folder, self._options, self._blueprint, weights, self.images_seen, **known)


def on_features(options: TrainOptions) -> bool:
    """A critic looks at the images themselves, and so may a method of the user's."""
    varied = options.degrade or options.flip or options.shift
    needs_images = options.method == "critic" or names_code(options.method)
    return options.model == DINOV2 and bool(options.freeze) and not varied and not needs_images


@torch.no_grad()
def features_of(model: Classifier, options: TrainOptions, images: Tensor) -> Tensor:
    """float32 [N, F] on the CPU, computed in the run's precision."""
    with autocast_in(options.precision, options.device):
        return model.features(moved(images, options.device)).float().cpu()


def all_features(
    model: Classifier, options: TrainOptions, split: Split, images: Callable[[Tensor], Tensor]
) -> Tensor:
    if len(split) >= _WORTH_A_WORD:
        log.warning("The first epoch computes the features of %s images, once.", f"{len(split):,}")
    size = (chunk_size if options.device == "cpu" else gpu_batch_size)(split.shape)
    batches = torch.arange(len(split)).split(size)
    return torch.cat([features_of(model, options, images(ids)) for ids in batches])
