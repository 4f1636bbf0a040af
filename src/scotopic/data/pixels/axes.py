"""Infer which axes of an array are rows (Y), columns (X), channels (C) or planes of a stack."""

from contextlib import suppress

import numpy as np

from scotopic.data.pixels.arrays import Pixels
from scotopic.errors import InputError

_MOST_CHANNELS_LAST = 16
_MOST_CHANNELS_FIRST = 4


def has_stack_axes(axes: str | None) -> bool:
    """Return whether `axes` describe a stack, that is, have any letter besides C, Y and X."""
    return bool({*(axes or "")} - {*"CYX"})


def axes_mismatch_error(shape: tuple[int, ...], axes: str) -> InputError:
    """Build the error for an `--axes` value whose letters do not match an array's `shape`."""
    return InputError(
        f"its shape {list(shape)} does not have the axes {axes}. "
        "Give --axes with one letter for each axis."
    )


def channels_first(array: Pixels, source: str, axes: str | None) -> Pixels:
    """Rearrange a batch [N, H, W], [N, H, W, C] or [N, C, H, W] to [N, C, H, W], without copying.

    The channel axis is taken from `axes`, or else inferred from the shape. `source` names the array
    in the `InputError` that is raised if this is ambiguous.
    """
    if array.ndim not in (3, 4) or 0 in array.shape:
        raise InputError(
            f"{source} has the shape {list(array.shape)}. "
            "Give at least one image, as [N, H, W], [N, H, W, C] or [N, C, H, W]."
        )
    if array.dtype.kind not in "buif":
        raise InputError(f"{source} holds {array.dtype} values. Give integers or real numbers.")
    if array.ndim == 3:
        return array[:, None]
    if axes and has_stack_axes(axes) and not axes.endswith(("CYX", "YXC")):
        raise InputError(
            f"With --axes {axes}, {source} holds stacks. Give its planes as images [N, H, W]."
        )
    first, middle, last = array.shape[1:]
    for leads, trails in (
        ((axes or "").endswith("CYX"), (axes or "").endswith("YXC")),
        (first in (1, 3), last in (1, 3)),
        (first <= 4, last <= 4),
        (middle == last, first == middle),
        (first <= 8, last <= 8),
    ):
        if leads != trails:
            return array if leads else array.transpose(0, 3, 1, 2)
    raise InputError(
        f"{source} has the shape {list(array.shape)}, in which any axis could be the channels. "
        "Give --axes CYX if they come before the rows, or --axes YXC if last."
    )


def channels_lead(shape: tuple[int, ...], axes: str | None) -> bool:
    """Return whether the channels are the first axis of a single three-dimensional image.

    Without `axes`, this is inferred from `shape`. A short last axis is taken for channels. A first
    axis may also be time or depth, so it counts as channels only if its length is 1 or 3. Raise
    `InputError` if the array is, or may be, a stack.
    """
    if axes and has_stack_axes(axes) and len(axes) == len(shape):
        raise InputError(f"it is a stack with the axes {axes}. Save each plane as a file.")
    axes = "CYX" if (axes or "").endswith("CYX") else "YXC" if "YXC" in (axes or "") else None
    first, middle, last = shape
    leads = first in (1, 3) and first < min(middle, last)
    trails = last <= _MOST_CHANNELS_LAST and last < min(first, middle)
    if axes is None and not leads and not trails:
        raise InputError(
            f"its shape {list(shape)} may be a stack or channels. Give --axes CYX if channels come "
            "first, or --axes YXC if last. If it is a stack, save each plane as a file."
        )
    return axes == "CYX" if axes else leads


def letters_of_shape(shape: tuple[int, ...], axes: str | None) -> str:
    """Return a letter for each axis of an array whose file does not name its axes.

    The user's `axes` are used if they fit. Otherwise the letters are inferred from `shape`, and Q
    stands for an axis of planes whose meaning is unknown.
    """
    if len(shape) < 2:
        raise InputError(
            f"its shape {list(shape)} has too few axes for an image. Give 2 axes or more."
        )
    if len(shape) == 2:
        return "YX"
    if axes and len(axes) == len(shape):
        return axes
    if axes and has_stack_axes(axes):
        raise axes_mismatch_error(shape, axes)
    if len(shape) == 3:
        with suppress(InputError):
            return "CYX" if channels_lead(shape, None) else "YXC"
        if shape[0] > _MOST_CHANNELS_FIRST:
            return "QYX"
    if len(shape) == 4:
        blank = np.broadcast_to(np.uint8(0), shape)
        if channels_first(blank, "it", axes) is not blank:
            return "QYXC"
        if axes or shape[1] <= _MOST_CHANNELS_FIRST:
            return "QCYX"
    raise ambiguous_axes_error(shape)


def ambiguous_axes_error(shape: tuple[int, ...]) -> InputError:
    """Build the error for a `shape` whose axes cannot be inferred without `--axes`."""
    usual = {3: "ZYX, TYX or CYX", 4: "ZCYX, TCYX or TZYX"}.get(len(shape), "TZCYX")
    return InputError(
        f"its shape {list(shape)} does not show which axes are channels, depths or "
        "time points. "
        f"Give --axes with one letter for each axis, such as {usual}."
    )
