"""Describe a stack that is about to be written, and write its planes uncompressed."""

from collections.abc import Iterable
from typing import IO, Any, NamedTuple

import numpy as np

from scotopic.data.io.formats.frames import write_part
from scotopic.data.io.formats.hyperstack import Stack
from scotopic.data.pixels.arrays import Pixels


class NewStack(NamedTuple):
    """A stack to be written: new `planes` [C, H, W], in order, with the layout of the stack `like`.

    `dtype` is the type in which they are stored.
    """

    like: Stack
    dtype: np.dtype[Any]
    planes: Iterable[Pixels]
    same_units: bool = True  # If false, the source's display ranges do not apply to the new values.


def write_planes(file: IO[bytes], offset: int, layout: Stack, planes: Iterable[Pixels]) -> None:
    """Write `planes` [C, H, W] into an uncompressed array that starts at `offset` in `file`.

    The array has the shape and axes of `layout`.
    """
    order = ["CYX".index(letter) for letter in layout.letters if letter in "CYX"]
    order = order if len(order) == 3 else [0, *order]
    for index, plane in zip(range(len(layout)), planes, strict=True):
        write_part(file, offset, layout.shape, layout.key(index), plane.transpose(order))
