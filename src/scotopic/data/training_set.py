"""The training images as a method sees them: mixed once, then degraded and moved by the batch."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from scotopic.corruptions.base import SEVERITIES
from scotopic.corruptions.streams import Streams
from scotopic.corruptions.suite import Suite, suite_for
from scotopic.data.batch import Batch
from scotopic.data.cache import FITS_IN_MEMORY
from scotopic.data.cuts import ranks_in_class
from scotopic.data.groups import CORRUPTION, find_column, grouping, severities
from scotopic.data.probes import PROBES, set_aside
from scotopic.data.shifts import shifted
from scotopic.data.split import Split
from scotopic.options.train import TrainOptions


class TrainingSet:
    """Every random choice depends on the seed, the epoch and the example, and on nothing else."""

    def __init__(self, split: Split, options: TrainOptions) -> None:
        self._options = options
        self._suite = suite_for(options.flat(), split.shape)
        self.split, self.severities = split, severities(split)
        self._groups = grouping(split, options.groups) if options.groups else None
        self.group_names = group_names(split, options)
        self._kinds = _own_kinds(split, self._suite, options)
        self._mixed: Tensor | None = None
        if options.mix == "poisson":
            self.severities = poisson_severities(split.labels, options.benchmark_seed)
            # As float32: thinning needs the photon counts back, and 8 bits cannot hold 500.
            if len(split) * math.prod(split.shape) <= FITS_IN_MEMORY:
                mixed = torch.empty(len(split), *split.shape)
                for ids in split.chunks():
                    mixed[ids] = self.images(ids)
                self._mixed = mixed
        self._trained = torch.ones(len(split), dtype=torch.bool)
        self._set_aside: Tensor | None = None
        if options.probing and (self._groups or not self._suite or self.severities.all()):
            self._set_aside, self._trained = set_aside(self._own_groups(), options.benchmark_seed)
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
        return self._fates(1)[2][self._trained].bincount(minlength=len(self.group_names)).tolist()

    def probes(self, epoch: int) -> Iterator[Batch]:
        """Well-lit images under fresh noise of each severity; or else images never trained on."""
        labels, size = self.split.labels, self._options.batch_size
        if self._set_aside is not None:
            for ids in self._set_aside.nonzero()[:, 0].split(size):
                yield Batch((self.images(ids),), labels[ids], self._own_groups()[ids])
            return
        assert self._suite is not None
        streams = self._streams(epoch).fork("probe")
        order = streams.shuffled()
        for ids in order[self.severities[order] == 0][:PROBES].split(size):
            for group, (corrupter, severity) in enumerate(self._suite.groups.values()):
                noise = streams.fork(group)[ids]
                images = corrupter(self.images(ids), torch.full_like(ids, severity), noise)
                yield Batch((images,), labels[ids], torch.full_like(ids, group))

    def _own_groups(self) -> Tensor:
        return self._groups.ids if self._groups else Suite.group_of(self._kinds, self.severities)

    def batches(self, epoch: int, *, balanced: bool = False) -> Iterator[Batch]:
        """Each image once; or if `balanced`, as many draws, from each group in turn.

        The groups are the user's, or else the corruptions and severities. Batch sizes differ by
        one at most: a last batch of a few images would take a full step on a noisy gradient, and
        upset BatchNorm's statistics just before validation.
        """
        streams, (kinds, reached, groups) = self._streams(epoch), self._fates(epoch)
        order = streams.shuffled()
        order = draws = order[self._trained[order]]
        if balanced:  # An image that is drawn again gets new noise, and a new flip.
            order, draws = in_turn(order, groups), torch.arange(len(order))
        flipped = (streams.fork("flip").uniform() < 0.5) & self._options.flip
        noise, steps = streams.fork("noise"), self.steps_per_epoch
        for ids, keys in zip(order.tensor_split(steps), draws.tensor_split(steps), strict=True):
            images = self.images(ids)
            if self._suite and self._options.degrade:
                own = self.severities[ids]
                images = self._suite(images, kinds[ids], reached[ids], noise[keys], own)
            rows = flipped[keys].nonzero()[:, 0]
            images.index_copy_(0, rows, images.index_select(0, rows).flip(3))
            if self._options.shift:
                images = shifted(images, self._options.shift, streams.fork("shift")[keys])
            yield Batch((images,), self.split.labels[ids], groups[ids], ids=ids)

    def _streams(self, epoch: int) -> Streams:
        return Streams.of(torch.arange(len(self.split)), self._options.seed, "train", epoch)

    def _fates(self, epoch: int) -> tuple[Tensor, Tensor, Tensor]:
        """Each image's kind of corruption, severity and group in `epoch`, each [N]."""
        kinds, reached = self._kinds, self.severities
        if self._suite and self._options.degrade:
            streams = self._streams(epoch)
            wanted = drawn_severities(streams, self._options.tilt)
            kinds = kinds.where(reached > 0, self._suite.draw(streams.fork("corruption")))
            reached = self._suite.reachable(kinds, reached, wanted)
        return kinds, reached, self._groups.ids if self._groups else Suite.group_of(kinds, reached)


def drawn_severities(streams: Streams, tilt: float) -> Tensor:
    """[N]: the highest for a share `tilt`, and any with equal chance for the rest."""
    even = (streams.fork("severity").uniform() * SEVERITIES).long()
    return even.where(streams.fork("tilt").uniform() >= tilt, SEVERITIES - 1)


def in_turn(order: Tensor, groups: Tensor) -> Tensor:
    """As many ids as `order` has, from each group in turn. A group that runs out starts again."""
    members = [order[groups[order] == group] for group in groups.unique()]
    rounds = torch.arange(math.ceil(len(order) / len(members)))
    return torch.stack([ids[rounds % len(ids)] for ids in members], 1).flatten()[: len(order)]


def group_names(split: Split, options: TrainOptions) -> tuple[str, ...]:
    """The groups that training on `split` has, in the order of a method's weights."""
    if options.groups:
        return grouping(split, options.groups).names
    suite = suite_for(options.flat(), split.shape)
    return tuple(suite.groups if suite else map(str, range(SEVERITIES)))


def seen_corruptions(split: Split, options: TrainOptions) -> list[str]:
    """Those that training applies, and those that its dark files are marked with."""
    suite, names = suite_for(options.flat(), split.shape), find_column(split.columns, CORRUPTION)
    applied = suite.corrupters if suite and (options.degrade or options.mix != "none") else ()
    marked = [] if names is None else names[severities(split).numpy() > 0].tolist()
    return sorted({*applied, *marked})


def _own_kinds(split: Split, suite: Suite | None, options: TrainOptions) -> Tensor:
    """Which of the suite each image's own severity is of, [N]. Unless the data says, the first."""
    if suite and options.mix == "poisson":
        ids = torch.arange(len(split))
        return suite.draw(Streams.of(ids, options.benchmark_seed, "mix", "corruption"))
    names = find_column(split.columns, CORRUPTION)
    if suite is None or names is None:
        return torch.zeros_like(split.labels)
    kinds = {name: kind for kind, name in enumerate(suite.corrupters)}
    return torch.tensor([kinds.get(name, 0) for name in names.tolist()])


def poisson_severities(labels: Tensor, seed: int) -> Tensor:
    """A severity for each image [N], with shares proportional to Poisson(1) within each class.

    Each class is spread evenly over the unit interval from a random offset. So every count is
    within one of its share, and small classes do not all round the rarest severity down to none.
    """
    shares = torch.tensor([1 / math.factorial(k) for k in range(SEVERITIES)], dtype=torch.float64)
    ranks, sizes = ranks_in_class(labels, seed, "mix")
    offsets = Streams.of(labels, seed, "mix", "offset").uniform().double()
    return torch.bucketize((ranks + offsets) / sizes, shares.cumsum(0)[:-1] / shares.sum())
