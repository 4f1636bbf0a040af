"""Build the batches of training images, with their corruptions, flips and shifts."""

import math
from collections.abc import Iterator
from functools import cached_property

import torch
from torch import Tensor

from scotopic.corruptions.streams import Streams
from scotopic.corruptions.suite import Suite, expand_corruption_names, suite_for
from scotopic.data.batch import SINGLE_PROCESS, Batch, Shard, to_device
from scotopic.data.datasets.dataset import ImageDataset
from scotopic.data.datasets.groups import (
    CORRUPTION,
    find_column,
    grouping,
    scoring_columns,
    severities,
    split_unit_column,
    split_unit_ids,
)
from scotopic.data.io.cache import FITS_IN_MEMORY
from scotopic.devices.device import choose_device, device_for_corruption
from scotopic.options.corruptions import SEVERITIES
from scotopic.options.models import FAST
from scotopic.options.train import TrainOptions
from scotopic.runs.results import TrainingCounts
from scotopic.training.sampler import (
    PROBES,
    draw_corruptions,
    epoch_order,
    poisson_severities,
    set_aside,
    shifted,
)

# The number of pixel values that are prepared at a time, for several steps. Each severity has a
# fixed cost in time, and on a GPU it also waits for the device.
_CPU_BLOCK, _GPU_BLOCK = 2**22, 2**26


class TrainingSet:
    """The source of a run's training batches, which it corrupts and augments reproducibly.

    Every random choice depends only on the seed, the epoch and the example. An image's "kind" is
    the index of its corruption in the run's `Suite`.
    """

    def __init__(self, split: ImageDataset, options: TrainOptions) -> None:
        self._options = options
        self._suite = suite_for(options.flat(), split.shape)
        self.split, self.severities = split, severities(split)
        self._groups = grouping(split, options.groups) if options.groups else None
        self.group_names = group_names(split, options)
        self._kinds = _original_kinds(split, self._suite, options)
        self._fits = len(split) * math.prod(split.shape) <= FITS_IN_MEMORY
        self._mixed: Tensor | None = None
        if options.mix == "poisson":
            self.severities = poisson_severities(split.labels, options.benchmark_seed)
            # The images are kept as float32, because degrading them further needs their photon
            # counts, and 8 bits cannot hold a count of 500.
            self._mixed = self._all_images("cpu") if self._fits else None
        self._trained = torch.ones(len(split), dtype=torch.bool)
        self._set_aside: Tensor | None = None
        if options.probing and (self._groups or not self._suite or self.severities.all()):
            unit = split_unit_column(split, options.split_by) if options.keep_together else None
            self._set_aside, self._trained = set_aside(
                self._original_groups(), options.benchmark_seed, split_unit_ids(split, unit)
            )
        self.steps_per_epoch = math.ceil(int(self._trained.sum()) / options.batch_size)

    def images(self, ids: Tensor) -> Tensor:
        """Return the images `ids` before augmentation, with the fixed corruption of --mix if any.

        If the mixed images are too large to keep in memory, they are corrupted again with the same
        noise.
        """
        if self._mixed is not None:
            return self._mixed[ids]
        images = self.split.images(ids)
        if self._suite is None or self._options.mix != "poisson":
            return images
        streams = Streams.of(ids, self._options.benchmark_seed, "freeze")
        return self._suite(images, self._kinds[ids], self.severities[ids], streams)

    def group_sizes(self) -> list[int]:
        """Return the number of training images in each group, in the first epoch."""
        return self._draws(1)[2][self._trained].bincount(minlength=len(self.group_names)).tolist()

    def probes(self, epoch: int) -> Iterator[Batch]:
        """Yield batches on which to measure each group's loss, for a method's group weights.

        These are the images that were held out from training, if there are any. Otherwise they are
        clean training images with fresh noise at each severity.
        """
        labels, size = self.split.targets, self._options.batch_size
        if self._set_aside is not None:
            for ids in self._set_aside.nonzero()[:, 0].split(size):
                yield from self._held_out_probes(ids, epoch)
            return
        assert self._suite is not None
        streams = self._streams(epoch).fork("probe")
        order = streams.shuffled()
        for ids in order[self.severities[order] == 0][:PROBES].split(size):
            for group, (corrupter, severity) in enumerate(self._suite.groups.values()):
                noise = streams.fork(group)[ids]
                images = corrupter(self.images(ids), torch.full_like(ids, severity), noise)
                yield Batch((images,), labels[ids], torch.full_like(ids, group))

    def _held_out_probes(self, ids: Tensor, epoch: int) -> Iterator[Batch]:
        """Yield batches of the held-out images `ids`, on which to measure each group's loss.

        If the groups are the severities of --degrade, there is a batch for each severity from 1 to
        5. Otherwise there is one batch, of the images as they are.
        """
        images, labels, suite = self.images(ids), self.split.targets[ids], self._suite
        if self._groups or not (suite and self._options.degrade):
            yield Batch((images,), labels, self._original_groups()[ids])
            return
        kinds, original, streams = self._kinds[ids], self.severities[ids], self._streams(epoch)[ids]
        for wanted in range(1, SEVERITIES):
            reached = suite.reachable(kinds, original, torch.full_like(original, wanted))
            darker = suite(images, kinds, reached, streams.fork("probe").fork(wanted), original)
            yield Batch((darker,), labels, Suite.group_of(kinds, reached))

    def _original_groups(self) -> Tensor:
        """Return each image's group [N] before any random degrading."""
        return self._groups.ids if self._groups else Suite.group_of(self._kinds, self.severities)

    def batches(
        self,
        epoch: int,
        *,
        balanced: bool = False,
        shard: Shard = SINGLE_PROCESS,
        features: Tensor | None = None,
    ) -> Iterator[Batch]:
        """Yield this process's `shard` of each training batch of `epoch`.

        Each image appears once. If `balanced`, the same number of images is drawn from the groups
        in turn instead. The groups are the user's, or else the corruptions and severities. If
        `features` [N, F] are given, the batches hold those in place of the images.

        Batch sizes differ by one at most. A last batch of a few images would take a full step on a
        noisy gradient, and disturb BatchNorm's statistics just before validation.
        """
        streams, (kinds, reached, groups) = self._streams(epoch), self._draws(epoch)
        order = streams.shuffled()
        order, draws = epoch_order(order[self._trained[order]], groups, streams, balanced=balanced)
        steps = torch.arange(len(order)).tensor_split(self.steps_per_epoch)
        values = math.ceil(len(steps[0]) / shard.size) * math.prod(self.split.shape)
        steps_per_block = max(
            1, (_CPU_BLOCK if self._augment_device == "cpu" else _GPU_BLOCK) // values
        )
        for start in range(0, len(steps), steps_per_block):
            block = steps[start : start + steps_per_block]
            parts = list(map(shard.of, block))
            rows = torch.cat(parts)
            ids = order[rows]
            if features is None:
                inputs = self._augment(ids, kinds[ids], reached[ids], streams[draws[rows]], epoch)
            else:
                inputs = features[ids]
            for step, part, images in zip(
                block, parts, inputs.split([*map(len, parts)]), strict=True
            ):
                ids, place = order[part], shard.place(len(step))
                yield Batch((images,), self.split.targets[ids], groups[ids], ids=ids, place=place)

    def _augment(
        self, ids: Tensor, kinds: Tensor, reached: Tensor, streams: Streams, epoch: int
    ) -> Tensor:
        """Return the images `ids`, degraded to the severities `reached`, flipped and shifted.

        Each of these happens only if the options ask for it. `kinds` [N] holds the index of each
        image's corruption.
        """
        device, options = self._augment_device, self._options
        gpu_images = self._gpu_images
        images = to_device(self.images(ids), device) if gpu_images is None else gpu_images[ids]
        if self._suite and options.degrade:
            noise = Streams(to_device(streams.fork("noise").keys, device))
            images = self._suite(images, kinds, reached, noise, self.severities[ids])
        if options.flip:
            rows = to_device(self._flip_mask(ids, streams, epoch).nonzero()[:, 0], device)
            images.index_copy_(0, rows, images.index_select(0, rows).flip(3))
        return shifted(images, options.shift, streams.fork("shift")) if options.shift else images

    def _flip_mask(self, ids: Tensor, streams: Streams, epoch: int) -> Tensor:
        """Return a mask [N] of the images to flip horizontally in `epoch`.

        For the model `fast`, each image alternates between epochs. It trains for so few that random
        flips would show some images in only one orientation.
        """
        if self._options.model != FAST:
            return streams.fork("flip").uniform() < 0.5
        return (Streams.of(ids, self._options.seed, "flip").uniform() < 0.5) ^ bool(epoch % 2)

    @cached_property
    def _augment_device(self) -> str:
        """Return the device on which images are augmented: the model's, or the CPU for MPS."""
        return str(device_for_corruption(torch.device(choose_device(self._options.device))))

    @cached_property
    def _gpu_images(self) -> Tensor | None:
        """Return all images as one tensor on the GPU, or None on a CPU or if they are too large."""
        if self._augment_device == "cpu" or not self._fits:
            return None
        return self._all_images(self._augment_device)

    def _all_images(self, device: str) -> Tensor:
        """Load all training images, before augmentation, into one tensor on `device`."""
        images = torch.empty(len(self.split), *self.split.shape, device=device)
        for ids in self.split.chunks():
            images[ids] = self.images(ids).to(device)
        return images

    def _streams(self, epoch: int) -> Streams:
        """Return a random stream for each training image, for the given `epoch`."""
        return Streams.of(torch.arange(len(self.split)), self._options.seed, "train", epoch)

    def _draws(self, epoch: int) -> tuple[Tensor, Tensor, Tensor]:
        """Return each image's corruption index, severity and group in `epoch`, each as [N]."""
        kinds, reached = self._kinds, self.severities
        if self._suite and self._options.degrade:
            streams = self._streams(epoch)
            drawn, wanted = draw_corruptions(self._suite, streams, self._options.tilt)
            wanted = wanted.where(streams.fork("spare").uniform() >= self._options.spare, 0)
            kinds = kinds.where(reached > 0, drawn)
            reached = self._suite.reachable(kinds, reached, wanted)
        return kinds, reached, self._groups.ids if self._groups else Suite.group_of(kinds, reached)


def group_names(split: ImageDataset, options: TrainOptions) -> tuple[str, ...]:
    """Return the names of the training groups of `split`, in the order of a method's weights."""
    if options.groups:
        return grouping(split, options.groups).names
    suite = suite_for(options.flat(), split.shape)
    return tuple(suite.groups if suite else map(str, range(SEVERITIES)))


def seen_corruptions(split: ImageDataset, options: TrainOptions) -> list[str]:
    """Return the corruptions that training applies, or that the data says its images have."""
    suite, names = suite_for(options.flat(), split.shape), find_column(split.columns, CORRUPTION)
    applied = suite.corrupters if suite and (options.degrade or options.mix != "none") else ()
    marked = [] if names is None else names[severities(split).numpy() > 0].tolist()
    return sorted({*applied, *marked})


def _original_kinds(split: ImageDataset, suite: Suite | None, options: TrainOptions) -> Tensor:
    """Return the index [N] in `suite` of the corruption that each image starts with.

    Under --mix poisson it is drawn at random. Otherwise it comes from the data's corruption column,
    and defaults to the first.
    """
    if suite and options.mix == "poisson":
        ids = torch.arange(len(split))
        return suite.draw(Streams.of(ids, options.benchmark_seed, "mix", "corruption"))
    names = find_column(split.columns, CORRUPTION)
    if suite is None or names is None:
        return torch.zeros_like(split.labels)
    kinds = {name: kind for kind, name in enumerate(suite.corrupters)}
    return torch.tensor([kinds.get(name, 0) for name in names.tolist()])


def training_counts(train: ImageDataset, options: TrainOptions) -> TrainingCounts:
    """Count the training images in each class and in each group.

    If no column defines groups, they are the fixed severities of --mix poisson, if there are any.
    """
    by, groups = scoring_columns(train, options.groups), {}
    if by:
        groups = grouping(train, by).counts()
    elif options.mix == "poisson" and len(expand_corruption_names(options.corruption)) == 1:
        counts = poisson_severities(train.labels, options.benchmark_seed).bincount().tolist()
        groups = {str(severity): count for severity, count in enumerate(counts)}
    return {"classes": train.counts(), "by": list(by), "groups": groups}
