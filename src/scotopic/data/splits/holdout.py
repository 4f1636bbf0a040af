"""Choose the images that a missing validation or test split takes from the training images."""

from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from scotopic.corruptions.streams import Streams, key_of
from scotopic.data.datasets.dataset import Dataset
from scotopic.data.datasets.groups import column

_HELD_OUT = 0.1
_MOST_HELD = 0.15  # Beyond it, a split takes no more images of its classes to gain another.
_SHARES = 0.05, 0.16  # The least and the most of a class that a stable cut gives a split.
_FEWEST = 3
_LARGE_UNIT = 0.25  # Of its classes' images.


def ranks_in_class(labels: Tensor, seed: int, purpose: str) -> tuple[Tensor, Tensor]:
    """Each image's place [N] in a shuffle of its class, and the size [N] of its class."""
    order = Streams.of(torch.arange(len(labels)), seed, purpose).shuffled()
    order = order[labels[order].argsort(stable=True)]
    counts = labels.bincount()
    ranks = torch.empty_like(labels)
    ranks[order] = torch.arange(len(labels)) - (counts.cumsum(0) - counts)[labels[order]]
    return ranks, counts[labels]


def cut_by_class(train: Dataset, seed: int) -> dict[str, Tensor]:
    """A mask [N] for `val` and one for `test`: a tenth of each class each."""
    ranks, sizes = ranks_in_class(train.labels, seed, "split")
    # Even a rare class is judged on one image, as long as one is left to train on.
    share = torch.where(sizes >= 3, (sizes * _HELD_OUT).round().clamp(min=1), 0)
    return {"val": ranks < share, "test": ranks >= sizes - share}


def cut_by_unit(train: Dataset, by: str, seed: int) -> dict[str, Tensor]:
    """As `cut_by_class`, as nearly as whole units of the column `by` allow.

    In a shuffled order, each unit goes to the emptier split whose classes' shares it brings nearer
    a tenth.
    """
    names, units = np.unique(column(train, by, "--split-by"), return_inverse=True)
    cut = _Cut(train, units)
    order = sorted(range(len(names)), key=lambda unit: key_of(seed, "split", str(names[unit])))
    for unit in order:
        classes, counts = cut.contents(unit)
        filled = {split: int(one[classes].sum()) for split, one in cut.held.items()}
        for split in sorted(cut.held, key=filled.__getitem__):
            before = cut.held[split][classes] / cut.totals[classes] - _HELD_OUT
            if ((before + counts / cut.totals[classes]) ** 2).sum() < (before**2).sum():
                cut.move(unit, split)
    return cut.completed(order)


def stable_cut(train: Dataset, by: str | None, seed: int) -> dict[str, Tensor]:
    """As `cut_by_unit`, by a hash of each unit alone, so that other images do not move it.

    The lowest tenth of the hashes validate, and the highest test. Only where chance would give a
    class too large or too small a share does a split stop before that tenth, or go on past it.
    """
    ids, units = train.ids[:, 0], np.arange(len(train))
    if by:
        names, units = np.unique(column(train, by, "--split-by"), return_inverse=True)
    keys = np.full(units.max() + 1, unset := np.iinfo(np.uint64).max)
    np.minimum.at(keys, units[ids != 0], ids[ids != 0])
    keys[keys == unset] = np.arange((keys == unset).sum())  # Flat images have no ids.
    if by and not by.startswith(" "):  # The user's units keep their names as they grow.
        keys = np.array([key_of(name) for name in names.tolist()], np.uint64)
    draws = Streams.of(torch.from_numpy(keys.view(np.int64)), seed, "split").uniform().numpy()
    cut, order = _Cut(train, units, fewest=_FEWEST), draws.argsort(kind="stable").tolist()
    least, most = (np.maximum(1, (share * cut.totals).round()) for share in _SHARES)
    least[cut.totals < _FEWEST] = 0
    for split, turns, places in (("val", order, draws), ("test", order[::-1], 1 - draws)):
        held = cut.held[split]
        for unit in turns:
            due = places[unit] < _HELD_OUT
            if not due and (held >= least).all():
                break
            classes, counts = cut.contents(unit)
            fits = (held[classes] + counts).sum() <= most[classes].sum()
            if fits and (due or (held[classes] < least[classes]).mean() > 0.5):
                cut.move(unit, split)
    return cut.completed(order)


class _Cut:
    """Units as they move out of training. The last training images of a class never do."""

    def __init__(self, train: Dataset, units: NDArray[np.intp], fewest: int = 0) -> None:
        """A class of under `fewest` images keeps them all."""
        labels, self._units, self._fewest = train.labels.numpy(), units, fewest
        self._labels = labels[units.argsort(kind="stable")]
        self._starts = np.append(0, np.bincount(units).cumsum())
        self.totals = np.bincount(labels, minlength=len(train.classes))
        self.held = {split: np.zeros_like(self.totals) for split in ("val", "test")}
        self._left, self._homes = self.totals.copy(), dict[int, str]()
        self.contents = cache(self._contents)

    def _contents(self, unit: int) -> tuple[NDArray[Any], NDArray[Any]]:
        """Its classes, and its images of each."""
        labels = self._labels[self._starts[unit] : self._starts[unit + 1]]
        return np.unique(labels, return_counts=True)

    def move(self, unit: int, split: str) -> None:
        classes, counts = self.contents(unit)
        spare = (self._left[classes] > counts).all() and self.totals[classes].max() >= self._fewest
        if unit not in self._homes and spare:
            self.held[split][classes] += counts
            self._left[classes] -= counts
            self._homes[unit] = split

    def completed(self, order: list[int]) -> dict[str, Tensor]:
        """An empty split takes a unit, and each takes units of the classes that it lacks.

        They go in `order`, with the large ones last.
        """
        if not all(one.all() for one in self.held.values()):
            order = sorted(order, key=self._bulk)
        for split, one in self.held.items():
            for unit in order:
                if one.any():
                    break
                self.move(unit, split)
        for split, one in self.held.items():
            for unit in order:
                if one.all():
                    break
                classes, counts = self.contents(unit)
                # Training keeps as much again, and val leaves some of what test still lacks.
                owed = (self.held["test"][classes] == 0) & (split == "val")
                spare = (self._left[classes] >= 2 * counts + owed).all()
                room = one.sum() + counts.sum() <= _MOST_HELD * len(self._labels)
                lacked = one[classes] == 0
                if spare and (lacked.all() or (lacked.any() and room)):
                    self.move(unit, split)
        homes = self._homes.items()
        taken = {split: [unit for unit, home in homes if home == split] for split in self.held}
        return {split: torch.from_numpy(np.isin(self._units, one)) for split, one in taken.items()}

    def _bulk(self, unit: int) -> float:
        classes, counts = self.contents(unit)
        return max(_LARGE_UNIT, float(counts.sum() / self.totals[classes].sum()))
