"""Find the images of one class that are all but the same picture, as a burst's frames are."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scotopic.data.pixels.thumbnails import LEVELS, Thumbnails

Ids = NDArray[np.intp]

_NEAR = 0.1  # The root mean square of a difference, in deviations.
# Images are sorted so that near copies lie close, and each block meets only so many that follow.
_BLOCK, _WINDOW = 512, 1536
_SUMMED = 8
_APART = 0.75  # A distance within a set, as a share of that to the nearest image outside.
_ASKED_AND_COMPARED, _MOST_OTHERS = (16, 64), 2048


def near_copies(small: ArrayLike, labels: ArrayLike) -> tuple[Ids, Ids]:
    """Pairs of ids that link each set, from the images' `thumbnails`. Flat ones are left out."""
    small, labels = np.asarray(small), np.asarray(labels)
    order = small[:, : small.shape[1] // 2].sum(1).argsort(kind="stable")
    order = order[np.asarray(small.any(1))[order]]
    links = [np.zeros((2, 0), np.intp)]
    for label in np.unique(labels):
        members = order[labels[order] == label]
        for start in range(0, len(members), _BLOCK):
            ids = members[start : start + _WINDOW]
            links.append(ids[_links(small[ids])])
    first, second = np.concatenate(links, axis=1)
    return first, second


def most_like(asked: Thumbnails, known: Thumbnails) -> Ids:
    """For each of a few thumbnails, the place of the nearest `known` one."""
    return np.asarray(_distances(asked, known).argmin(1))


def stands_apart(small: Thumbnails, inside: NDArray[np.bool_], *, linked_as_copies: bool) -> bool:
    """Whether the images `inside` are much more like each other than like any of the others.

    A clip's frames are. A breed's photographs are not, nor a camera's that other classes share.
    """
    if inside.all():
        return linked_as_copies
    members, others = np.flatnonzero(inside), np.flatnonzero(~inside)
    asked, own = (small[members[:: -(-len(members) // most)]] for most in _ASKED_AND_COMPARED)
    within = np.quantile(_distances(asked, own), 0.25, axis=1, method="higher")
    if linked_as_copies:  # A slow pan links frames that are far apart.
        within = within.clip(max=_NEAR * LEVELS * small.shape[1] ** 0.5)
    outside = _distances(asked, small[others[:: -(-len(others) // _MOST_OTHERS)]]).min(1)
    return bool((within < _APART * outside).mean() > 0.5)


def _distances(asked: Thumbnails, known: Thumbnails) -> NDArray[np.float32]:
    first, squares = asked.astype(np.float32), []
    for start in range(0, len(known), 4096):
        second = known[start : start + 4096].astype(np.float32)
        own = np.square(first).sum(1, keepdims=True) + np.square(second).sum(1)
        squares.append(own - 2 * first @ second.T)
    return np.asarray(np.sqrt(np.concatenate(squares, 1).clip(min=0)))


def _links(window: Thumbnails) -> Ids:
    """[2, k]: places in `window`, where one of its first block is near another."""
    count, values = window.shape
    limit = values * (_NEAR * LEVELS) ** 2
    # Sums of a few neighbours bound the distance from below, and rule most pairs out cheaply.
    parts = np.pad(window, ((0, 0), (0, -values % _SUMMED))).reshape(count, -1, _SUMMED)
    sums = parts.astype(np.float32) @ np.ones(_SUMMED, np.float32)
    near = _closer_than(_SUMMED * limit, sums)
    suspects = np.unique(near)
    near = suspects[_closer_than(limit, window[suspects], int((suspects < _BLOCK).sum()))]
    roots = linked(len(window), near[:, 0], near[:, 1])
    places = np.flatnonzero(roots != np.arange(len(window)))
    return np.stack([places, roots[places]])


def _closer_than(limit: float, points: NDArray[Any], first: int = _BLOCK) -> Ids:
    """[k, 2]: one of the `first` points, and a later one within that squared distance."""
    points = points.astype(np.float32, copy=False)
    squares = np.square(points).sum(1)
    rest = (-2 * points[:first]) @ points.T
    rest += squares
    rows, columns = np.divmod(
        np.flatnonzero(rest < limit - squares[:first, None]), max(1, len(points))
    )
    return np.column_stack([rows, columns])[rows < columns]


def linked(count: int, first: Ids, second: Ids) -> Ids:
    """For each of `count` items, the lowest one that the pairs `first` and `second` lead to."""
    roots = np.arange(count)
    while (apart := roots[first] != roots[second]).any():
        first, second = first[apart], second[apart]
        ends = roots[first], roots[second]
        np.minimum.at(roots, np.maximum(*ends), np.minimum(*ends))
        while (roots[roots] != roots).any():
            roots = roots[roots]
    return roots
