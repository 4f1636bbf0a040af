"""Supply the trainer with batches, a model and validation, for tasks with one target per image."""

import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any, Generic

import torch
from torch import Tensor, nn

from scotopic.corruptions.streams import Streams
from scotopic.data.batch import SINGLE_PROCESS, Batch, Shard
from scotopic.data.datasets.annotations.cropping import cropping_of
from scotopic.data.datasets.dataset import ImageDataset
from scotopic.devices.precision import in_precision
from scotopic.evaluation.eval_set import MapFunction
from scotopic.evaluation.image_eval_set import ImageEvalSet
from scotopic.evaluation.scores import S
from scotopic.methods.losses import LOSSES, cross_entropy
from scotopic.models.image_model import ImageModel, starting_network
from scotopic.models.new_config import config_for
from scotopic.options.data import NONE
from scotopic.options.models import FAST, is_dinov2, is_import_path
from scotopic.options.train import TrainOptions
from scotopic.pipeline.warm_start import warm_started_model
from scotopic.runs.models import write_model
from scotopic.runs.results import Summary
from scotopic.runs.weights import is_run_path
from scotopic.training.image_batches import TrainingSet, seen_corruptions, training_counts
from scotopic.training.probe.features import FeatureCache, ImageView, given_view
from scotopic.training.workload import Workload

log = logging.getLogger(__name__)

_VALUES_TO_WHITEN = 2**21
# The number of validation images that are scored in the epochs before the last.
_QUICK_FOR_FAST, _QUICK_AFTER_PROBE = 200, 30


class ImageWorkload(Workload, Generic[S]):
    """The batches, model, loss and validation of a training run with one target per image."""

    def __init__(
        self,
        options: TrainOptions,
        train: ImageDataset,
        classes: Sequence[str],
        validation: ImageEvalSet[S],
        cache: FeatureCache | None = None,
        batched: ImageDataset | None = None,
    ) -> None:
        """Prepare the batches and the model's config.

        Args:
            options: The run's final options.
            train: The training images, which determine the model's config.
            classes: The classes of `train`, in the order of the saved model's outputs.
            validation: The images that are scored after each epoch.
            cache: Features of a frozen backbone that have already been computed.
            batched: The images to draw batches from, if they include more than `train`.
        """
        self._options, self._validation = options, replace(validation, repeated=True)
        self._cache = cache or FeatureCache()
        self._data = TrainingSet(batched or train, options)
        self._config = config_for(options, train, self._data.images, classes)
        self._entries: dict[str, object] = {  # Extra metadata for the model's file.
            "seen": seen_corruptions(train, options),
            "counts": training_counts(train, options),
        }
        if cropping := cropping_of(train):
            self._entries["cropping"] = asdict(cropping)
        self._model: ImageModel | None = None
        # Whether the config has values inherited from the run that --weights names.
        self._adopted = False
        self.precomputes = trains_on_cached_features(options)
        if self.precomputes:
            self._validation = replace(self._validation, suite=None, encode=self._encoded)
        self.loss = LOSSES[options.loss]
        if options.label_smoothing:
            self.loss = partial(cross_entropy, smoothing=options.label_smoothing)
        self.steps_per_epoch = self._data.steps_per_epoch
        self.output_shape = (len(classes),)

    def group_sizes(self) -> list[int]:
        """Return the number of training examples in each group, in the first epoch."""
        return self._data.group_sizes()

    def batches(
        self, epoch: int, *, balanced: bool = False, shard: Shard = SINGLE_PROCESS
    ) -> Iterator[Batch]:
        """Yield this process's `shard` of each training batch of `epoch`.

        If `balanced`, all groups are drawn equally often. A run that trains on cached features gets
        those in place of images.
        """
        batches = self._data.batches(epoch, balanced=balanced, shard=shard, features=self._features)
        return map(self._for_the_loss, batches)

    def probes(self, epoch: int) -> Iterator[Batch]:
        """Yield batches that the model cannot have memorised, to measure each group's loss.

        They hold images that were set aside from training, or else training images with fresh
        noise. They have nothing to do with a linear probe.
        """
        return map(self._for_the_loss, self._data.probes(epoch))

    def examples(self) -> Iterator[Batch]:
        """Yield all training examples in order, in batches without augmentation.

        A two-stage method, such as JTT, uses them to find its first model's errors.
        """
        split = self._data.split
        inputs = self._data.images if self._features is None else self._features.__getitem__
        return (Batch((inputs(ids),), split.targets[ids]) for ids in split.chunks())

    @cached_property
    def _features(self) -> Tensor | None:
        """Return the frozen backbone's training features, or None if the run trains on images.

        They are computed on first use, because a resumed model has loaded its weights by then.
        """
        if not self.precomputes:
            return None
        assert self._model is not None
        split, view = self._data.split, self._training_view()
        return self._cache.features(self._model, self._options, split, view)

    def _training_view(self) -> ImageView:
        """Return the training images to compute features from, corrupted if `--mix` is set."""
        mixed = None if self._options.mix == "none" else self._data.images
        return given_view(self._data.split, mixed)

    def _encoded(self, ids: Tensor) -> Tensor:
        """Return the frozen backbone's features for the validation images `ids`."""
        assert self._model is not None
        split = self._validation.split
        view = given_view(split)._replace(ids=ids)
        return self._cache.features(self._model, self._options, split, view)

    def _for_the_loss(self, batch: Batch) -> Batch:
        """Return `batch` unchanged. A subclass may convert its targets for the loss."""
        return batch

    def new_model(self, *, resuming: bool) -> nn.Module:
        """Build the model to train. When `resuming`, skip loading and initialising its weights."""
        weights = NONE if resuming else self._options.weights
        if weights and is_run_path(weights):
            model = warm_started_model(self._config, self._options, weights)
            self._config, self._adopted = model.config, True
        else:
            model = ImageModel(self._config, starting_network(self._config, weights))
            if self._options.model == FAST and not resuming:
                model.whiten(self._first_images())
        if self._options.freeze:
            model.freeze()
        self._model = model
        return model

    def _first_images(self) -> Tensor:
        """Return the first few batches of images, from which `fast` fits its whitening layer."""
        values = self._options.batch_size * math.prod(self._data.split.shape)
        first = islice(self._data.batches(1), math.ceil(_VALUES_TO_WHITEN / values))
        return torch.cat([batch.views[0].cpu() for batch in first])

    def state_dict(self) -> dict[str, Any]:
        """Return the preprocessing that was inherited from `--weights RUN`, for the checkpoint.

        That is the input mean, standard deviation and network size. For any other run it is {}.
        """
        names = ("mean", "std", "network_size") if self._adopted else ()
        return {name: getattr(self._config, name) for name in names}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Put the preprocessing that `state_dict` returned back into the model's config."""
        self._config, self._adopted = replace(self._config, **state), True

    def validate(self, model: nn.Module, spread: MapFunction) -> Summary:
        """Score `model` on all validation images. `spread` divides the work among the ranks."""
        return self._summary(self._validation, model, spread)

    def quick_validate(self, model: nn.Module, spread: MapFunction) -> Summary:
        """Score `model` on a sample of the validation images, or on all if that is cheap enough."""
        return self._summary(self._sample, model, spread)

    @cached_property
    def _sample(self) -> ImageEvalSet[S]:
        """Return the validation set for `quick_validate`, which is a sample if that saves time.

        For `fast` and after a probe, scoring every image would make an epoch about 50% longer.
        With a small --per-class, it could take longer than the training itself.
        """
        validation, options = self._validation, self._options
        count = _QUICK_AFTER_PROBE if options.probe else _QUICK_FOR_FAST
        is_corrupted = validation.passes > len(validation.split)
        outweighs_training = validation.passes > len(self._data.split)
        is_costly = is_corrupted and (options.probe or options.model == FAST or outweighs_training)
        if not is_costly or len(validation.split) <= count:
            return validation
        log.info("Until the last epoch, %s validation images are scored.", count)
        order = Streams.of(
            torch.arange(len(validation.split)), validation.seed, "glance"
        ).shuffled()
        return replace(validation, split=validation.split.subset(order.argsort() < count))

    def _summary(self, eval_set: ImageEvalSet[S], model: nn.Module, spread: MapFunction) -> Summary:
        """Score `model` on `eval_set` in the run's precision, and return the summary."""
        scored = eval_set.score(in_precision(model, self._options.precision), spread)
        return eval_set.summarise(scored)

    def save(self, folder: Path, weights: Mapping[str, Tensor]) -> None:
        """Write `model.safetensors` in `folder`, with `weights`, the config and the options."""
        write_model(folder, self._options, self._config, weights, self.data_hashes, **self._entries)


def trains_on_cached_features(options: TrainOptions) -> bool:
    """Return whether training can use backbone features that are computed only once.

    That needs a frozen DINOv2 and no augmentation. The method `critic` needs the images themselves,
    and so may a user-defined method.
    """
    if options.is_probe_alone:
        return True
    augmented = options.degrade or options.flip or options.shift
    needs_images = options.method == "critic" or is_import_path(options.method)
    return is_dinov2(options.model) and bool(options.freeze) and not augmented and not needs_images
