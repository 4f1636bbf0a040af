"""NumPy's `.npy`: one image in a file, or the header of any array."""

import io
import math
import os
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy

from scotopic.data.io.formats.picture import Picture, check_size
from scotopic.data.pixels.arrays import Pixels, bits_of, held
from scotopic.data.pixels.axes import channels_lead
from scotopic.errors import InputError

SIGNATURE = b"\x93NUMPY"

_MOST_HEADER_BYTES = 10_004  # NumPy's own limit, and the length before the header.
_HEADER_READERS = {
    (1, 0): npy.read_array_header_1_0,
    (2, 0): npy.read_array_header_2_0,
    (3, 0): npy.read_array_header_2_0,
}


class Header(NamedTuple):
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype[Any]

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def read_header(file: IO[bytes], length: int) -> Header:
    """Leaves `file`, which is `length` bytes long, at the values."""
    version, start = npy.read_magic(file), file.tell()
    text = io.BytesIO(file.read(_MOST_HEADER_BYTES))  # A file would allocate any declared length.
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
    sound = all(type(side) is int and 0 <= side < 2**63 for side in header.shape)
    # Spare bytes are a wrong shape or a second array. They would also keep a zip's checksum unread.
    if not sound or not header.dtype.itemsize or file.tell() + header.size != length:
        raise ValueError(
            f"{length - file.tell():,} bytes are not one array of {header.dtype.name} "
            f"in the shape {list(header.shape)}"
        )
    return header


def open_npy(file: IO[bytes], axes: str | None) -> Picture:
    header = read_header(file, os.fstat(file.fileno()).st_size)
    bits, shape = bits_of(header.dtype), header.shape
    if len(shape) not in (2, 3):
        raise InputError(f"its shape {list(shape)} is not one image's. Save each image as a file.")
    leads = len(shape) == 3 and channels_lead(shape, axes)
    height, width, channels = (*shape[1:], shape[0]) if leads else (*shape, 1)[:3]
    check_size(channels, height, width)

    def load(_: float) -> Pixels:
        file.seek(0)
        array = npy.read_array(file, allow_pickle=False)
        return held(np.moveaxis(array, 0, 2) if leads else np.atleast_3d(array), bits)

    return Picture((channels, height, width), bits, load)
