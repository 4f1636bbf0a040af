"""Read PBM, PGM and PPM files, whose header declares the value that is white."""

from typing import IO, BinaryIO, cast

import numpy as np
from netpbmfile import NetpbmFile

from scotopic.data.io.formats.picture import Picture, check_size
from scotopic.data.io.formats.pillow import refuse_animation
from scotopic.data.pixels.arrays import Pixels, to_memory_dtype

SIGNATURES = (b"P1", b"P2", b"P3", b"P4", b"P5", b"P6")

# The bit depth for each usual maximum value. A file with any other maximum is read as floats.
_BITS = {2**bits - 1: bits for bits in (1, 8, 10, 12, 14, 16)}


def open_pnm(file: IO[bytes]) -> Picture:
    """Read the header of a PBM, PGM or PPM file, and return a `Picture` that can load its pixels.

    The header's maximum value gives the bit depth. If it matches no usual depth, the pixels are
    divided by it and returned as floats.
    """
    header = NetpbmFile(cast(BinaryIO, file))
    check_size(header.depth, header.height, header.width)
    refuse_animation(header.frames)
    bits = _BITS.get(header.maxval, 0)

    def load(_: float) -> Pixels:
        samples = header.asarray().reshape(header.height, header.width, header.depth)
        if not header.maxval or samples.max() > header.maxval:
            raise ValueError(f"its values exceed its declared maximum, {header.maxval}")
        if samples.dtype == bool:  # A set bit is black.
            samples = ~samples
        return to_memory_dtype(samples if bits else samples / np.float32(header.maxval), bits)

    return Picture((header.depth, header.height, header.width), bits, load)
