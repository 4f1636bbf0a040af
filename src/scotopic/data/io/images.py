"""The sources of a split's images, files or arrays, behind one interface for reading by index."""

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
from scotopic.data.pixels.arrays import Pixels, Shape, bits_of, to_memory_dtype
from scotopic.data.pixels.resizing import resize_to_shape
from scotopic.errors import InputError

# A JPEG that is downscaled by at least this factor may be decoded at a reduced scale.
_REDUCED_FROM = 8


@dataclass(frozen=True)
class FileImages:
    """A list of image files or video frames, which are decoded on demand by their index `row`."""

    files: Sequence[ImageFile]
    source: str | None  # Identifies this list in the disk cache. None disables caching.
    axes: str | None
    reader: ClipReader = field(default_factory=ClipReader, kw_only=True, compare=False)

    def __len__(self) -> int:
        return len(self.files)

    def name(self, row: int) -> str:
        """Return the path of image `row`, followed by its time if it is a video frame."""
        return self.files[row].name

    def header(self, row: int) -> tuple[Shape, int]:
        """Return the shape (C, H, W) and bit depth of image `row`, without decoding its pixels."""
        return probe(self.files[row], self.axes)

    def image(self, row: int, shape: Shape) -> Pixels:
        """Decode image `row` and resize it to `shape`."""
        return decode(self.files[row], self.axes, shape, self.reader)

    def resized(self, row: int, original: Pixels, shape: Shape) -> Pixels:
        """Return image `row` in `shape`, by resizing its full-size pixels `original` if possible.

        The result equals that of `image`. A large 8-bit file is therefore decoded again, since
        `image` may decode a JPEG at a reduced scale.
        """
        if original.dtype == np.uint8 and original.shape[1] >= _REDUCED_FROM * shape[1]:
            return self.image(row, shape)
        try:
            return resize_to_shape(original, shape)
        except InputError as error:
            raise InputError(f"Cannot read {self.files[row]}: {error}") from None

    def content(self, row: int) -> bytes:
        """Return bytes that identify image `row`, for hashing.

        They are the file's undecoded bytes and the crop box. Only a video frame has to be decoded.
        """
        if (file := self.files[row]).time is not None:
            return decode(file, self.axes, None, self.reader).tobytes()
        with opened_file(file) as stream:
            return stream.read() + repr(file.box).encode()

    @cached_property
    def key(self) -> Key:
        """Return the cache key of these images, which changes whenever one of the files does."""
        digest = hashlib.sha256(f"{self.axes} {PIXELS.value}".encode())
        for file in self.files:
            digest.update(repr((file.name, file.box, stamp(file.path))).encode())
        return Key(str(self.source), digest.hexdigest(), [file.path for file in self.files])


def stamp(path: str | os.PathLike[str]) -> tuple[int, ...]:
    """Return a file's size and timestamps, to detect changes. A missing file gives ().

    The status-change time is included because it changes even if a copy preserves the other times.
    """
    try:
        status = os.stat(path)  # noqa: PTH116 (a Path would cost more than the call)
    except (OSError, ValueError):
        return ()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Joined:
    """A read-only concatenation of several arrays [n, C, H, W] that does not copy them."""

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
    """Images in memory: one array [N, C, H, W], or a list of images [C, H, W] of any shapes."""

    arrays: Pixels | Joined | list[Pixels]
    source: str
    # The index of the first image within all of `source`.
    first: int = field(default=0, kw_only=True)

    def __len__(self) -> int:
        return len(self.arrays)

    def name(self, row: int) -> str:
        """Describe image `row` for messages, as in "image 7 of the data"."""
        return f"image {self.first + row} of {self.source}"

    def header(self, row: int) -> tuple[Shape, int]:
        """Return the shape (C, H, W) and bit depth of image `row`."""
        channels, height, width = self.arrays[row].shape
        return (channels, height, width), bits_of(self.arrays[row].dtype)

    def image(self, row: int, shape: Shape) -> Pixels:
        """Return image `row`, resized to `shape`."""
        return self._fitted(row, self.arrays[row], shape)

    def _fitted(self, row: int, pixels: Pixels, shape: Shape) -> Pixels:
        """Convert and resize `pixels` to `shape`, naming image `row` in any error."""
        try:
            return resize_to_shape(to_memory_dtype(pixels, bits_of(pixels.dtype)), shape)
        except InputError as error:
            raise InputError(f"Cannot use {self.name(row)}: {error}") from None

    def resized(self, row: int, original: Pixels, shape: Shape) -> Pixels:
        """Return image `row` in `shape`, reusing `original` if it already has that shape."""
        return original if original.shape == shape else self.image(row, shape)


Images = FileImages | ArrayImages
