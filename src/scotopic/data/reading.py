"""`scotopic.read_image`."""

import math
import os
from collections.abc import Sequence

import numpy as np
from torch import Tensor, nn

from scotopic.data.io.formats.decode import ImageFile, decode, probe
from scotopic.data.io.formats.stacks import open_stacks
from scotopic.data.io.formats.suffixes import HDF5_SUFFIXES, is_microscope_file
from scotopic.data.pixels.arrays import Pixels, largest_of, read_divisor, to_unit
from scotopic.data.pixels.axes import names_planes
from scotopic.data.pixels.white_level import Levels, stack_values, untold, whites_of
from scotopic.errors import InputError
from scotopic.options.checks import checked
from scotopic.options.data import DATA_OPTIONS


def read_image(
    path: str | os.PathLike[str],
    axes: str | None = None,
    *,
    like: nn.Module | None = None,
    image: int | str | None = None,
) -> Tensor:
    """Read the picture at `path` as float32 [C, H, W], upright and as a viewer shows its alpha.

    A stack comes as its planes [P, C, H, W], in the file's order. Of a file with several images,
    such as positions, `image` chooses one, counting from 0. Of an HDF5 file, it may be the name of
    an array.

    An integer file is divided by the largest value that its depth can hold. Signed 16-bit and
    32-bit counts are divided by 65535, as 16-bit ones are. A floating-point file keeps its values.
    `like` is a model from `load`: a file of any depth or type then comes in that model's units, as
    `predict` takes it. `axes`, such as "ZYX" or "YXC", replace those that the file names.
    """
    axes, file = checked("axes", DATA_OPTIONS["axes"], axes), ImageFile(os.fspath(path))
    planes, bits = _planes(file, axes, image)
    values = to_unit(np.stack(planes)) if planes[1:] else to_unit(planes[0])
    if like is None and planes[0].dtype.kind == "u":
        return values
    if like is None:
        largest = largest_of(bits)
        return values.mul_(largest / read_divisor(bits, float(values.max()) * largest))
    if not isinstance(levels := getattr(like, "levels", None), Levels):
        raise InputError("like takes a model that scotopic.load gave. Load the run first.")
    own = stack_values(planes, bits)
    if math.isnan(white := float(whites_of(own, levels)[0])):
        raise InputError(untold(file.path, own[0], levels))
    return values.mul_(levels.as_read / white)


def _planes(
    file: ImageFile, axes: str | None, image: int | str | None
) -> tuple[Sequence[Pixels], int]:
    """With the file's depth. One picture is decoded as it is for a classifier."""
    if not image and not is_microscope_file(file.path) and not names_planes(axes):
        try:
            bits = probe(file, axes)[1]
        except InputError:
            pass  # It is a stack, or opening it as one says what is wrong.
        else:
            return [decode(file, axes)], bits
    if isinstance(image, str) and file.path.lower().endswith(HDF5_SUFFIXES):
        stacks, image = open_stacks(file, axes, dataset=image), None
    else:  # Other images that cannot be read do not matter to one that was asked for.
        stacks = open_stacks(file, axes, on_unread=None if image is None else lambda _: None)
    if image not in range(len(stacks)) and (image is not None or stacks[1:]):
        raise InputError(
            f"{file} holds {len(stacks)} image{'s' * (len(stacks) > 1)}. "
            f"Give image a number from 0 to {len(stacks) - 1}."
        )
    stack = stacks[int(image or 0)]
    return list(stack.planes()), stack.bits
