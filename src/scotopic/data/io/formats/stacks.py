"""Open any image file as stacks of planes [C, H, W], over depth, time or positions.

A single picture is a stack with one plane.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import IO

from scotopic.data.io.formats import npy, tiff
from scotopic.data.io.formats.decode import ImageFile, decode, naming_errors, opened_file, probe
from scotopic.data.io.formats.frames import Fetch, from_bytes
from scotopic.data.io.formats.given_axes import with_given_axes
from scotopic.data.io.formats.hyperstack import Layout as Layout
from scotopic.data.io.formats.hyperstack import Stack as Stack
from scotopic.data.io.formats.hyperstack import UnreadImage
from scotopic.data.io.formats.instruments.request import Request
from scotopic.data.io.formats.instruments.table import instrument_stacks
from scotopic.data.io.formats.picture import check_size
from scotopic.data.io.formats.suffixes import is_microscope_file
from scotopic.data.io.formats.tiff_pages import read_tiff_header
from scotopic.data.io.formats.tiff_stacks import tiff_stacks
from scotopic.data.pixels.arrays import Pixels, bits_of
from scotopic.data.pixels.axes import letters_of_shape
from scotopic.errors import InputError


def lowest_of(bits: int) -> int:
    """Return the lowest value of an integer type that is scaled to a maximum of 1.

    This is -1 for a signed type, and otherwise 0. Signed types have `bits` of 7, 15 or 31, because
    the sign takes one bit.
    """
    return -1 if bits % 8 == 7 else 0


def array_stack(array: Pixels, name: str, letters: str = "CYX") -> Stack:
    """Wrap an in-memory `array`, whose axes are named by `letters`, as a `Stack`."""
    bits = bits_of(array.dtype)
    return Stack(name, array.shape, letters, bits, lambda: nullcontext(array.__getitem__))


def open_stack(file: ImageFile, axes: str | None) -> Stack:
    """Open a file that holds one image or stack. Raise `InputError` if it holds several."""
    first, *others = open_stacks(file, axes)
    if others:
        raise InputError(f"{file} holds {len(others) + 1} images. Save each as a file.")
    return first


def open_stacks(
    file: ImageFile,
    axes: str | None,
    *,
    override: bool = True,
    dataset: str | None = None,
    on_unread: Callable[[str], None] | None = None,
) -> list[Stack]:
    """Return a `Stack` for each image in a file. Their pixels are read on demand.

    Args:
        file: The file to open.
        axes: The user's letters for the axes, such as "ZYX".
        override: Whether `axes` also replace axes that the file itself names.
        dataset: The name of an array in an HDF5 file.
        on_unread: Called with the error message if only some of the file's images cannot be read.
            Without it, or if no image can be read, `InputError` is raised.
    """
    images = _list_images(file, axes, dataset, override=override)
    stacks = [stack for stack in images if isinstance(stack, Stack)]
    unread = [
        f"Cannot read {file}: {image.reason}" for image in images if isinstance(image, UnreadImage)
    ]
    if unread and not (stacks and on_unread):
        raise InputError("\n".join(unread))
    with naming_errors(file):
        for stack in stacks:
            if 0 in stack.shape or not {*"YX"} <= {*stack.letters}:
                raise ValueError("it has no rows and columns of pixels")
        if axes and override:
            stacks = [with_given_axes(stack, axes) for stack in stacks]
        for stack in stacks:
            check_size(*stack.plane_shape)
    if unread and on_unread:
        on_unread("\n".join(unread))
    if len(stacks) > 1:
        return [replace(stack, name=f"{file.path}, image {n}") for n, stack in enumerate(stacks)]
    return stacks or [_picture_stack(file, axes)]


def _list_images(
    file: ImageFile, axes: str | None, dataset: str | None, *, override: bool
) -> Sequence[Stack | UnreadImage]:
    """List the stacks in an instrument's, `.npy` or TIFF file, with any unreadable images.

    The list is empty for an ordinary picture, which must be read with `decode`.
    """
    if is_microscope_file(file.path) and Path(file.path).exists():
        with naming_errors(file):
            return instrument_stacks(file.path, Request(axes, override, dataset))
    with opened_file(file) as stream:
        start = stream.read(8)
        stream.seek(0)
        if start.startswith(npy.SIGNATURE):
            return [_npy_stack(file.path, stream, axes)]
        if start.startswith(tiff.SIGNATURES):
            return tiff_stacks(read_tiff_header(stream), file.path, axes)
    return []


def _picture_stack(file: ImageFile, axes: str | None) -> Stack:
    """Wrap an ordinary picture as a stack with one plane, which `decode` reads."""
    shape, bits = probe(file, axes)
    opened = nullcontext(lambda _: decode(file, axes))
    return Stack(file.path, shape, "CYX", bits, lambda: opened, file.path, as_stored=False)


def _npy_stack(path: str, stream: IO[bytes], axes: str | None) -> Stack:
    """Open an `.npy` file as a stack whose planes are read on demand."""
    shape, fortran_order, dtype = npy.read_header(stream, os.fstat(stream.fileno()).st_size)
    letters, offset = letters_of_shape(shape, axes), stream.tell()

    @contextmanager
    def fetching() -> Iterator[Fetch]:
        with Path(path).open("rb") as file:
            if fortran_order:
                fetch = from_bytes(file, offset, shape[::-1], letters[::-1], dtype)
                yield lambda key: fetch(key[::-1]).T
            else:
                yield from_bytes(file, offset, shape, letters, dtype)

    return Stack(path, shape, letters, bits_of(dtype), fetching, path)
