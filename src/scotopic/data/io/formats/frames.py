"""Index an array that is stored in frames, such as a TIFF's pages, without loading all of it."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import IO, Any

import numpy as np

from scotopic.data.pixels.arrays import Pixels

Key = tuple[int | slice, ...]  # An array index: for each axis, one position or the whole axis.
# A function that reads the part of a stored array that an index selects.
Fetch = Callable[[Key], Pixels]

LARGEST_FRAME = 2**28  # Bytes.


def from_frames(shape: tuple[int, ...], outer: int, frame: Callable[[int], Pixels]) -> Fetch:
    """Return a function that indexes an array of `shape`, reading only the frames that it needs.

    The first `outer` axes enumerate the frames, and `frame(number)` reads the remaining axes.
    """
    numbers = np.arange(math.prod(shape[:outer])).reshape(shape[:outer])
    frame = lru_cache(1)(frame)

    def fetch(key: Key) -> Pixels:
        chosen = np.asarray(numbers[key[:outer]])
        parts = [
            frame(number).reshape(shape[outer:])[key[outer:]].copy()
            for number in chosen.ravel().tolist()
        ]
        return np.stack(parts).reshape(*chosen.shape, *parts[0].shape)

    return fetch


def from_bytes(
    file: IO[bytes], offset: int, shape: tuple[int, ...], letters: str, dtype: np.dtype[Any]
) -> Fetch:
    """Return a function that indexes an array stored uncompressed at `offset` in `file`.

    `letters` name the array's axes. Frames are read on demand. A memory map is not used, because
    its pages would stay resident in memory.
    """
    outer = min(map(letters.index, "YX"))
    while math.prod(shape[outer:]) * dtype.itemsize > LARGEST_FRAME and shape[outer + 1 :]:
        outer += 1
    length = math.prod(shape[outer:]) * dtype.itemsize

    def frame(number: int) -> Pixels:
        file.seek(offset + number * length)
        return np.frombuffer(file.read(length), dtype)

    return from_frames(shape, outer, frame)


def write_part(
    file: IO[bytes], offset: int, shape: tuple[int, ...], key: Key, part: Pixels
) -> None:
    """Write `part` into an uncompressed array of `shape` that starts at `offset` in `file`.

    This is the equivalent of `array[key] = part`.
    """
    outer = max((axis + 1 for axis, index in enumerate(key) if isinstance(index, int)), default=0)
    indices = [
        [index] if isinstance(index, int) else range(size)
        for index, size in zip(key[:outer], shape, strict=False)
    ]
    numbers = np.ravel(np.ravel_multi_index(np.ix_(*indices), shape[:outer]) if outer else 0)
    for number, run in zip(numbers, part.reshape(len(numbers), -1), strict=True):
        file.seek(offset + int(number) * run.nbytes)
        file.write(np.ascontiguousarray(run).data)
