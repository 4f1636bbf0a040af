"""NumPy's `.npy`: one image in a file, or the header of any array."""

import math
import os
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy

from scotopic.data.formats.picture import Picture, check_size
from scotopic.data.pixels import Pixels, bits_of, held
from scotopic.errors import InputError

SIGNATURE = b"\x93NUMPY"

_MOST_CHANNELS_LAST = 16


class Header(NamedTuple):
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype[Any]

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def read_header(file: IO[bytes], length: int) -> Header:
    """Leaves `file`, which is `length` bytes long, at the values."""
    first = npy.read_magic(file) == (1, 0)
    header = Header(*(npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(file))
    if header.dtype.hasobject:
        raise InputError(
            "it holds pickled Python objects, which could run code. "
            "Save plain arrays of numbers or strings."
        )
    if min(header.shape, default=0) < 0 or file.tell() + header.size > length:
        raise ValueError(f"it is too short for the shape {list(header.shape)}")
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


def channels_lead(shape: tuple[int, ...], axes: str | None) -> bool:
    """A short last axis is channels. A first axis may as well be time or depth."""
    first, middle, last = shape
    leads = first in (1, 3) and first < min(middle, last)
    trails = last <= _MOST_CHANNELS_LAST and last < min(first, middle)
    if axes is None and not leads and not trails:
        raise InputError(
            f"its shape {list(shape)} may be a stack or channels. Give --axes CYX if channels come "
            "first, or --axes YXC if last. If it is a stack, save each plane as a file."
        )
    return axes == "CYX" if axes else leads
