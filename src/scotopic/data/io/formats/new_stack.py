"""New values for the planes of a stack, and how to write them uncompressed."""

from collections.abc import Iterable
from typing import IO, Any, NamedTuple

import numpy as np

from scotopic.data.io.formats.frames import write_part
from scotopic.data.io.formats.hyperstack import Stack
from scotopic.data.pixels.arrays import Pixels


class NewStack(NamedTuple):
    """New values for each of a stack's planes [C, H, W], in order."""

    like: Stack
    dtype: np.dtype[Any]
    planes: Iterable[Pixels]
    same_units: bool = True  # Otherwise the source's display ranges do not apply.


def write_planes(file: IO[bytes], offset: int, layout: Stack, planes: Iterable[Pixels]) -> None:
    """Fill an uncompressed array with the shape and axes of `layout`."""
    order = ["CYX".index(letter) for letter in layout.letters if letter in "CYX"]
    order = order if len(order) == 3 else [0, *order]
    for index, plane in zip(range(len(layout)), planes, strict=True):
        write_part(file, offset, layout.shape, layout.key(index), plane.transpose(order))
