"""Short training runs on a sample of the data. Like the full run, they are seeded."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from scotopic.corruptions.streams import Streams
from scotopic.corruptions.suite import corrupter_for
from scotopic.data.batch import to_device
from scotopic.data.datasets.dataset import ImageDataset
from scotopic.data.datasets.groups import find_column
from scotopic.data.pixels.resizing import shrunk_size
from scotopic.data.pixels.tensors import stretched
from scotopic.data.splits.samples import sample
from scotopic.devices.precision import in_precision
from scotopic.evaluation.labels import LabelEvalSet
from scotopic.methods.registry import method_defaults
from scotopic.options.checks import Options
from scotopic.options.data import NONE
from scotopic.options.models import SMALL
from scotopic.options.noise import NIGHT
from scotopic.options.train import TrainOptions
from scotopic.planning.recipes import TrainingData, resolve
from scotopic.status import tracked
from scotopic.tasks.classify.outline import RECIPE
from scotopic.tasks.classify.workload import Classification
from scotopic.training.distributed.cluster import Cluster
from scotopic.training.learner import Learner
from scotopic.training.loop import method_for
from scotopic.training.probe.features import FeatureCache

View = Callable[[Tensor, Tensor], Tensor]  # From images and their ids to the images to score.

STEPS, _FEWEST_STEPS = 200, 50
_SIDE, _BATCH = 32, 64
_MOST_TRAINED, _MOST_SCORED = 6400, 600  # The most images that a trial trains on, and scores.


def as_given(images: Tensor, ids: Tensor) -> Tensor:
    """Return `images` unchanged. This is the default `View`."""
    return images


def mirrored(images: Tensor, ids: Tensor) -> Tensor:
    """Flip `images` [N, C, H, W] from left to right. `ids` is unused, but a `View` takes it."""
    return images.flip(3)


def darkened(severity: int) -> View:
    """Return a function of images and their ids that applies simulated night at `severity`."""
    night = corrupter_for(NIGHT, "cifar")
    return lambda images, ids: night(
        images, torch.full_like(ids, severity), Streams.of(ids, 0, "trial", severity)
    )


@dataclass(frozen=True)
class Trial:
    """A model from a short training run, with the options that it was trained with."""

    model: nn.Module
    options: TrainOptions

    @torch.no_grad()
    def predict(self, images: Tensor) -> Tensor:
        """Run the model on `images` [N, C, H, W] of any size, and return the logits on the CPU."""
        model = in_precision(self.model.eval(), self.options.precision)
        logits: Tensor = model(to_device(images, self.options.device))
        return logits.cpu()

    def logits(self, split: ImageDataset, view: View = as_given) -> Tensor:
        """Return the logits for all of `split`, with each batch transformed by `view`."""
        return torch.cat([self.predict(view(split.images(ids), ids)) for ids in split.chunks()])

    def hits(self, split: ImageDataset, view: View = as_given) -> Tensor:
        """Return 1 for each image of `split` that is labelled correctly under `view`, else 0."""
        return (self.logits(split, view).argmax(1) == split.labels).float()


def run_trial(
    train: ImageDataset,
    run: TrainOptions,
    steps: int,
    method: str = "erm",
    cache: FeatureCache | None = None,
    **given: Any,
) -> Trial:
    """Train a model for about `steps` steps, and return it with its options.

    The default recipe is used, with the options `given` on top and the device and seed of `run`.
    """
    inherited = {"seed": run.benchmark_seed, "device": run.device, "ladder": run.ladder or "cifar"}
    given = {"corruption": NIGHT, "flip": False, "compile": False, **inherited, **given}
    if run.robust_light is False:
        given["robust_light"] = False
    if given["corruption"] == NONE:
        del given["ladder"]
    facts = TrainingData(len(train), math.prod(train.shape[1:]))
    steps_per_epoch = math.ceil(len(train) / resolve(RECIPE, given, facts).batch_size)
    options = resolve(RECIPE, given | {"epochs": math.ceil(steps / steps_per_epoch)}, facts)
    options = replace(options, method=method, method_options=method_defaults(method))
    unused = LabelEvalSet(train, None, 0, "trial")
    task = Classification(options, train, train.classes, unused, cache=cache)
    stepper = method_for(options, task)
    learner = Learner(options, task, stepper, Cluster())
    for epoch in tracked(range(1, options.epochs + 1), f"Trying {options.model} in a short run"):
        batches = task.batches(epoch, balanced=stepper.balanced)
        learner.train_epoch(batches, epoch, options.epochs, steps_per_epoch)
    return Trial(learner.model, options)


def shrunk(split: ImageDataset, side: int, columns: Sequence[str] = ()) -> ImageDataset:
    """Copy `split` into memory with no side above `side`. It keeps only the named `columns`."""
    size = shrunk_size(split.shape[1:], side)
    pixels = torch.cat([stretched(split.images(ids), size) for ids in split.chunks()]).numpy()
    store = replace(split.store, pixels=pixels, facts=split.facts, headers=split.headers)
    store = replace(store, proportions=None)
    by_name = {name: find_column(split.columns, name) for name in columns}
    kept = {name: values for name, values in by_name.items() if values is not None}
    return replace(split, store=store, rows=np.arange(len(split)), whites=None, columns=kept)


class SmallTrials:
    """A cache of short training runs on thumbnails. Each is run when it is first requested."""

    def __init__(
        self, train: ImageDataset, val: ImageDataset, run: TrainOptions, columns: Sequence[str] = ()
    ) -> None:
        self._train, self._val, self._run, self._columns = train, val, run, columns
        self._done: dict[str, Trial] = {}
        whole = run.epochs * math.ceil(len(train) / run.batch_size)
        self.steps = max(_FEWEST_STEPS, min(STEPS, whole))

    @cached_property
    def train(self) -> ImageDataset:
        """Return a sample of the training images, shrunk to at most 32 pixels each way."""
        return shrunk(
            sample(self._train, _MOST_TRAINED, self._run.benchmark_seed), _SIDE, self._columns
        )

    @cached_property
    def seen(self) -> ImageDataset:
        """Return a sample of the trials' training images, for measuring training accuracy."""
        return sample(self.train, _MOST_SCORED, self._run.benchmark_seed)

    @cached_property
    def val(self) -> ImageDataset:
        """Return a sample of the validation images, shrunk to at most 32 pixels each way."""
        return shrunk(
            sample(self._val, _MOST_SCORED, self._run.benchmark_seed), _SIDE, self._columns
        )

    def of(self, given: Options, *, long: bool = False, model: str = SMALL) -> Trial:
        """Train `model` briefly with the options `given`, or return the cached trial.

        `long` triples the number of steps.
        """
        key, steps = repr((sorted(given.items()), long, model)), self.steps * (3 if long else 1)
        if key not in self._done:
            recipe: Options = {"model": model, "batch_size": min(_BATCH, self._run.batch_size)}
            if model == SMALL:
                recipe = {**recipe, "lr": 0.05}
            self._done[key] = run_trial(self.train, self._run, steps, **recipe, **given)
        return self._done[key]


# The options of the baseline trial, which neither corrects the exposure nor corrupts the images.
PLAIN = {"exposure": "none", "degrade": False}
