"""Restore an array that is in memory."""

from typing import Any

import numpy as np
import torch

from scotopic.data.context import LoadContext
from scotopic.data.datasets.layouts.arrays import as_array
from scotopic.data.io.formats.stacks import array_stack
from scotopic.data.pixels.arrays import Pixels
from scotopic.data.pixels.axes import ambiguous_axes_error, axes_mismatch_error, letters_of_shape
from scotopic.errors import InputError
from scotopic.tasks.restore.file_units import check_channels, restored_stack
from scotopic.tasks.restore.model import Restorer
from scotopic.tasks.restore.unmeasured import UnchangedPixels


def restored_array(
    model: Restorer, data: Any, context: LoadContext, unchanged: UnchangedPixels
) -> Pixels | torch.Tensor:
    """Restore an array or tensor, and return float32 values of the same shape and kind.

    The values are those that `scotopic predict --float32` would write for a file of this array.
    The pixels that keep their values are counted in `unchanged`.
    """
    array = as_array(data, "the array")
    try:
        letters = _axis_letters(array.shape, context.options.axes, model.config.channels)
        stack = array_stack(array, "The array", letters)
    except InputError as error:
        raise InputError(f"Cannot restore the array: {error}") from None
    result = np.empty(array.shape, np.float32)
    check_channels(stack, model)
    planes = restored_stack(model, stack, context, result.dtype, unchanged, clip=False).planes
    for view, plane in zip(stack.views(result), planes, strict=True):
        view[:] = plane
    return torch.from_numpy(result).to(data.device) if torch.is_tensor(data) else result


def _axis_letters(shape: tuple[int, ...], axes: str | None, channels: int) -> str:
    """Return a letter for each axis of an array of this `shape`, such as "CYX".

    Unless the user gives `axes`, only a 2-D image or a single image with the model's number of
    `channels` can be recognised. Any other shape raises an `InputError`.
    """
    if 0 in shape:
        raise InputError(f"its shape {list(shape)} has no pixels. Give an image.")
    if len(shape) <= 2 or (axes and len(axes) == len(shape)):
        return letters_of_shape(shape, axes)
    if axes:
        raise axes_mismatch_error(shape, axes)
    if len(shape) == 3 and (shape[0] == channels) != (shape[2] == channels):
        return "CYX" if shape[0] == channels else "YXC"
    raise ambiguous_axes_error(shape)
