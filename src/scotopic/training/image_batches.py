"""The training images as a method sees them: mixed once, then degraded and moved by the batch."""

import math
from collections.abc import Iterator
from functools import cached_property

import torch
from torch import Tensor

from scotopic.corruptions.streams import Streams
from scotopic.corruptions.suite import Suite, expanded, suite_for
from scotopic.data.batch import ALONE, Batch, Shard, moved
from scotopic.data.datasets.dataset import ImageDataset
from scotopic.data.datasets.groups import (
    CORRUPTION,
    find_column,
    grouping,
    scoring_columns,
    severities,
    unit_of,
    units_of,
)
from scotopic.data.io.cache import FITS_IN_MEMORY
from scotopic.devices.device import choose_device, corrupting_device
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

# The values that are prepared at once, for several steps. Each severity costs some fixed time, and
# on a GPU a wait for the device.
_CPU_BLOCK, _GPU_BLOCK = 2**22, 2**26


class TrainingSet:
    """Every random choice depends on the seed, the epoch and the example, and on nothing else."""

    def __init__(self, split: ImageDataset, options: TrainOptions) -> None:
        self._options = options
        self._suite = suite_for(options.flat(), split.shape)
        self.split, self.severities = split, severities(split)
        self._groups = grouping(split, options.groups) if options.groups else None
        self.group_names = group_names(split, options)
        self._kinds = _own_kinds(split, self._suite, options)
        self._fits = len(split) * math.prod(split.shape) <= FITS_IN_MEMORY
        self._mixed: Tensor | None = None
        if options.mix == "poisson":
            self.severities = poisson_severities(split.labels, options.benchmark_seed)
            # As float32: thinning needs the photon counts back, and 8 bits cannot hold 500.
            self._mixed = self._all_images("cpu") if self._fits else None
        self._trained = torch.ones(len(split), dtype=torch.bool)
        self._set_aside: Tensor | None = None
        if options.probing and (self._groups or not self._suite or self.severities.all()):
            unit = unit_of(split, options.split_by) if options.keep_together else None
            self._set_aside, self._trained = set_aside(
                self._own_groups(), options.benchmark_seed, units_of(split, unit)
            )
        self.steps_per_epoch = math.ceil(int(self._trained.sum()) / options.batch_size)

    def images(self, ids: Tensor) -> Tensor:
        """Before degrading. A mix that is too large to keep is drawn again, with the same noise."""
        if self._mixed is not None:
            return self._mixed[ids]
        images = self.split.images(ids)
        if self._suite is None or self._options.mix != "poisson":
            return images
        streams = Streams.of(ids, self._options.benchmark_seed, "freeze")
        return self._suite(images, self._kinds[ids], self.severities[ids], streams)

    def group_sizes(self) -> list[int]:
        """How many images each group has in the first epoch."""
        return self._draws(1)[2][self._trained].bincount(minlength=len(self.group_names)).tolist()

    def probes(self, epoch: int) -> Iterator[Batch]:
        """Well-lit images under fresh noise of each severity; or else images never trained on."""
        labels, size = self.split.targets, self._options.batch_size
        if self._set_aside is not None:
            for ids in self._set_aside.nonzero()[:, 0].split(size):
                yield from self._probes_of(ids, epoch)
            return
        assert self._suite is not None
        streams = self._streams(epoch).fork("probe")
        order = streams.shuffled()
        for ids in order[self.severities[order] == 0][:PROBES].split(size):
            for group, (corrupter, severity) in enumerate(self._suite.groups.values()):
                noise = streams.fork(group)[ids]
                images = corrupter(self.images(ids), torch.full_like(ids, severity), noise)
                yield Batch((images,), labels[ids], torch.full_like(ids, group))

    def _probes_of(self, ids: Tensor, epoch: int) -> Iterator[Batch]:
        """Images that were set aside. Where degrading makes the groups, once for each severity."""
        images, labels, suite = self.images(ids), self.split.targets[ids], self._suite
        if self._groups or not (suite and self._options.degrade):
            yield Batch((images,), labels, self._own_groups()[ids])
            return
        kinds, own, streams = self._kinds[ids], self.severities[ids], self._streams(epoch)[ids]
        for wanted in range(1, SEVERITIES):
            reached = suite.reachable(kinds, own, torch.full_like(own, wanted))
            darker = suite(images, kinds, reached, streams.fork("probe").fork(wanted), own)
            yield Batch((darker,), labels, Suite.group_of(kinds, reached))

    def _own_groups(self) -> Tensor:
        return self._groups.ids if self._groups else Suite.group_of(self._kinds, self.severities)

    def batches(
        self,
        epoch: int,
        *,
        balanced: bool = False,
        shard: Shard = ALONE,
        features: Tensor | None = None,
    ) -> Iterator[Batch]:
        """Each image once; or if `balanced`, as many draws, from each group in turn.

        The groups are the user's, or else the corruptions and severities. Batch sizes differ by
        one at most: a last batch of a few images would take a full step on a noisy gradient, and
        upset BatchNorm's statistics just before validation.

        `features` [N, F] stand in for the images.
        """
        streams, (kinds, reached, groups) = self._streams(epoch), self._draws(epoch)
        order = streams.shuffled()
        order, draws = epoch_order(order[self._trained[order]], groups, streams, balanced=balanced)
        steps = torch.arange(len(order)).tensor_split(self.steps_per_epoch)
        values = math.ceil(len(steps[0]) / shard.size) * math.prod(self.split.shape)
        at_once = max(1, (_CPU_BLOCK if self._augment_device == "cpu" else _GPU_BLOCK) // values)
        for start in range(0, len(steps), at_once):
            block = steps[start : start + at_once]
            parts = list(map(shard.of, block))
            rows = torch.cat(parts)
            ids = order[rows]
            if features is None:
                made = self._varied(ids, kinds[ids], reached[ids], streams[draws[rows]], epoch)
            else:
                made = features[ids]
            for step, part, images in zip(
                block, parts, made.split([*map(len, parts)]), strict=True
            ):
                ids, place = order[part], shard.place(len(step))
                yield Batch((images,), self.split.targets[ids], groups[ids], ids=ids, place=place)

    def _varied(
        self, ids: Tensor, kinds: Tensor, reached: Tensor, streams: Streams, epoch: int
    ) -> Tensor:
        """The images `ids`: degraded, mirrored and moved."""
        device, options = self._augment_device, self._options
        held = self._on_the_gpu
        images = moved(self.images(ids), device) if held is None else held[ids]
        if self._suite and options.degrade:
            noise = Streams(moved(streams.fork("noise").keys, device))
            images = self._suite(images, kinds, reached, noise, self.severities[ids])
        if options.flip:
            rows = moved(self._mirrored(ids, streams, epoch).nonzero()[:, 0], device)
            images.index_copy_(0, rows, images.index_select(0, rows).flip(3))
        return shifted(images, options.shift, streams.fork("shift")) if options.shift else images

    def _mirrored(self, ids: Tensor, streams: Streams, epoch: int) -> Tensor:
        """A mask [N]. In the few epochs of `fast`, chance would show some images from one side."""
        if self._options.model != FAST:
            return streams.fork("flip").uniform() < 0.5
        return (Streams.of(ids, self._options.seed, "flip").uniform() < 0.5) ^ bool(epoch % 2)

    @cached_property
    def _augment_device(self) -> str:
        return str(corrupting_device(torch.device(choose_device(self._options.device))))

    @cached_property
    def _on_the_gpu(self) -> Tensor | None:
        if self._augment_device == "cpu" or not self._fits:
            return None
        return self._all_images(self._augment_device)

    def _all_images(self, device: str) -> Tensor:
        images = torch.empty(len(self.split), *self.split.shape, device=device)
        for ids in self.split.chunks():
            images[ids] = self.images(ids).to(device)
        return images

    def _streams(self, epoch: int) -> Streams:
        return Streams.of(torch.arange(len(self.split)), self._options.seed, "train", epoch)

    def _draws(self, epoch: int) -> tuple[Tensor, Tensor, Tensor]:
        """Each image's kind of corruption, severity and group in `epoch`, each [N]."""
        kinds, reached = self._kinds, self.severities
        if self._suite and self._options.degrade:
            streams = self._streams(epoch)
            drawn, wanted = draw_corruptions(self._suite, streams, self._options.tilt)
            wanted = wanted.where(streams.fork("spare").uniform() >= self._options.spare, 0)
            kinds = kinds.where(reached > 0, drawn)
            reached = self._suite.reachable(kinds, reached, wanted)
        return kinds, reached, self._groups.ids if self._groups else Suite.group_of(kinds, reached)


def group_names(split: ImageDataset, options: TrainOptions) -> tuple[str, ...]:
    """The groups that training on `split` has, in the order of a method's weights."""
    if options.groups:
        return grouping(split, options.groups).names
    suite = suite_for(options.flat(), split.shape)
    return tuple(suite.groups if suite else map(str, range(SEVERITIES)))


def seen_corruptions(split: ImageDataset, options: TrainOptions) -> list[str]:
    """Those that training applies, and those that its dark files are marked with."""
    suite, names = suite_for(options.flat(), split.shape), find_column(split.columns, CORRUPTION)
    applied = suite.corrupters if suite and (options.degrade or options.mix != "none") else ()
    marked = [] if names is None else names[severities(split).numpy() > 0].tolist()
    return sorted({*applied, *marked})


def _own_kinds(split: ImageDataset, suite: Suite | None, options: TrainOptions) -> Tensor:
    """Which of the suite each image's own severity is of, [N]. Unless the data says, the first."""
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

    Without columns the groups are the frozen severities of --mix poisson, if there are any.
    """
    by, groups = scoring_columns(train, options.groups), {}
    if by:
        groups = grouping(train, by).counts()
    elif options.mix == "poisson" and len(expanded(options.corruption)) == 1:
        counts = poisson_severities(train.labels, options.benchmark_seed).bincount().tolist()
        groups = {str(severity): count for severity, count in enumerate(counts)}
    return {"classes": train.counts(), "by": list(by), "groups": groups}
