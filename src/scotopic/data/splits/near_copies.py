"""Find near-duplicate images within each class, such as the frames of a burst."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scotopic.data.pixels.thumbnails import LEVELS, Thumbnails

Ids = NDArray[np.intp]

# Two thumbnails are near-duplicates if the root mean square of their difference is below this many
# standard deviations.
_NEAR = 0.1
# Images are sorted so that near-duplicates are close together. Each block of `_BLOCK` images is
# then compared only with the `_WINDOW` images from its start on.
_BLOCK, _WINDOW = 512, 1536
_SUMMED = 8  # Thumbnail values are summed in runs of this length, for a quick first comparison.
# A set is distinct if distances within it are below this fraction of the distance to the nearest
# image outside it.
_APART = 0.75
# Sample sizes: queries from a set, members that they are compared with, and outsiders.
_SAMPLE_SIZES, _MOST_OTHERS = (16, 64), 2048


def near_copies(thumbnails: ArrayLike, labels: ArrayLike) -> tuple[Ids, Ids]:
    """Find near-duplicates within each class, from the images' `thumbnails` [N, values].

    Return two arrays of image indices. Each pair `first[i]` and `second[i]` is a link, and the
    links connect each set of near-duplicates. Images of one constant value are ignored.
    """
    thumbnails, labels = np.asarray(thumbnails), np.asarray(labels)
    order = thumbnails[:, : thumbnails.shape[1] // 2].sum(1).argsort(kind="stable")
    order = order[np.asarray(thumbnails.any(1))[order]]
    links = [np.zeros((2, 0), np.intp)]
    for label in np.unique(labels):
        members = order[labels[order] == label]
        for start in range(0, len(members), _BLOCK):
            ids = members[start : start + _WINDOW]
            links.append(ids[_links(thumbnails[ids])])
    first, second = np.concatenate(links, axis=1)
    return first, second


def nearest_thumbnails(queries: Thumbnails, known: Thumbnails) -> Ids:
    """Return the index of the nearest `known` thumbnail for each of a few `queries`."""
    return np.asarray(_distances(queries, known).argmin(1))


def stands_apart(
    thumbnails: Thumbnails, inside: NDArray[np.bool_], *, linked_as_copies: bool
) -> bool:
    """Return whether the images in the mask `inside` form a cluster, distinct from all others.

    The frames of a clip do. Photographs of one breed do not, and neither do the frames of a camera
    that other classes share. `linked_as_copies` says that the set was found as a chain of
    duplicates or near-duplicates.
    """
    if inside.all():
        return linked_as_copies
    members, others = np.flatnonzero(inside), np.flatnonzero(~inside)
    queries, references = (
        thumbnails[members[:: -(-len(members) // most)]] for most in _SAMPLE_SIZES
    )
    within = np.quantile(_distances(queries, references), 0.25, axis=1, method="higher")
    # A slow pan chains together frames that are far apart, so cap the distance.
    if linked_as_copies:
        within = within.clip(max=_NEAR * LEVELS * thumbnails.shape[1] ** 0.5)
    outside = _distances(queries, thumbnails[others[:: -(-len(others) // _MOST_OTHERS)]]).min(1)
    return bool((within < _APART * outside).mean() > 0.5)


def _distances(queries: Thumbnails, known: Thumbnails) -> NDArray[np.float32]:
    """Return the Euclidean distances [n, k] between n `queries` and k `known` thumbnails."""
    first, squares = queries.astype(np.float32), []
    for start in range(0, len(known), 4096):
        second = known[start : start + 4096].astype(np.float32)
        norms = np.square(first).sum(1, keepdims=True) + np.square(second).sum(1)
        squares.append(norms - 2 * first @ second.T)
    return np.asarray(np.sqrt(np.concatenate(squares, 1).clip(min=0)))


def _links(window: Thumbnails) -> Ids:
    """Find the near-duplicates of the first `_BLOCK` of the thumbnails `window`, among all of them.

    Return index pairs [2, k] that link each image to the first member of its set of
    near-duplicates.
    """
    count, values = window.shape
    limit = values * (_NEAR * LEVELS) ** 2
    # Sums of a few neighbours bound the distance from below, and rule most pairs out cheaply.
    parts = np.pad(window, ((0, 0), (0, -values % _SUMMED))).reshape(count, -1, _SUMMED)
    sums = parts.astype(np.float32) @ np.ones(_SUMMED, np.float32)
    near = _closer_than(_SUMMED * limit, sums)
    suspects = np.unique(near)
    near = suspects[_closer_than(limit, window[suspects], int((suspects < _BLOCK).sum()))]
    roots = connected_components(len(window), near[:, 0], near[:, 1])
    indices = np.flatnonzero(roots != np.arange(len(window)))
    return np.stack([indices, roots[indices]])


def _closer_than(limit: float, points: NDArray[Any], first: int = _BLOCK) -> Ids:
    """Return the index pairs [k, 2] of `points` whose squared distance is below `limit`.

    Each pair consists of one of the `first` points and a later point.
    """
    points = points.astype(np.float32, copy=False)
    squares = np.square(points).sum(1)
    rest = (-2 * points[:first]) @ points.T
    rest += squares
    rows, columns = np.divmod(
        np.flatnonzero(rest < limit - squares[:first, None]), max(1, len(points))
    )
    return np.column_stack([rows, columns])[rows < columns]


def connected_components(count: int, first: Ids, second: Ids) -> Ids:
    """Find the connected components of `count` items, with edges from `first[i]` to `second[i]`.

    Return, for each item, the lowest index in its component.
    """
    roots = np.arange(count)
    while (apart := roots[first] != roots[second]).any():
        first, second = first[apart], second[apart]
        ends = roots[first], roots[second]
        np.minimum.at(roots, np.maximum(*ends), np.minimum(*ends))
        while (roots[roots] != roots).any():
            roots = roots[roots]
    return roots
