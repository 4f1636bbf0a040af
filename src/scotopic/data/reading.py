"""The public function `scotopic.read_image`, which reads one file into a tensor."""

import math
import os
from collections.abc import Sequence

import numpy as np
from torch import Tensor, nn

from scotopic.data.io.formats.decode import ImageFile, decode, probe
from scotopic.data.io.formats.stacks import open_stacks
from scotopic.data.io.formats.suffixes import HDF5_SUFFIXES, is_microscope_file
from scotopic.data.pixels.arrays import Pixels, max_value_of, read_divisor, to_unit
from scotopic.data.pixels.axes import has_stack_axes
from scotopic.data.pixels.white_level import (
    Levels,
    stack_values,
    unknown_white_message,
    white_levels_of,
)
from scotopic.errors import InputError
from scotopic.options.checks import validate_option
from scotopic.options.data import DATA_OPTIONS


def read_image(
    path: str | os.PathLike[str],
    axes: str | None = None,
    *,
    like: nn.Module | None = None,
    image: int | str | None = None,
) -> Tensor:
    """Read the picture at `path` as a float32 tensor [C, H, W].

    The picture is turned upright, and any transparency is composited onto a background, as in an
    image viewer. A stack is returned as its planes [P, C, H, W], in the file's order. If the file
    holds several images, such as stage positions, `image` chooses one, counting from 0. For an HDF5
    file, `image` may be the name of an array.

    An integer file is divided by the largest value that its bit depth can hold. Signed 16-bit and
    32-bit counts below 2**24 are divided by 65535, as unsigned 16-bit ones are. A floating-point
    file keeps its values.

    If `like` is a model from `load`, a file of any depth or type is instead converted to
    that model's units, as in `predict`. `axes`, such as "ZYX" or "YXC", override the axes that the
    file names.
    """
    axes, file = validate_option("axes", DATA_OPTIONS["axes"], axes), ImageFile(os.fspath(path))
    planes, bits = _read_planes(file, axes, image)
    values = to_unit(np.stack(planes)) if planes[1:] else to_unit(planes[0])
    if like is None and planes[0].dtype.kind == "u":
        return values
    if like is None:
        largest = max_value_of(bits)
        return values.mul_(largest / read_divisor(bits, float(values.max()) * largest))
    if not isinstance(levels := getattr(like, "levels", None), Levels):
        raise InputError(
            "The argument like must be a model from scotopic.load. Pass like=scotopic.load(run)."
        )
    statistics = stack_values(planes, bits)
    if math.isnan(white := float(white_levels_of(statistics, levels)[0])):
        raise InputError(unknown_white_message(file.path, statistics[0], levels))
    return values.mul_(levels.as_read / white)


def _read_planes(
    file: ImageFile, axes: str | None, image: int | str | None
) -> tuple[Sequence[Pixels], int]:
    """Decode one image of a file, and return its planes [C, H, W] and its bit depth.

    A single picture is decoded in the same way as for a classifier.
    """
    if not image and not is_microscope_file(file.path) and not has_stack_axes(axes):
        try:
            bits = probe(file, axes)[1]
        except InputError:
            pass  # Either the file is a stack, or opening it as one below reports the fault.
        else:
            return [decode(file, axes)], bits
    if isinstance(image, str) and file.path.lower().endswith(HDF5_SUFFIXES):
        stacks, image = open_stacks(file, axes, dataset=image), None
    else:  # If one image was requested, unreadable images in the same file are ignored.
        stacks = open_stacks(file, axes, on_unread=None if image is None else lambda _: None)
    if image not in range(len(stacks)) and (image is not None or stacks[1:]):
        raise InputError(
            f"{file} holds {len(stacks)} image{'s' if len(stacks) > 1 else ''}. "
            f"Set the argument image to a number from 0 to {len(stacks) - 1}."
        )
    stack = stacks[int(image or 0)]
    return list(stack.planes()), stack.bits
