"""Cut planes into the tiles that are denoised, and the crops that the filters are tried on."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

from scotopic.tasks.restore.picture.mixture import SIDE

# The channels, rows and columns of a part of a plane [C, H, W].
Region = tuple[slice, slice, slice]

TILE = 512

_CROP, _MARGIN = 256, 16
_TALLEST = 4  # A narrow tile or crop keeps the area of a square, up to this many times its height.
_MULTIPLE = 8  # The filters' strides divide this, at both scales.


class Tile(NamedTuple):
    """A part of a plane that is denoised on its own, with a margin for context."""

    inner: Region  # The pixels that this tile is responsible for.
    outer: Region  # The same, with a margin.
    kept: Region  # Where `inner` lies within `outer`.


def tiles_of(plane: Tensor) -> list[Tile]:
    """Divide `plane` [C, H, W] into tiles of about equal size, each with a margin for context.

    Without its margin, a tile has at most `TILE`² pixels.
    """
    _, height, width = plane.shape
    spans = _spans(height, max_tile_height(TILE, width)), _spans(width, TILE)
    return [
        Tile(*((slice(None), rows, columns) for rows, columns in zip(down, across, strict=True)))
        for down, across in product(*spans)
    ]


def max_tile_height(side: int, width: int) -> int:
    """Return the greatest height of a tile in a plane that is `width` pixels wide.

    This is `side`, except that in a narrower plane the tile grows taller, up to a limit, to keep an
    area of `side`².
    """
    return min(max(side, side * side // width), _TALLEST * side)


def _spans(size: int, longest: int) -> Iterator[tuple[slice, slice, slice]]:
    """Divide an axis into equal parts of at most `longest`, and yield the `Tile` slices of each."""
    count = -(-size // longest)
    for index in range(count):
        start, stop = index * size // count, (index + 1) * size // count
        first = max(0, start - _MARGIN)
        yield slice(start, stop), slice(first, stop + _MARGIN), slice(start - first, stop - first)


def crops_of(plane: Tensor) -> list[Region]:
    """Return the slices of equally sized crops that together include all of `plane` [C, H, W].

    They overlap if they do not fit exactly.
    """
    _, height, width = plane.shape
    spans = []
    for size, side in ((height, max_tile_height(_CROP, width)), (width, _CROP)):
        starts = sorted({max(0, min(start, size - side)) for start in range(0, size, side)})
        spans.append([slice(start, start + side) for start in starts])
    return [(slice(None), rows, columns) for rows, columns in product(*spans)]


def padded(tile: Tensor) -> Tensor:
    """Pad `tile` below and to the right by mirroring, to a size that every filter accepts."""
    for axis in (1, 2):
        size = tile.shape[axis]
        positions = torch.arange(max(size + -size % _MULTIPLE, 2 * SIDE)) % (2 * size)
        tile = tile.index_select(axis, torch.minimum(positions, 2 * size - 1 - positions))
    return tile.float()
