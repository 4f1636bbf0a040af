"""Cut planes into the tiles that are denoised, and the crops that the filters are tried on."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

from scotopic.tasks.restore.picture.mixture import SIDE

Region = tuple[slice, slice, slice]  # Of a plane [C, H, W].

CROP = 256

_TILE, _MARGIN = 512, 16
_MULTIPLE = 8  # The filters' strides divide this, at both scales.


class Tile(NamedTuple):
    inner: Region  # The pixels that this tile is responsible for.
    outer: Region  # The same, with a margin.
    kept: Region  # Where `inner` lies within `outer`.


def tiles_of(plane: Tensor, side: int = _TILE) -> list[Tile]:
    """Cover `plane` with tiles of about equal size, whose inner sides are at most `side`."""
    _, height, width = plane.shape
    return [
        Tile(*((slice(None), rows, columns) for rows, columns in zip(down, across, strict=True)))
        for down, across in product(_spans(height, side), _spans(width, side))
    ]


def _spans(size: int, longest: int) -> Iterator[tuple[slice, slice, slice]]:
    count = -(-size // longest)
    for index in range(count):
        start, stop = index * size // count, (index + 1) * size // count
        first = max(0, start - _MARGIN)
        yield slice(start, stop), slice(first, stop + _MARGIN), slice(start - first, stop - first)


def crops_of(plane: Tensor) -> list[Region]:
    """Cover `plane` with squares of side `CROP`, which overlap where that does not divide it."""
    spans = []
    for size in plane.shape[1:]:
        starts = sorted({max(0, min(start, size - CROP)) for start in range(0, size, CROP)})
        spans.append([slice(start, start + CROP) for start in starts])
    return [(slice(None), rows, columns) for rows, columns in product(*spans)]


def padded(tile: Tensor) -> Tensor:
    """Mirror `tile` below and to the right, to a size that every filter accepts."""
    for axis in (1, 2):
        size = tile.shape[axis]
        positions = torch.arange(max(size + -size % _MULTIPLE, 2 * SIDE)) % (2 * size)
        tile = tile.index_select(axis, torch.minimum(positions, 2 * size - 1 - positions))
    return tile.float()
