"""Read PNG files with libpng, because Pillow would reduce 16-bit colour to 8 bits."""

import logging
import os
import struct
from collections.abc import Iterator
from typing import IO

import imagecodecs
from PIL.PngImagePlugin import PngImageFile

from scotopic.data.io.formats.picture import Picture, check_size, from_samples
from scotopic.data.io.formats.pillow import orientation_of, refuse_animation
from scotopic.data.pixels.arrays import Pixels

SIGNATURE = b"\x89PNG\r\n\x1a\n"

_COLOUR = 2  # The bit of PNG's colour type that is set for colour images.
_TEXTS = (b"tEXt", b"zTXt", b"iTXt")

# libpng warns about interlacing and colour profiles, but decodes such files correctly. Real faults
# raise errors.
logging.getLogger("imagecodecs").addFilter(lambda record: "PNG warn" not in record.getMessage())


def open_png(file: IO[bytes]) -> Picture:
    """Read the header of a PNG file, and return a `Picture` that can load its pixels.

    A 16-bit file keeps its depth. An animated or truncated file is an error.
    """
    chunks = _chunks(file)
    if next(chunks) != b"IHDR":
        raise ValueError("it has no header")
    width, height, depth, colour_type = struct.unpack(">IIBB", file.read(10))
    shape, bits = (3 if colour_type & _COLOUR else 1, height, width), max(depth, 8)
    check_size(*shape)
    exif = False
    for kind in chunks:
        if kind == b"acTL":
            refuse_animation(int.from_bytes(file.read(4)))
        exif |= kind == b"eXIf" or (kind in _TEXTS and file.read(21) == b"Raw profile type exif")

    def load(_: float) -> Pixels:
        file.seek(0)
        return from_samples(imagecodecs.png_decode(file.read()), shape, bits)

    file.seek(0)
    orientation = orientation_of(PngImageFile(file)) if exif else 1
    return Picture(shape, bits, load, orientation)


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    """Yield the type of each PNG chunk, with `file` positioned at that chunk's data."""
    position, kind = len(SIGNATURE), b""
    while kind != b"IEND":
        file.seek(position, os.SEEK_SET)
        if len(head := file.read(8)) < 8:
            raise ValueError("it ends before its last chunk")
        length, kind = struct.unpack(">I4s", head)
        position += 12 + length
        yield kind
