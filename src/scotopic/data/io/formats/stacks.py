"""A file as planes [P, C, H, W]: one picture, or stacks over depth, time or positions."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import IO

from tifffile import TiffFile

from scotopic.data.io.formats import npy, tiff
from scotopic.data.io.formats.decode import ImageFile, decode, naming_errors, opened_file, probe
from scotopic.data.io.formats.frames import Fetch, from_bytes
from scotopic.data.io.formats.hyperstack import Layout as Layout
from scotopic.data.io.formats.hyperstack import Stack as Stack
from scotopic.data.io.formats.instruments.table import instrument_stacks
from scotopic.data.io.formats.picture import check_size
from scotopic.data.io.formats.suffixes import is_microscope_file
from scotopic.data.io.formats.tiff_stacks import tiff_stacks
from scotopic.data.pixels.arrays import Pixels, bits_of
from scotopic.data.pixels.axes import letters_of_shape
from scotopic.errors import InputError


def lowest_of(bits: int) -> int:
    """The least that a file holds, with its maximum at 1. A sign takes one bit of its type."""
    return -1 if bits % 8 == 7 else 0


def array_stack(array: Pixels, name: str, letters: str = "CYX") -> Stack:
    bits = bits_of(array.dtype)
    return Stack(name, array.shape, letters, bits, lambda: nullcontext(array.__getitem__))


def open_stack(file: ImageFile, axes: str | None) -> Stack:
    """Of a file that holds one image."""
    first, *others = open_stacks(file, axes)
    if others:
        raise InputError(f"{file} holds {len(others) + 1} images. Save each as a file.")
    return first


def open_stacks(file: ImageFile, axes: str | None) -> list[Stack]:
    """Each image in the file, from its header alone. `axes` are for a file that names none."""
    stacks = _stored(file, axes)
    with naming_errors(file):
        for stack in stacks:
            if 0 in stack.shape or not {*"YX"} <= {*stack.letters}:
                raise ValueError("it has no rows and columns of pixels")
            check_size(*stack.plane_shape)
    if len(stacks) > 1:
        return [replace(one, name=f"{file.path}, image {n}") for n, one in enumerate(stacks)]
    return stacks or [_picture_stack(file, axes)]


def _stored(file: ImageFile, axes: str | None) -> list[Stack]:
    """Empty for a picture that needs `decode`."""
    if is_microscope_file(file.path) and (path := Path(file.path)).exists():
        with naming_errors(file):
            return instrument_stacks(file.path, path.suffix, axes)
    with opened_file(file) as stream:
        start = stream.read(8)
        stream.seek(0)
        if start.startswith(npy.SIGNATURE):
            return [_npy_stack(file.path, stream, axes)]
        if start.startswith(tiff.SIGNATURES):
            return tiff_stacks(TiffFile(stream), file.path, axes)
    return []


def _picture_stack(file: ImageFile, axes: str | None) -> Stack:
    shape, bits = probe(file, axes)
    opened = nullcontext(lambda _: decode(file, axes))
    return Stack(file.path, shape, "CYX", bits, lambda: opened, file.path, as_stored=False)


def _npy_stack(path: str, stream: IO[bytes], axes: str | None) -> Stack:
    shape, reversed_order, dtype = npy.read_header(stream, os.fstat(stream.fileno()).st_size)
    letters, offset = letters_of_shape(shape, axes), stream.tell()

    @contextmanager
    def fetching() -> Iterator[Fetch]:
        with Path(path).open("rb") as file:
            if reversed_order:
                fetch = from_bytes(file, offset, shape[::-1], letters[::-1], dtype)
                yield lambda key: fetch(key[::-1]).T
            else:
                yield from_bytes(file, offset, shape, letters, dtype)

    return Stack(path, shape, letters, bits_of(dtype), fetching, path)
