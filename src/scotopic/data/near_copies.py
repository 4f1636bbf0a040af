"""Find the images of one class that are all but the same picture, as a burst's frames are."""

from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from scotopic.data.pixels import Pixels

Ids = NDArray[np.intp]

_SIDE = 16
_LEVELS = 32  # For one deviation. Whole numbers give the same distances on every machine.
_NEAR = 0.1  # The root mean square of a difference, in deviations.
# Images are sorted so that near copies lie close, and each block meets only so many that follow.
_BLOCK, _WINDOW = 512, 1536
_SUMMED = 8
_APART = 0.75  # A distance within a set, as a share of that to the nearest image outside.
_ASKED_AND_COMPARED, _MOST_OTHERS = (16, 64), 2048


def near_copies(small: Tensor, labels: Tensor) -> tuple[Ids, Ids]:
    """Pairs of ids that link each set, from the images' `thumbnails`. Flat ones are left out."""
    half = torch.from_numpy(small[:, : small.shape[1] // 2].numpy().sum(1))
    order = half.argsort(stable=True)
    order = order[torch.from_numpy(small.numpy().any(1))[order]]
    links = [np.zeros((2, 0), np.intp)]
    for label in labels.unique():
        members = order[labels[order] == label]
        for start in range(0, len(members), _BLOCK):
            ids = members[start : start + _WINDOW]
            links.append(ids.numpy()[_links(small[ids])])
    first, second = np.concatenate(links, axis=1)
    return first, second


def thumbnails(pixels: Pixels, *, square: bool = False) -> Tensor:
    """int16 [n, values], of [n, C, H, W]: small, and the same in any light."""
    images = torch.from_numpy(pixels.astype(np.float64))
    for axis in (2, 3):
        side = _SIDE if square else min(_SIDE, images.shape[axis])
        means = _pooling(images.shape[axis], side)
        images = means.T @ images if axis == 2 else images @ means
    small = images / (1 if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max)
    small = small - small.mean((2, 3), keepdim=True)
    spread = small.square().mean((1, 2, 3), keepdim=True).sqrt()
    return (small / spread * _LEVELS).where(spread > 1e-9, 0).round().flatten(1).short()


def most_like(asked: Tensor, known: Tensor) -> Ids:
    """For each of a few thumbnails, the place of the nearest `known` one."""
    return np.asarray(_distances(asked, known).argmin(1).numpy())


def stands_apart(small: Tensor, inside: NDArray[np.bool_], *, linked_as_copies: bool) -> bool:
    """Whether the images `inside` are much more like each other than like any of the others.

    A clip's frames are. A breed's photographs are not, nor a camera's that other classes share.
    """
    if inside.all():
        return linked_as_copies
    members, others = np.flatnonzero(inside), np.flatnonzero(~inside)
    asked, own = (small[members[:: -(-len(members) // most)]] for most in _ASKED_AND_COMPARED)
    within = _distances(asked, own).quantile(0.25, dim=1, interpolation="higher")
    if linked_as_copies:  # A slow pan links frames that are far apart.
        within = within.clamp(max=_NEAR * _LEVELS * small.shape[1] ** 0.5)
    outside = _distances(asked, small[others[:: -(-len(others) // _MOST_OTHERS)]]).amin(1)
    return bool((within < _APART * outside).float().mean() > 0.5)


def _distances(asked: Tensor, known: Tensor) -> Tensor:
    return torch.cat([torch.cdist(asked.float(), one.float()) for one in known.split(4096)], 1)


@cache
def _pooling(length: int, side: int) -> Tensor:
    """[length, side]: adaptive average pooling, which is faster as a matrix."""
    weights = torch.zeros(length, side, dtype=torch.float64)
    for place in range(side):
        start, end = place * length // side, -(-(place + 1) * length // side)
        weights[start:end, place] = 1 / (end - start)
    return weights


def _links(window: Tensor) -> Ids:
    """[2, k]: places in `window`, where one of its first block is near another."""
    count, values = window.shape
    limit = values * (_NEAR * _LEVELS) ** 2
    # Sums of a few neighbours bound the distance from below, and rule most pairs out cheaply.
    sums = F.pad(window, (0, -values % _SUMMED)).view(count, -1, _SUMMED).sum(2)
    near = _closer_than(_SUMMED * limit, sums)
    suspects = np.unique(near)
    near = suspects[_closer_than(limit, window[suspects].float(), int((suspects < _BLOCK).sum()))]
    roots = linked(len(window), near[:, 0], near[:, 1])
    places = np.flatnonzero(roots != np.arange(len(window)))
    return np.stack([places, roots[places]])


def _closer_than(limit: float, points: Tensor, first: int = _BLOCK) -> Ids:
    """[k, 2]: one of the `first` points, and a later one within that squared distance."""
    points = points.float()
    squares = points.square().sum(1)
    rest = torch.addmm(squares, points[:first], points.T, alpha=-2).numpy()
    rows, columns = np.divmod(
        np.flatnonzero(rest < limit - squares[:first, None].numpy()), max(1, len(points))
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
