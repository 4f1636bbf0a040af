"""Choose which training images to hold out when a validation or test split is missing.

A unit is a set of images that must stay in one split, such as those of one patient or one clip.
"""

from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from scotopic.corruptions.streams import Streams, hash_key
from scotopic.data.datasets.dataset import Dataset
from scotopic.data.datasets.groups import column

# The fraction of each class that validation and test each aim for.
HELD_OUT_SHARE = 0.1
# A split that holds this fraction of all images does not take more images of the classes that it
# has in order to gain a missing class.
_MOST_HELD = 0.15
# The smallest and largest fraction of a class that `stable_cut` gives to a split.
_SHARES = 0.05, 0.16
_FEWEST = 3  # `stable_cut` holds out nothing from a class with fewer images than this.
_LARGE_UNIT = 0.25  # A unit is large if it holds more than this fraction of its classes' images.


def ranks_in_class(labels: Tensor, seed: int, purpose: str) -> tuple[Tensor, Tensor]:
    """Shuffle each class, and return each image's rank [N] in its class and that class's size [N].

    `seed` and `purpose` together select the random stream.
    """
    order = Streams.of(torch.arange(len(labels)), seed, purpose).shuffled()
    order = order[labels[order].argsort(stable=True)]
    counts = labels.bincount()
    ranks = torch.empty_like(labels)
    ranks[order] = torch.arange(len(labels)) - (counts.cumsum(0) - counts)[labels[order]]
    return ranks, counts[labels]


def cut_by_class(train: Dataset, seed: int) -> dict[str, Tensor]:
    """Hold out a random tenth of each class for validation, and another tenth for testing.

    Return a boolean mask [N] over `train` under each of the keys "val" and "test".
    """
    ranks, sizes = ranks_in_class(train.labels, seed, "split")
    # Even a rare class is evaluated on one image, as long as one is left to train on.
    share = torch.where(sizes >= 3, (sizes * HELD_OUT_SHARE).round().clamp(min=1), 0)
    return {"val": ranks < share, "test": ranks >= sizes - share}


def cut_by_unit(train: Dataset, by: str, seed: int) -> dict[str, Tensor]:
    """Hold out about a tenth of each class for "val" and for "test", and return their masks [N].

    Images with the same value in the column `by`, such as those of one patient, form a unit that is
    never divided. The units are visited in shuffled order. Each goes to the emptier of the two
    splits if that brings the split's class fractions closer to a tenth, or else to the other split
    on the same condition. Otherwise it stays in training.
    """
    names, units = np.unique(column(train, by, "--split-by"), return_inverse=True)
    cut = _Holdout(train, units)
    order = sorted(range(len(names)), key=lambda unit: hash_key(seed, "split", str(names[unit])))
    for unit in order:
        classes, counts = cut.contents(unit)
        filled = {split: int(held[classes].sum()) for split, held in cut.held.items()}
        for split in sorted(cut.held, key=filled.__getitem__):
            before = cut.held[split][classes] / cut.totals[classes] - HELD_OUT_SHARE
            if ((before + counts / cut.totals[classes]) ** 2).sum() < (before**2).sum():
                cut.move(unit, split)
    return cut.completed(order)


def stable_cut(train: Dataset, by: str | None, seed: int) -> dict[str, Tensor]:
    """Hold out images by hash, so that adding other images rarely changes an image's split.

    Return boolean masks [N] for "val" and "test". Images with the same value in the column `by`
    form a unit, which is never divided. Without `by`, each image is a unit.

    Units in the lowest tenth of the hash range go to validation, and those in the highest tenth to
    test. A split stops before that tenth, or continues past it, only where chance would give it too
    large or too small a fraction of a class.
    """
    ids, units = train.ids[:, 0], np.arange(len(train))
    if by:
        names, units = np.unique(column(train, by, "--split-by"), return_inverse=True)
    keys = np.full(units.max() + 1, unset := np.iinfo(np.uint64).max)
    np.minimum.at(keys, units[ids != 0], ids[ids != 0])
    # Images of one constant value have no ids.
    keys[keys == unset] = np.arange((keys == unset).sum())
    # A unit from a user's column is hashed by its name, which stays the same when images are added
    # to it.
    if by and not by.startswith(" "):
        keys = np.array([hash_key(name) for name in names.tolist()], np.uint64)
    draws = Streams.of(torch.from_numpy(keys.view(np.int64)), seed, "split").uniform().numpy()
    cut, order = _Holdout(train, units, fewest=_FEWEST), draws.argsort(kind="stable").tolist()
    least, most = (np.maximum(1, (share * cut.totals).round()) for share in _SHARES)
    least[cut.totals < _FEWEST] = 0
    for split, candidates, quantiles in (("val", order, draws), ("test", order[::-1], 1 - draws)):
        held = cut.held[split]
        for unit in candidates:
            due = quantiles[unit] < HELD_OUT_SHARE
            if not due and (held >= least).all():
                break
            classes, counts = cut.contents(unit)
            fits = (held[classes] + counts).sum() <= most[classes].sum()
            if fits and (due or (held[classes] < least[classes]).mean() > 0.5):
                cut.move(unit, split)
    return cut.completed(order)


class _Holdout:
    """The state of a split in progress, as images move from training to validation and test.

    They move in units: numbered sets of images that must stay together, such as those of one
    patient. The last training images of a class are never moved.
    """

    def __init__(self, train: Dataset, units: NDArray[np.intp], fewest: int = 0) -> None:
        """Start with all images in training. `units` [N] gives each image's unit.

        A unit stays in training if all of its classes have fewer than `fewest` images.
        """
        labels, self._units, self._fewest = train.labels.numpy(), units, fewest
        self._labels = labels[units.argsort(kind="stable")]
        self._starts = np.append(0, np.bincount(units).cumsum())
        self.totals = np.bincount(labels, minlength=len(train.classes))
        self.held = {split: np.zeros_like(self.totals) for split in ("val", "test")}
        self._left, self._split_of_unit = self.totals.copy(), dict[int, str]()
        self.contents = cache(self._contents)

    def _contents(self, unit: int) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return the classes of the images in the set numbered `unit`, and their count in each."""
        labels = self._labels[self._starts[unit] : self._starts[unit + 1]]
        return np.unique(labels, return_counts=True)

    def move(self, unit: int, split: str) -> None:
        """Move the set of images numbered `unit` from training to `split`, "val" or "test".

        Nothing happens if it has already moved, if that would leave a class without training
        images, or if all of its classes are too small to hold any out.
        """
        classes, counts = self.contents(unit)
        spare = (self._left[classes] > counts).all() and self.totals[classes].max() >= self._fewest
        if unit not in self._split_of_unit and spare:
            self.held[split][classes] += counts
            self._left[classes] -= counts
            self._split_of_unit[unit] = split

    def completed(self, order: list[int]) -> dict[str, Tensor]:
        """Hold out more images where a split lacks a class, and return the splits' masks [N].

        The masks are keyed by "val" and "test". An empty split first takes one unit (a set of
        images that stay together), and each split then takes units of the classes that it lacks.
        Units are tried in `order`, except that large ones come last.
        """
        if not all(held.all() for held in self.held.values()):
            order = sorted(order, key=self._size_key)
        for split, held in self.held.items():
            for unit in order:
                if held.any():
                    break
                self.move(unit, split)
        for split, held in self.held.items():
            for unit in order:
                if held.all():
                    break
                classes, counts = self.contents(unit)
                # Training must keep at least as many images as it gives, and validation must leave
                # an image of each class that the test split still lacks.
                owed = (self.held["test"][classes] == 0) & (split == "val")
                spare = (self._left[classes] >= 2 * counts + owed).all()
                room = held.sum() + counts.sum() <= _MOST_HELD * len(self._labels)
                lacked = held[classes] == 0
                if spare and (lacked.all() or (lacked.any() and room)):
                    self.move(unit, split)
        homes = self._split_of_unit.items()
        taken = {split: [unit for unit, home in homes if home == split] for split in self.held}
        return {
            split: torch.from_numpy(np.isin(self._units, units)) for split, units in taken.items()
        }

    def _size_key(self, unit: int) -> float:
        """Return a sort key that puts large units last: their fraction of their classes' images.

        All small units get the same key, so that they keep their order.
        """
        classes, counts = self.contents(unit)
        return max(_LARGE_UNIT, float(counts.sum() / self.totals[classes].sum()))
