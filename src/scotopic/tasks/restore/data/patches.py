"""The training pairs as batches of patches: cut at random, turned, and perhaps corrupted."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from scotopic.corruptions.streams import Streams
from scotopic.corruptions.suite import Suite, suite_for
from scotopic.data.batch import ALONE, Batch, Shard
from scotopic.data.datasets.groups import grouping
from scotopic.data.pixels.arrays import Pixels, to_unit
from scotopic.options.data import ALL
from scotopic.options.train import TrainOptions
from scotopic.tasks.restore.bad_planes import with_sound_neighbours
from scotopic.tasks.restore.data.pairs import Pairs
from scotopic.tasks.restore.data.planes import Planes
from scotopic.tasks.restore.detail import grain
from scotopic.tasks.restore.tone import levelled, levels_of
from scotopic.tasks.restore.windows import window, with_plane
from scotopic.training.sampler import PROBES, draw_corruptions, epoch_order, set_aside

# Shares of the windows that lack neighbours, that skip planes, and that drift. They teach the
# network to use a neighbour only as far as it shows the same.
_SHORT, _SKIPPING, _DRIFTING = 0.1, 0.1, 0.1
_FASTEST = 3  # Pixels a plane.


class Cut(NamedTuple):
    """Where a patch comes from."""

    rows: list[int]  # Of each plane of its window.
    corners: list[tuple[int, int]]
    turn: tuple[bool, bool, bool]  # Whether it is flipped down, flipped across, and transposed.

    def alone(self, row: int | None = None) -> "Cut":
        """Without the neighbours, and perhaps from another `row`."""
        return Cut([self.rows[0] if row is None else row], self.corners[:1], self.turn)


def patch_counts(pairs: Pairs, side: int) -> Tensor:
    """Count the patches [N] that would cover each image. A blank one among noisy ones gets none."""
    counts = -(-pairs.shapes[:, 1:].prod(1) // side**2)
    if pairs.inputs.masks is not None:
        counts[pairs.facts["low"] == pairs.facts["peak"]] = 0
    return torch.from_numpy(counts)


def with_grain(patches: Tensor, grains: Tensor) -> Tensor:
    return torch.cat([patches, grains.expand(-1, 1, *patches.shape[2:])], 1)


class Patches:
    """Inputs and targets have white at 1. A patch's group is its image's, or else its severity."""

    def __init__(self, pairs: Pairs, options: TrainOptions) -> None:
        assert options.patch_size is not None
        self.pairs, self._options, self._side = pairs, options, options.patch_size
        self.shape = (pairs.shape[0], self._side, self._side)
        self._suite = suite_for(options.flat(), self.shape) if options.degrade else None
        self._groups = grouping(pairs, options.groups) if options.groups else None
        simulated = tuple(self._suite.groups) if self._suite else (ALL,)
        self.group_names = self._groups.names if self._groups else simulated
        counts = patch_counts(pairs, self._side)
        self._probed, self._known_grains = torch.arange(len(pairs)), dict[int, Tensor]()
        if options.probing and self._groups:
            probed, trained = set_aside(self._groups.ids, options.benchmark_seed)
            self._probed, counts = self._probed[probed], counts * trained
        self._covering = torch.arange(len(pairs)).repeat_interleave(counts)
        self._count = options.epoch_patches or len(self._covering)
        self.steps_per_epoch = math.ceil(self._count / options.batch_size)

    def group_sizes(self) -> list[int]:
        groups = self._draws(self._images(1), self._streams(self._count, 1))[2]
        return groups.bincount(minlength=len(self.group_names)).tolist()

    def _images(self, epoch: int) -> Tensor:
        """Each patch's image. An epoch that cannot cover them all takes an even sample."""
        total = len(self._covering)
        start = int(self._streams(1, epoch).fork("start").uniform() * total)
        return self._covering[(torch.arange(self._count) * total + start) // self._count % total]

    def batches(
        self, epoch: int, *, balanced: bool = False, shard: Shard = ALONE
    ) -> Iterator[Batch]:
        images, streams = self._images(epoch), self._streams(self._count, epoch)
        drawn = self._draws(images, streams)
        order, draws = epoch_order(streams.shuffled(), drawn[2], streams, balanced=balanced)
        for step in torch.arange(len(order)).tensor_split(self.steps_per_epoch):
            ids, keys = order[shard.of(step)], draws[shard.of(step)]
            batch = self._batch(images[ids], streams[keys], [one[ids] for one in drawn], keys)
            yield replace(batch, place=shard.place(len(step)))

    def probes(self, epoch: int) -> Iterator[Batch]:
        """Patches of the images that were set aside, or under fresh noise of each severity."""
        count = max(len(self._probed) * bool(self._groups), PROBES // 4 * len(self.group_names))
        streams = self._streams(count, epoch).fork("probe")
        order = self._streams(len(self._probed), epoch).fork("probed").shuffled()
        images = self._probed[order[torch.arange(count) % len(order)]]
        drawn = self._draws(images, streams)
        for ids in torch.arange(count).split(self._options.batch_size):
            yield self._batch(images[ids], streams[ids], [one[ids] for one in drawn], ids)

    def _streams(self, count: int, epoch: int) -> Streams:
        return Streams.of(torch.arange(count), self._options.seed, "train", epoch)

    def _draws(self, images: Tensor, streams: Streams) -> tuple[Tensor, Tensor, Tensor]:
        """Each patch's kind of corruption, severity and group."""
        kinds = severities = torch.zeros_like(images)
        if self._suite:
            kinds, severities = draw_corruptions(self._suite, streams, self._options.tilt)
        groups = self._groups.ids[images] if self._groups else Suite.group_of(kinds, severities)
        return kinds, severities, groups

    def _batch(self, images: Tensor, streams: Streams, drawn: list[Tensor], ids: Tensor) -> Batch:
        kinds, severities, groups = drawn
        draws = (streams.fork(name).uniform(5).tolist() for name in ("patch", "window"))
        cuts = [self._cut(*one) for one in zip(images.tolist(), *draws, strict=True)]
        inputs, targets = self._examples(images, cuts, streams)
        if self._options.noisy_targets:
            swapped = (streams.fork("swap").uniform() < 0.5)[:, None, None, None]
            first = inputs[:, : targets.shape[1]]
            inputs, targets = (
                with_plane(inputs, targets.where(swapped, first)),
                first.where(swapped, targets),
            )
        if self._suite:
            light, rest = self.pairs.lit(inputs)
            noisy = self._suite(light, kinds, severities, streams.fork("noise")) + rest
            inputs = noisy.where((severities > 0)[:, None, None, None], inputs)
        return Batch((self._given(inputs, images, streams),), targets, groups, ids=ids)

    def _given(self, inputs: Tensor, images: Tensor, streams: Streams) -> Tensor:
        """A corrupted patch has a grain of its own, and the network measures that."""
        if self._options.brightness != "follow" or self._suite:
            return inputs
        return with_grain(inputs, self._grains(images, streams))

    def _grains(self, images: Tensor, streams: Streams | None = None) -> Tensor:
        """[N, 1, 1, 1]: of the whole images. `streams` vary them, as other scenes would."""
        for index in {*images.tolist()} - self._known_grains.keys():
            whole = to_unit(self.pairs.pixels(index)[0])[None] / self.pairs.levels[0].white
            unmeasured = self.pairs.inputs.unmeasured(int(self.pairs.rows[index]))
            self._known_grains[index] = grain(whole, torch.from_numpy(unmeasured)[None])
        found = torch.cat([self._known_grains[index] for index in images.tolist()])
        return found * 2 ** (streams.fork("grain").uniform(1, 1, 1) - 0.5) if streams else found

    def _examples(self, images: Tensor, cuts: list[Cut], streams: Streams) -> tuple[Tensor, Tensor]:
        inputs, targets = self.pairs.sides
        windows, wanted = self.pairs.in_unit(
            [[self._crop(inputs, cut), self._crop(targets, cut.alone())] for cut in cuts]
        )
        if self.pairs.depth > 1:
            windows = with_sound_neighbours(windows, self.pairs.depth)
        return windows, wanted

    def _cut(self, image: int, draws: list[float], more: list[float]) -> Cut:
        kind, amount, *speeds, backwards = more
        depth, stride = self.pairs.depth, 2 + int(3 * amount) if kind > 1 - _SKIPPING else 1
        line, place = self.pairs.line(image, depth // 2, stride)
        if kind < _SHORT:
            line, place = line[place : place + 1 + (amount > 0.7)], 0
        if backwards < 0.5 and self._options.flip:
            line, place = line[::-1], len(line) - 1 - place
        places = window(torch.tensor(place), len(line), depth)
        room = np.maximum(0, self.pairs.inputs.shapes[line[0], 1:] - self._side)
        speed = _FASTEST * (2 * np.array(speeds) - 1) * (_SHORT <= kind < _SHORT + _DRIFTING)
        drift = np.outer((places - place).numpy(), speed).round()
        drawn = (draws[:2] * (room + 1)).astype(int).tolist()
        corner = self.pairs.inputs.measured_corner(line[place], self._side, drawn)
        corners = np.clip(corner + drift.astype(int), 0, room)
        down, across, transposed = (self._options.flip and one < 0.5 for one in draws[2:])
        rows = [line[place] for place in places.tolist()]
        return Cut(rows, list(map(tuple, corners.tolist())), (down, across, transposed))

    def _crop(self, planes: Planes, cut: Cut) -> Pixels:
        """An image that is smaller than the patch is mirrored to fill it."""
        side, corners = self._side, zip(cut.rows, cut.corners, strict=True)
        crop = np.concatenate([planes.part(row, top, left, side) for row, (top, left) in corners])
        if crop.shape[1:] != (side, side):
            crop = np.pad(crop, [(0, 0), *((0, side - n) for n in crop.shape[1:])], "symmetric")
        down, across, transposed = cut.turn
        crop = crop[:, :: -1 if down else 1, :: -1 if across else 1]
        return crop.swapaxes(1, 2) if transposed else crop


class LevelledPatches(Patches):
    """Each input has the mean 0 and the deviation 1 of its whole image, and its target matches."""

    @cached_property
    def _levels(self) -> Tensor:
        """[N, 2, 2]: of inputs and targets, the shift and the scale."""
        each = torch.arange(len(self.pairs)).split(1)
        return torch.cat([levels_of(*self.pairs.images(ids)) for ids in each])

    def _examples(self, images: Tensor, cuts: list[Cut], streams: Streams) -> tuple[Tensor, Tensor]:
        return levelled(*super()._examples(images, cuts, streams), self._levels[images])
