"""Measure how similar two images are, relative to other images of their class."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scotopic.data.datasets.dataset import Dataset
from scotopic.data.splits.near_copies import Ids

_LAYOUT_SIDE = 8
# Quantisation levels per standard deviation. Integers give the same distances on every machine.
_LEVELS = 16
_QUANTILES = (0.02, 0.1, 0.5, 0.9, 0.98)
_REFERENCES = 48  # Random images that each pair is compared with.
_REFERENCE_POOL = 512  # Per class. It limits how many images of a large dataset are read.
_FEWEST_REFERENCES = 5  # The ratio test needs at least this many other images in the class.
_MATCH_RATIO = 0.75
_BATCH = 256


class Similarity(NamedTuple):
    """The comparison of n pairs with random images of the second image's class.

    `ranks` [n, 2] is the fraction of those images that are closer to the first image than its
    partner is, in layout and in colour. It averages 0.5 for random pairs. `matches` [n] marks
    the pairs that pass Lowe's ratio test on layout: the partner is much closer than any of them.
    `valid` [n] is false where the class has no other images to compare with.
    """

    ranks: NDArray[np.float64]
    matches: NDArray[np.bool_]
    valid: NDArray[np.bool_]


class Appearance:
    """Descriptors of the images of one or more splits, computed when they are first needed.

    The layout descriptor is a tiny grey thumbnail. It survives changes of light and colour, and is
    compared under all flips and quarter turns. The colour descriptor holds statistics of
    brightness, tint and texture, which different parts of one picture tend to share.
    """

    def __init__(self, splits: Sequence[Dataset], labels: Ids) -> None:
        """Number the images of `splits` consecutively. `labels` gives the class of each."""
        self.labels = labels
        self._splits = splits
        self._starts = np.cumsum([0, *map(len, splits)])
        shuffled = np.random.default_rng(0).permutation(len(labels))
        self._by_class = shuffled[labels[shuffled].argsort(kind="stable")]
        sizes = np.bincount(labels)
        self._class_starts = sizes.cumsum() - sizes
        self._pool_sizes = sizes.clip(max=_REFERENCE_POOL)

        sample = np.sort(shuffled[:_BATCH])
        statistics = np.concatenate([_colour_statistics(part) for part in self._previews(sample)])
        self._centre, self._spread = statistics.mean(0), statistics.std(0).clip(min=1e-3)
        self._known = np.zeros(len(labels), bool)
        self._layouts = np.zeros((len(labels), _LAYOUT_SIDE**2), np.float32)
        self._colours = np.zeros((len(labels), statistics.shape[1]), np.float32)

    def compare(self, first: Ids, second: Ids, groups: Ids) -> Similarity:
        """Measure the similarity of each pair of images `first[i]` and `second[i]`.

        Each pair is ranked against random images of the second image's class. `groups` gives the
        group of every image, and random images from the pair's own group are ignored.
        """
        classes = self.labels[second]
        draws = np.random.default_rng(0).random((len(first), _REFERENCES))
        offsets = (draws * self._pool_sizes[classes, None]).astype(np.intp)
        references = self._by_class[self._class_starts[classes, None] + offsets]
        outside = groups[references] != groups[first, None]
        self._describe(np.concatenate([first, second, references.ravel()]))

        others = np.column_stack([second, references])
        distances = np.concatenate(
            [
                self._distances(first[start : start + _BATCH], others[start : start + _BATCH])
                for start in range(0, len(first), _BATCH)
            ]
        )
        partner, rest = distances[:, :1], distances[:, 1:]
        closer = ((rest < partner) + 0.5 * (rest == partner)) * outside[..., None]
        ranks = closer.sum(1) / outside.sum(1, keepdims=True).clip(min=1)
        nearest = np.where(outside, rest[..., 0], np.inf).min(1)
        enough = outside.mean(1) * self._pool_sizes[classes] >= _FEWEST_REFERENCES
        matches = enough & (partner[:, 0, 0] < _MATCH_RATIO**2 * nearest)
        return Similarity(ranks, matches, np.asarray(outside.any(1)))

    def _distances(self, anchors: Ids, others: Ids) -> NDArray[np.float32]:
        """Return squared distances [n, k, 2] from `anchors` [n] to `others` [n, k].

        The last axis holds the distance in layout and the distance in colour.
        """
        squares = self._layouts[anchors].reshape(-1, _LAYOUT_SIDE, _LAYOUT_SIDE)
        turns = [np.rot90(squares, turn, (1, 2)) for turn in range(4)]
        views = np.stack([*turns, *(turned[..., ::-1] for turned in turns)], -1)
        layouts = self._layouts[others]
        products = (layouts @ views.reshape(len(anchors), _LAYOUT_SIDE**2, -1)).max(2)
        norms = np.square(squares).sum((1, 2))[:, None] + np.einsum("nkd,nkd->nk", layouts, layouts)
        colour = np.square(self._colours[others] - self._colours[anchors, None]).sum(2)
        return np.stack([norms - 2 * products, colour], -1)

    def _describe(self, ids: Ids) -> None:
        """Compute and store the descriptors of the images `ids`, where they are still missing."""
        missing = np.unique(ids[~self._known[ids]])
        for start in range(0, len(missing), _BATCH):
            batch = missing[start : start + _BATCH]
            previews = self._previews(batch)
            statistics = np.concatenate([_colour_statistics(part) for part in previews])
            standardised = ((statistics - self._centre) / self._spread).clip(-8, 8)
            self._colours[batch] = (standardised * _LEVELS).round()
            self._layouts[batch] = np.concatenate([_layout(part) for part in previews])
        self._known[missing] = True

    def _previews(self, ids: Ids) -> list[NDArray[np.float32]]:
        """Read the previews of the sorted `ids`, as one array for each split that has any."""
        parts = np.split(ids, np.searchsorted(ids, self._starts[1:-1]))
        return [
            split.previews(part - start)
            for split, start, part in zip(self._splits, self._starts, parts, strict=False)
            if len(part)
        ]


def _layout(previews: NDArray[np.float32]) -> NDArray[np.float32]:
    """Reduce previews [n, C, S, S] to standardised grey thumbnails, flattened."""
    cell = previews.shape[2] // _LAYOUT_SIDE
    cells = previews.mean(1).reshape(-1, _LAYOUT_SIDE, cell, _LAYOUT_SIDE, cell)
    grey = cells.mean(2).mean(3).reshape(len(previews), -1)
    grey -= grey.mean(1, keepdims=True)
    return np.asarray((grey / grey.std(1, keepdims=True).clip(min=1e-6) * _LEVELS).round())


def _colour_statistics(previews: NDArray[np.float32]) -> NDArray[np.float32]:
    """Summarise the brightness, tint and texture of previews [n, C, S, S], as [n, features]."""
    roots = np.sqrt(previews.clip(min=0))  # Dark images would otherwise all look the same.
    grey = roots.mean(1)
    ordered = np.sort(grey.reshape(len(grey), -1))
    brightness = ordered[:, [int(quantile * ordered.shape[1]) for quantile in _QUANTILES]]
    tints = (roots - grey[:, None]).reshape(*roots.shape[:2], -1)
    edges = sum(np.abs(np.diff(grey, axis=axis)).mean((1, 2)) for axis in (1, 2))
    return np.column_stack([brightness, tints.mean(2), tints.std(2), edges])
