"""Images that `predict` is given in memory: PIL images, arrays and tensors."""

from typing import Any

from PIL import Image, ImageOps

from scotopic.data.datasets.layouts.arrays import as_array
from scotopic.data.deferred import is_torch
from scotopic.data.pixels.arrays import Pixels
from scotopic.data.pixels.axes import channels_first, names_planes
from scotopic.errors import InputError


def is_pixels(given: object) -> bool:
    """Whether it is a PIL image, a tensor, or an array of numbers and not of paths."""
    kind = getattr(getattr(given, "dtype", None), "kind", "O")
    return isinstance(given, Image.Image) or is_torch(given, "Tensor") or kind in "biufc"


def images_in(given: Any, name: str, channels: int, axes: str | None) -> Pixels:
    """[N, C, H, W], from one image or a batch, for a model of so many `channels`."""
    if isinstance(given, Image.Image):
        return channels_first(as_array(ImageOps.exif_transpose(given), name)[None], name, "YXC")
    array = as_array(given, name)
    if array.ndim == 3 and axes and len(axes) == 3:
        return channels_first(array if names_planes(axes) else array[None], name, axes)
    if array.ndim == 3:
        return channels_first(array[None], name, _axes_of_one(array.shape, name, channels))
    return channels_first(array[None] if array.ndim == 2 else array, name, axes)


def _axes_of_one(shape: tuple[int, ...], name: str, channels: int) -> str:
    """Three axes may be one image with its channels first or last, or several grey ones."""
    first, last = shape[0] in (1, channels), shape[-1] in (1, 3, channels)
    if first != last:
        return "CYX" if first else "YXC"
    raise InputError(
        f"The layout of {name}, {list(shape)}, cannot be told for a model of {channels} "
        f"channel{'s' * (channels != 1)}. Give axes='YXC' or 'CYX' for one image, or 'TYX' for "
        "several grey ones." + " Drop an alpha channel first." * (shape[-1] == channels + 1)
    )
