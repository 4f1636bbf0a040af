"""Restore an array that is in memory."""

from typing import Any

import numpy as np
import torch

from scotopic.data.context import LoadContext
from scotopic.data.datasets.layouts.arrays import as_array
from scotopic.data.io.formats.stacks import array_stack
from scotopic.data.pixels.arrays import Pixels
from scotopic.data.pixels.axes import letters_of_shape, untold_axes, wrong_count
from scotopic.errors import InputError
from scotopic.tasks.restore.model import Restorer
from scotopic.tasks.restore.units import check_channels, restored_stack


def restored_array(model: Restorer, given: Any, context: LoadContext) -> Pixels | torch.Tensor:
    """The numbers that `--float32` would write, in the shape of `given`. A tensor gives one."""
    array = as_array(given, "the array")
    try:
        letters = _letters(array.shape, context.options.axes, model.config.channels)
        stack = array_stack(array, "The array", letters)
    except InputError as error:
        raise InputError(f"Cannot restore the array: {error}") from None
    result = np.empty(array.shape, np.float32)
    check_channels(stack, model)
    planes = restored_stack(model, stack, context, result.dtype, clip=False).planes
    for view, plane in zip(stack.views(result), planes, strict=True):
        view[:] = plane
    return torch.from_numpy(result).to(given.device) if torch.is_tensor(given) else result


def _letters(shape: tuple[int, ...], axes: str | None, channels: int) -> str:
    """Without `axes`, only one picture with the model's channels can be told."""
    if 0 in shape:
        raise InputError(f"its shape {list(shape)} has no pixels. Give an image.")
    if len(shape) <= 2 or (axes and len(axes) == len(shape)):
        return letters_of_shape(shape, axes)
    if axes:
        raise wrong_count(shape, axes)
    if len(shape) == 3 and (shape[0] == channels) != (shape[2] == channels):
        return "CYX" if shape[0] == channels else "YXC"
    raise untold_axes(shape)
