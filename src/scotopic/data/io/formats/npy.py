"""Read NumPy's `.npy` files: a single image, or the header of any array."""

import io
import math
import os
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy

from scotopic.data.io.formats.picture import Picture, check_size
from scotopic.data.pixels.arrays import Pixels, bits_of, to_memory_dtype
from scotopic.data.pixels.axes import channels_lead
from scotopic.errors import InputError

SIGNATURE = b"\x93NUMPY"

_MOST_HEADER_BYTES = 10_004  # NumPy's own limit, plus the length field that precedes the header.
_HEADER_READERS = {
    (1, 0): npy.read_array_header_1_0,
    (2, 0): npy.read_array_header_2_0,
    (3, 0): npy.read_array_header_2_0,
}


class Header(NamedTuple):
    """The shape, memory order and dtype that an `.npy` file declares."""

    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype[Any]

    @property
    def size(self) -> int:
        """Return the size of the array's data in bytes."""
        return math.prod(self.shape) * self.dtype.itemsize


def read_header(file: IO[bytes], length: int) -> Header:
    """Read and validate the header of an `.npy` file that is `length` bytes long.

    The stream is left at the start of the array's data. Pickled objects are refused.
    """
    version, start = npy.read_magic(file), file.tell()
    # Parse a bounded copy: reading from the file would allocate whatever header length it declares.
    text = io.BytesIO(file.read(_MOST_HEADER_BYTES))
    try:
        header = Header(*_HEADER_READERS[version](text))
    except Exception:  # NumPy parses it as Python, which fails in many ways.
        raise ValueError("an array's header cannot be read") from None
    file.seek(start + text.tell())
    if header.dtype.hasobject:
        raise InputError(
            "it holds pickled Python objects, which could run code. "
            "Save plain arrays of numbers or strings."
        )
    valid_shape = all(type(side) is int and 0 <= side < 2**63 for side in header.shape)
    # Extra bytes mean a wrong shape or a second array. In a zip archive they would also keep the
    # checksum from being verified, which happens at the end of the member.
    if not valid_shape or not header.dtype.itemsize or file.tell() + header.size != length:
        raise ValueError(
            f"{length - file.tell():,} bytes are not one array of {header.dtype.name} "
            f"in the shape {list(header.shape)}"
        )
    return header


def open_npy(file: IO[bytes], axes: str | None) -> Picture:
    """Open an `.npy` file that holds one image. `axes` may say where its channels are."""
    header = read_header(file, os.fstat(file.fileno()).st_size)
    bits, shape = bits_of(header.dtype), header.shape
    if len(shape) not in (2, 3):
        raise InputError(
            f"its shape {list(shape)} is not that of a single image. Save each image as a file."
        )
    leads = len(shape) == 3 and channels_lead(shape, axes)
    height, width, channels = (*shape[1:], shape[0]) if leads else (*shape, 1)[:3]
    check_size(channels, height, width)

    def load(_: float) -> Pixels:
        file.seek(0)
        array = npy.read_array(file, allow_pickle=False)
        return to_memory_dtype(np.moveaxis(array, 0, 2) if leads else np.atleast_3d(array), bits)

    return Picture((channels, height, width), bits, load)
