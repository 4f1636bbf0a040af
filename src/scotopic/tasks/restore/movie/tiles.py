"""Hold a stretch of a movie as overlapping tiles in a file, so that it need not fit in memory."""

import math
from dataclasses import dataclass
from itertools import pairwise, product
from threading import Lock
from typing import IO

import torch
from torch import Tensor

from scotopic.tasks.restore.movie.frames import crop

_TILE_PIXELS = 5_000_000  # Over all frames. Denoising a tile takes about 55 bytes for each.
_LARGEST_SIDE = 512
_BYTES = 4


@dataclass(frozen=True)
class Tile:
    rows: range  # Those that it is responsible for, on the canvas.
    columns: range
    outer_rows: range  # With the margin, which gives them their context.
    outer_columns: range
    offset: int  # Of its first byte in the file.

    @property
    def outer_shape(self) -> tuple[int, int]:
        return len(self.outer_rows), len(self.outer_columns)


class TileStore:
    """Frames are put in, each tile is read and replaced by its result, and frames are taken out.

    The frames are registered on a canvas that is large enough for all their `shifts` [T, 2].
    A result has `layers` values for each pixel. Tiles get a `margin` of so many pixels.
    """

    def __init__(
        self, file: IO[bytes], shape: tuple[int, int], shifts: Tensor, layers: int, margin: int
    ) -> None:
        self._file, self._shape, self._layers, self._length = file, shape, layers, len(shifts)
        self._lock = Lock()  # Several threads read and write tiles.
        self._corners: list[list[int]] = (shifts.amax(0) - shifts).tolist()  # On the canvas.
        height, width = (torch.tensor(shape) + shifts.amax(0) - shifts.amin(0)).tolist()
        self._canvas = (layers, height, width)
        side = min(_LARGEST_SIDE, math.isqrt(_TILE_PIXELS // self._length))
        self.tiles, offset = list[Tile](), 0
        for down, across in product(_spans(height, side, margin), _spans(width, side, margin)):
            self.tiles.append(tile := Tile(down[0], across[0], down[1], across[1], offset))
            offset += math.prod(tile.outer_shape) * self._length * layers * _BYTES

    def put_frame(self, number: int, frame: Tensor) -> None:
        top, left = self._corners[number]
        for tile in self.tiles:
            corner = (tile.outer_rows.start - top, tile.outer_columns.start - left)
            part = crop(frame, *corner, *tile.outer_shape)
            self._write(tile.offset + number * part.numel() * _BYTES, part)

    def read_tile(self, tile: Tile) -> Tensor:
        return self._read(tile.offset, (self._length, *tile.outer_shape))

    def put_result(self, tile: Tile, layers: list[Tensor]) -> None:
        """Replace a tile with its result: `layers` [T, H, W] of the shape that was read."""
        top, left = tile.rows[0] - tile.outer_rows[0], tile.columns[0] - tile.outer_columns[0]
        inner = [crop(layer, top, left, len(tile.rows), len(tile.columns)) for layer in layers]
        self._write(tile.offset, torch.stack(inner, 1))

    def take_frame(self, number: int) -> Tensor:
        """Return a frame's result [layers, H, W], moved back to where the frame had it."""
        canvas = torch.empty(self._canvas)
        for tile in self.tiles:
            part = crop(canvas, tile.rows[0], tile.columns[0], len(tile.rows), len(tile.columns))
            part[:] = self._read(tile.offset + number * part.numel() * _BYTES, tuple(part.shape))
        top, left = self._corners[number]
        return crop(canvas, top, left, *self._shape)

    def _write(self, offset: int, values: Tensor) -> None:
        with self._lock:
            self._file.seek(offset)
            self._file.write(values.contiguous().numpy().data)

    def _read(self, offset: int, shape: tuple[int, ...]) -> Tensor:
        values = torch.empty(shape)
        with self._lock:
            self._file.seek(offset)
            self._file.readinto(values.numpy().data)  # type: ignore[attr-defined]
        return values


def _spans(size: int, side: int, margin: int) -> list[tuple[range, range]]:
    """Cut an axis into equal parts, and return each without and with its margins."""
    count = 1 if size <= side else math.ceil(size / (side - margin))
    edges = [index * size // count for index in range(count + 1)]
    return [
        (range(start, stop), range(max(0, start - margin), min(size, stop + margin)))
        for start, stop in pairwise(edges)
    ]
