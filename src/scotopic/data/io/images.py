"""Where a split's images come from: files, or arrays. Either gives them one at a time."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scotopic.data.io.cache import Key
from scotopic.data.io.formats.clips import ClipReader
from scotopic.data.io.formats.decode import ImageFile, decode, opened_file, probe
from scotopic.data.io.limits import PIXELS
from scotopic.data.pixels.arrays import Pixels, Shape, bits_of, held
from scotopic.data.pixels.resizing import fitted
from scotopic.errors import InputError

_REDUCED_FROM = 8  # A JPEG that shrinks further may be decoded at a smaller scale.


@dataclass(frozen=True)
class FileImages:
    files: Sequence[ImageFile]
    source: str | None  # Names this list among all that the cache may hold. None keeps it out.
    axes: str | None
    reader: ClipReader = field(default_factory=ClipReader, kw_only=True, compare=False)

    def __len__(self) -> int:
        return len(self.files)

    def name(self, row: int) -> str:
        return self.files[row].name

    def header(self, row: int) -> tuple[Shape, int]:
        return probe(self.files[row], self.axes)

    def image(self, row: int, shape: Shape) -> Pixels:
        return decode(self.files[row], self.axes, shape, self.reader)

    def resized(self, row: int, original: Pixels, shape: Shape) -> Pixels:
        """As `image`, from the `original` where that gives the same."""
        if original.dtype == np.uint8 and original.shape[1] >= _REDUCED_FROM * shape[1]:
            return self.image(row, shape)
        try:
            return fitted(original, shape)
        except InputError as error:
            raise InputError(f"Cannot read {self.files[row]}: {error}") from None

    def content(self, row: int) -> bytes:
        """Tells one picture from another without decoding it."""
        if (file := self.files[row]).time is not None:
            return decode(file, self.axes, None, self.reader).tobytes()
        with opened_file(file) as stream:
            return stream.read() + repr(file.box).encode()

    @cached_property
    def key(self) -> Key:
        digest = hashlib.sha256(f"{self.axes} {PIXELS.value}".encode())
        for file in self.files:
            digest.update(repr((file.name, file.box, stamp(file.path))).encode())
        return Key(str(self.source), digest.hexdigest(), [file.path for file in self.files])


def stamp(path: str | os.PathLike[str]) -> tuple[int, ...]:
    """Changes with the file. Its status time moves even if a copy preserves the other times."""
    try:
        status = os.stat(path)  # noqa: PTH116 (a Path would cost more than the call)
    except (OSError, ValueError):
        return ()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Joined:
    """Several arrays [n, C, H, W] read as one, without copying them."""

    def __init__(self, parts: Sequence[Pixels]) -> None:
        self._parts = parts
        self._starts = np.cumsum([0, *map(len, parts)])
        self.shape = (int(self._starts[-1]), *parts[0].shape[1:])
        self.dtype = parts[0].dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: int | NDArray[Any]) -> Pixels:
        if not isinstance(rows, int):
            return np.stack([self[row] for row in rows.tolist()])
        part = int(np.searchsorted(self._starts, rows, side="right")) - 1
        image: Pixels = self._parts[part][rows - self._starts[part]]
        return image


@dataclass(frozen=True)
class ArrayImages:
    """One array [N, C, H, W], or a list of images [C, H, W] that may differ."""

    arrays: Pixels | Joined | list[Pixels]
    source: str
    first: int = field(default=0, kw_only=True)  # The number of the first, among all of `source`.

    def __len__(self) -> int:
        return len(self.arrays)

    def name(self, row: int) -> str:
        return f"image {self.first + row} of {self.source}"

    def header(self, row: int) -> tuple[Shape, int]:
        channels, height, width = self.arrays[row].shape
        return (channels, height, width), bits_of(self.arrays[row].dtype)

    def image(self, row: int, shape: Shape) -> Pixels:
        return self._fitted(row, self.arrays[row], shape)

    def _fitted(self, row: int, pixels: Pixels, shape: Shape) -> Pixels:
        try:
            return fitted(held(pixels, bits_of(pixels.dtype)), shape)
        except InputError as error:
            raise InputError(f"Cannot use {self.name(row)}: {error}") from None

    def resized(self, row: int, original: Pixels, shape: Shape) -> Pixels:
        return original if original.shape == shape else self.image(row, shape)


Images = FileImages | ArrayImages
