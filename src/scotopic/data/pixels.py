"""Images as they are held in memory: arrays [..., C, H, W] of uint8, uint16 or float32."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from scotopic.errors import InputError, some

Pixels = NDArray[Any]


def to_unit(pixels: Pixels) -> Tensor:
    """A new float32 tensor, in which an integer type's maximum is 1."""
    images = torch.from_numpy(pixels.astype(np.float32, order="C"))
    return images.div_(np.iinfo(pixels.dtype).max) if pixels.dtype.kind == "u" else images


def describe_shape(shape: Sequence[int]) -> str:
    channels, height, width = shape
    return f"{width}×{height} pixels with {channels} channel{'s' * (channels != 1)}"


def storable(array: Pixels, source: str) -> Pixels:
    """`array` in one of the three types. Values whose white level is unknown are refused."""
    if array.dtype.kind == "b":
        return array.astype(np.uint8) * np.uint8(255)
    if array.dtype.kind == "u" and array.dtype.itemsize <= 2:
        return array.astype(array.dtype.newbyteorder("="), copy=False)
    if array.dtype.kind != "f":
        raise InputError(
            f"{source} holds {array.dtype} values, whose white level is unknown. "
            "Convert them to uint8, to uint16, or to floats in 0..1."
        )
    if not 0 <= array.min() <= array.max() <= 1:
        raise InputError(
            f"{source} holds values from {array.min():g} to {array.max():g}, but floating-point "
            "images must lie in 0..1. Divide by the white level, and do not normalise them."
        )
    return array.astype(np.float32, copy=False)


def channels_first(array: Pixels, source: str) -> Pixels:
    """Images [N, H, W], [N, H, W, C] or [N, C, H, W] as [N, C, H, W]."""
    if array.ndim not in (3, 4) or 0 in array.shape:
        raise InputError(
            f"{source} has the shape {list(array.shape)}. "
            "Give at least one image, as [N, H, W], [N, H, W, C] or [N, C, H, W]."
        )
    if array.ndim == 3:
        return array[:, None]
    first, middle, last = array.shape[1:]
    for leads, trails in (
        (first in (1, 3), last in (1, 3)),
        (first <= 4, last <= 4),
        (middle == last, first == middle),
        (first <= 8, last <= 8),
    ):
        if leads != trails:
            return array if leads else array.transpose(0, 3, 1, 2)
    raise InputError(
        f"{source} has the shape {list(array.shape)}, in which any axis could be the channels. "
        "Save the images as TIFF files in class folders, which record their axes."
    )


def stack(images: Sequence[Pixels], names: Sequence[object]) -> Pixels:
    """One array [N, C, H, W] from images [C, H, W]. Mixed depths and grey among colour are fine."""
    channels, *size = Counter(image.shape for image in images).most_common(1)[0][0]
    if channels == 1 and any(len(image) == 3 for image in images):
        channels = 3
    shape = (channels, *size)
    odd = [
        f"{name} ({describe_shape(image.shape)})"
        for name, image in zip(names, images, strict=True)
        if conform(image, shape) is None
    ]
    if odd:
        raise InputError(
            f"The images must share one size. The commonest is {describe_shape(shape)}, "
            f"unlike {some(odd)}. Resize or remove those."
        )
    if len({image.dtype for image in images}) > 1:
        images = [to_unit(image).numpy() for image in images]
    return np.stack([np.broadcast_to(image, shape) for image in images])


def conform(pixels: Pixels, shape: Sequence[int]) -> Pixels | None:
    """`pixels` [..., C, H, W] as images of `shape`, or None if that would change the picture."""
    channels = pixels.shape[-3]
    if pixels.shape[-2:] != tuple(shape[1:]):
        return None
    if channels == shape[0]:
        return pixels
    if (channels, shape[0]) == (1, 3):
        return pixels.repeat(3, axis=-3)
    grey = pixels[..., :1, :, :]
    return grey if (channels, shape[0]) == (3, 1) and (pixels == grey).all() else None
