"""Make training batches of patches, which are randomly cropped, flipped and perhaps corrupted."""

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
from scotopic.data.batch import SINGLE_PROCESS, Batch, Shard
from scotopic.data.datasets.groups import grouping
from scotopic.data.pixels.arrays import Pixels, to_unit
from scotopic.options.data import ALL
from scotopic.options.train import TrainOptions
from scotopic.tasks.restore.bad_planes import repair_neighbours
from scotopic.tasks.restore.data.pairs import Pairs
from scotopic.tasks.restore.data.planes import Planes
from scotopic.tasks.restore.detail import grain
from scotopic.tasks.restore.tone import brightness_levels, normalise_brightness
from scotopic.tasks.restore.windows import window, with_plane
from scotopic.training.sampler import PROBES, draw_corruptions, epoch_order, set_aside

# The fractions of windows that lack neighbours, that skip planes, and that drift sideways. These
# augmentations teach the network to use a neighbour only as far as it shows the same scene.
_SHORT, _SKIPPING, _DRIFTING = 0.1, 0.1, 0.1
_FASTEST_DRIFT = 3  # The fastest drift, in pixels per plane.


class Cut(NamedTuple):
    """The position and orientation of one training patch in its source planes."""

    rows: list[int]  # The index in `Planes` of each plane of the patch's window.
    corners: list[tuple[int, int]]  # The top and left of the crop in each of those planes.
    # Whether the patch is flipped vertically, flipped horizontally, and transposed.
    turn: tuple[bool, bool, bool]

    def alone(self, row: int | None = None) -> "Cut":
        """Return the same crop without the neighbouring planes, taken from plane `row` if given."""
        return Cut([self.rows[0] if row is None else row], self.corners[:1], self.turn)


def patch_counts(pairs: Pairs, side: int) -> Tensor:
    """Return each image's area in patches of `side` × `side` pixels, rounded up, as [N].

    When training on noisy images alone, a blank image gets 0.
    """
    counts = -(-pairs.shapes[:, 1:].prod(1) // side**2)
    if pairs.inputs.masks is not None:
        counts[pairs.facts["low"] == pairs.facts["peak"]] = 0
    return torch.from_numpy(counts)


def with_grain(patches: Tensor, grains: Tensor) -> Tensor:
    """Append `grains` [N, 1, 1, 1] to `patches` [N, C, H, W] as one more, constant channel.

    A grain is the amplitude of the finest detail, mostly noise, in the patch's whole image.
    """
    return torch.cat([patches, grains.expand(-1, 1, *patches.shape[2:])], 1)


class Patches:
    """A sampler that cuts batches of random input and target patches from the training pairs.

    The patches are scaled so that white is 1. A patch belongs to the group of its image, or if the
    data has no groups, to that of its simulated severity.
    """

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
        """Return the number of patches that each group has in the first epoch."""
        groups = self._draws(self._images(1), self._streams(self._count, 1))[2]
        return groups.bincount(minlength=len(self.group_names)).tolist()

    def _images(self, epoch: int) -> Tensor:
        """Return the index of the source image of each patch in `epoch`.

        Images get patches in proportion to their area. An epoch with too few patches to cover them
        all takes an evenly spaced sample.
        """
        total = len(self._covering)
        start = int(self._streams(1, epoch).fork("start").uniform() * total)
        return self._covering[(torch.arange(self._count) * total + start) // self._count % total]

    def batches(
        self, epoch: int, *, balanced: bool = False, shard: Shard = SINGLE_PROCESS
    ) -> Iterator[Batch]:
        """Yield the shuffled training batches of one epoch.

        With `balanced`, the groups are sampled equally. `shard` selects this process's part of each
        batch.
        """
        images, streams = self._images(epoch), self._streams(self._count, epoch)
        drawn = self._draws(images, streams)
        order, draws = epoch_order(streams.shuffled(), drawn[2], streams, balanced=balanced)
        for step in torch.arange(len(order)).tensor_split(self.steps_per_epoch):
            ids, keys = order[shard.of(step)], draws[shard.of(step)]
            batch = self._batch(images[ids], streams[keys], [values[ids] for values in drawn], keys)
            yield replace(batch, place=shard.place(len(step)))

    def probes(self, epoch: int) -> Iterator[Batch]:
        """Yield the batches on which a method measures each group's loss without training.

        With real groups they come from images that were set aside. Otherwise they are training
        images with fresh simulated noise.
        """
        count = max(len(self._probed) if self._groups else 0, PROBES // 4 * len(self.group_names))
        streams = self._streams(count, epoch).fork("probe")
        order = self._streams(len(self._probed), epoch).fork("probed").shuffled()
        images = self._probed[order[torch.arange(count) % len(order)]]
        drawn = self._draws(images, streams)
        for ids in torch.arange(count).split(self._options.batch_size):
            yield self._batch(images[ids], streams[ids], [values[ids] for values in drawn], ids)

    def _streams(self, count: int, epoch: int) -> Streams:
        """Return a reproducible random stream for each of `count` patches in `epoch`."""
        return Streams.of(torch.arange(count), self._options.seed, "train", epoch)

    def _draws(self, images: Tensor, streams: Streams) -> tuple[Tensor, Tensor, Tensor]:
        """Draw each patch's kind of corruption and severity, and return them with its group."""
        kinds = severities = torch.zeros_like(images)
        if self._suite:
            kinds, severities = draw_corruptions(self._suite, streams, self._options.tilt)
        groups = self._groups.ids[images] if self._groups else Suite.group_of(kinds, severities)
        return kinds, severities, groups

    def _batch(self, images: Tensor, streams: Streams, drawn: list[Tensor], ids: Tensor) -> Batch:
        """Cut one patch from each of `images`, corrupt it if required, and return the batch.

        `drawn` holds the patches' results from `_draws`. If the targets are noisy too, input and
        target are swapped in half of the patches.
        """
        kinds, severities, groups = drawn
        draws = (streams.fork(name).uniform(5).tolist() for name in ("patch", "window"))
        cuts = [self._cut(*arguments) for arguments in zip(images.tolist(), *draws, strict=True)]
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
        return Batch((self._network_inputs(inputs, images, streams),), targets, groups, ids=ids)

    def _network_inputs(self, inputs: Tensor, images: Tensor, streams: Streams) -> Tensor:
        """Return the patches `inputs`, with a channel for their noise level if the model needs it.

        The level is the `grain` of the whole source `images`. It is added only with `--brightness
        follow`, and not to corrupted patches, whose own grain the network measures itself.
        """
        if self._options.brightness != "follow" or self._suite:
            return inputs
        return with_grain(inputs, self._grains(images, streams))

    def _grains(self, images: Tensor, streams: Streams | None = None) -> Tensor:
        """Return the `grain` (roughly the noise level) [N, 1, 1, 1] of the images with these ids.

        It is measured on the whole image, and cached. With `streams`, each is scaled randomly by up
        to √2 either way, as it would vary between scenes.
        """
        for index in {*images.tolist()} - self._known_grains.keys():
            whole = to_unit(self.pairs.pixels(index)[0])[None] / self.pairs.levels[0].white
            unmeasured = self.pairs.inputs.unmeasured(int(self.pairs.rows[index]))
            self._known_grains[index] = grain(whole, torch.from_numpy(unmeasured)[None])
        grains = torch.cat([self._known_grains[index] for index in images.tolist()])
        return grains * 2 ** (streams.fork("grain").uniform(1, 1, 1) - 0.5) if streams else grains

    def _examples(self, images: Tensor, cuts: list[Cut], streams: Streams) -> tuple[Tensor, Tensor]:
        """Crop the input windows and the targets at `cuts`, and scale them so that white is 1.

        A window is a patch with its neighbouring planes, and faulty neighbours are repaired.
        `images` and `streams` are used only by subclasses.
        """
        inputs, targets = self.pairs.sides
        windows, target_patches = self.pairs.in_unit(
            [[self._crop(inputs, cut), self._crop(targets, cut.alone())] for cut in cuts]
        )
        if self.pairs.depth > 1:
            windows = repair_neighbours(windows, self.pairs.depth)
        return windows, target_patches

    def _cut(self, image: int, draws: list[float], window_draws: list[float]) -> Cut:
        """Choose the planes, position and orientation of one patch of `image`.

        `draws` are five uniform random numbers for the position and the flips, and `window_draws`
        five more for the augmentation of the neighbouring planes.
        """
        kind, amount, *speeds, backwards = window_draws
        depth, stride = self.pairs.depth, 2 + int(3 * amount) if kind > 1 - _SKIPPING else 1
        line, place = self.pairs.line(image, depth // 2, stride)
        if kind < _SHORT:
            line, place = line[place : place + 1 + (amount > 0.7)], 0
        if backwards < 0.5 and self._options.flip:
            line, place = line[::-1], len(line) - 1 - place
        places = window(torch.tensor(place), len(line), depth)
        room = np.maximum(0, self.pairs.inputs.shapes[line[0], 1:] - self._side)
        speed = _FASTEST_DRIFT * (2 * np.array(speeds) - 1) * (_SHORT <= kind < _SHORT + _DRIFTING)
        drift = np.outer((places - place).numpy(), speed).round()
        drawn = (draws[:2] * (room + 1)).astype(int).tolist()
        corner = self.pairs.inputs.measured_corner(line[place], self._side, drawn)
        corners = np.clip(corner + drift.astype(int), 0, room)
        down, across, transposed = (self._options.flip and draw < 0.5 for draw in draws[2:])
        rows = [line[place] for place in places.tolist()]
        return Cut(rows, list(map(tuple, corners.tolist())), (down, across, transposed))

    def _crop(self, planes: Planes, cut: Cut) -> Pixels:
        """Cut the patch at `cut` out of `planes`, and flip and transpose it as `cut` says.

        An image that is smaller than the patch is mirrored to fill it.
        """
        side, corners = self._side, zip(cut.rows, cut.corners, strict=True)
        crop = np.concatenate([planes.part(row, top, left, side) for row, (top, left) in corners])
        if crop.shape[1:] != (side, side):
            crop = np.pad(crop, [(0, 0), *((0, side - n) for n in crop.shape[1:])], "symmetric")
        down, across, transposed = cut.turn
        crop = crop[:, :: -1 if down else 1, :: -1 if across else 1]
        return crop.swapaxes(1, 2) if transposed else crop


class LevelledPatches(Patches):
    """Patches that are normalised image by image, for `--brightness estimate`.

    Each input is standardised by the mean and deviation of its whole image, and its target is
    brought to the same brightness.
    """

    @cached_property
    def _levels(self) -> Tensor:
        """Return the shift and the scale of each whole input and its target, as [N, 2, 2]."""
        single_ids = torch.arange(len(self.pairs)).split(1)
        return torch.cat([brightness_levels(*self.pairs.images(ids)) for ids in single_ids])

    def _examples(self, images: Tensor, cuts: list[Cut], streams: Streams) -> tuple[Tensor, Tensor]:
        """Crop the inputs and targets, and normalise them by their whole images' brightness."""
        return normalise_brightness(*super()._examples(images, cuts, streams), self._levels[images])
