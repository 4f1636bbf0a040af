"""Hold a stretch of a movie as overlapping tiles in a file, so that it need not fit in memory."""

import math
from dataclasses import dataclass
from itertools import pairwise, product
from threading import Lock
from typing import IO

import torch
from torch import Tensor

from scotopic.tasks.restore.movie.frames import crop

# The pixels of a tile over all frames. Denoising takes about 55 bytes for each.
_TILE_PIXELS = 5_000_000
_LARGEST_SIDE = 512
_BYTES = 4  # The size of a float32.


@dataclass(frozen=True)
class Tile:
    """A rectangle of the canvas over all frames, and its position in the file."""

    rows: range  # The rows of the canvas for which this tile gives the result.
    columns: range
    outer_rows: range  # The same, with a margin that gives them their context.
    outer_columns: range
    offset: int  # The position of the tile's first byte in the file.

    @property
    def outer_shape(self) -> tuple[int, int]:
        """Return the height and width of the tile, including its margins."""
        return len(self.outer_rows), len(self.outer_columns)


class TileStore:
    """A file that holds a stretch of a movie as overlapping tiles while it is denoised.

    First every frame is stored with `put_frame`. Then each tile is read with `read_tile` and
    replaced with `put_result`. Finally `take_frame` returns the denoised frames.

    The frames, of `shape` (H, W), are registered on a canvas that is large enough for all their
    `shifts` [T, 2]. A result has `layers` values for each pixel. Each tile has `margin` extra
    pixels on every side.
    """

    def __init__(
        self, file: IO[bytes], shape: tuple[int, int], shifts: Tensor, layers: int, margin: int
    ) -> None:
        self._file, self._shape, self._layers, self._length = file, shape, layers, len(shifts)
        self._lock = Lock()  # Several threads read and write tiles.
        # The top and left of each frame on the canvas.
        self._corners: list[list[int]] = (shifts.amax(0) - shifts).tolist()
        height, width = (torch.tensor(shape) + shifts.amax(0) - shifts.amin(0)).tolist()
        self._canvas = (layers, height, width)
        side = min(_LARGEST_SIDE, math.isqrt(_TILE_PIXELS // self._length))
        self.tiles, offset = list[Tile](), 0
        for down, across in product(_spans(height, side, margin), _spans(width, side, margin)):
            self.tiles.append(tile := Tile(down[0], across[0], down[1], across[1], offset))
            offset += math.prod(tile.outer_shape) * self._length * layers * _BYTES

    def put_frame(self, number: int, frame: Tensor) -> None:
        """Register `frame` [H, W], and write its parts into every tile as frame `number`."""
        top, left = self._corners[number]
        for tile in self.tiles:
            corner = (tile.outer_rows.start - top, tile.outer_columns.start - left)
            part = crop(frame, *corner, *tile.outer_shape)
            self._write(tile.offset + number * part.numel() * _BYTES, part)

    def read_tile(self, tile: Tile) -> Tensor:
        """Return all frames of `tile` with its margins, as [T, H, W]."""
        return self._read(tile.offset, (self._length, *tile.outer_shape))

    def put_result(self, tile: Tile, layers: list[Tensor]) -> None:
        """Replace a tile with its result: `layers` [T, H, W] of the shape that was read."""
        top, left = tile.rows[0] - tile.outer_rows[0], tile.columns[0] - tile.outer_columns[0]
        inner = [crop(layer, top, left, len(tile.rows), len(tile.columns)) for layer in layers]
        self._write(tile.offset, torch.stack(inner, 1))

    def take_frame(self, number: int) -> Tensor:
        """Return the result [layers, H, W] of frame `number`, with its registration undone."""
        canvas = torch.empty(self._canvas)
        for tile in self.tiles:
            part = crop(canvas, tile.rows[0], tile.columns[0], len(tile.rows), len(tile.columns))
            part[:] = self._read(tile.offset + number * part.numel() * _BYTES, tuple(part.shape))
        top, left = self._corners[number]
        return crop(canvas, top, left, *self._shape)

    def _write(self, offset: int, values: Tensor) -> None:
        """Write the bytes of `values` to the file, starting at byte `offset`."""
        with self._lock:
            self._file.seek(offset)
            self._file.write(values.contiguous().numpy().data)

    def _read(self, offset: int, shape: tuple[int, ...]) -> Tensor:
        """Read a float32 tensor of `shape` from the file, starting at byte `offset`."""
        values = torch.empty(shape)
        with self._lock:
            self._file.seek(offset)
            self._file.readinto(values.numpy().data)  # type: ignore[attr-defined]
        return values


def _spans(size: int, side: int, margin: int) -> list[tuple[range, range]]:
    """Divide `size` pixels into parts of about `side` at most, and return two ranges for each.

    The first is the part itself, and the second adds `margin` pixels on both sides.
    """
    count = 1 if size <= side else math.ceil(size / (side - margin))
    edges = [index * size // count for index in range(count + 1)]
    return [
        (range(start, stop), range(max(0, start - margin), min(size, stop + margin)))
        for start, stop in pairwise(edges)
    ]
