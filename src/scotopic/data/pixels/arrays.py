"""Convert images in memory, which are arrays [..., C, H, W] of uint8, uint16 or floats."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from scotopic.data.deferred import torch
from scotopic.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor

Pixels = NDArray[Any]
Shape = tuple[int, int, int]  # One image's (C, H, W).

# Integers from this value up are not photon or sensor counts. They are taken to be scaled to the
# full range of their type.
COUNT_LIMIT = 2**24

# A pixel is tinted if its channels differ by more than `TINT`. An image still counts as grey if at
# most the fraction `TINTED_SHARE` of its pixels are tinted.
TINT, TINTED_SHARE = 3.5 / 255, 0.01


def unit_array(pixels: Pixels) -> Pixels:
    """Convert `pixels` to a new float32 array, in which an unsigned type's maximum becomes 1."""
    images = pixels.astype(np.float32, order="C")
    if pixels.dtype.kind == "u":
        images /= np.float32(np.iinfo(pixels.dtype).max)
    return images


def to_unit(pixels: Pixels) -> Tensor:
    """Convert `pixels` to a float32 tensor, in which an unsigned type's maximum becomes 1.

    This is `unit_array` for tensors, and it divides on all of torch's threads.
    """
    images = torch.from_numpy(pixels.astype(np.float32, order="C"))
    return images.div_(np.iinfo(pixels.dtype).max) if pixels.dtype.kind == "u" else images


def finite_values(pixels: Pixels) -> Pixels:
    """Flatten `pixels`, without NaN and infinity. If nothing is left, return a single zero."""
    flat = pixels.ravel()
    if flat.dtype.kind != "f" or (finite := np.isfinite(flat)).all():
        return flat
    return flat[finite] if finite.any() else np.zeros(1, flat.dtype)


def describe_shape(shape: Sequence[int]) -> str:
    """Describe a shape (C, H, W) for a message, as in "640×480 pixels with 3 channels"."""
    channels, height, width = shape
    return f"{width}×{height} pixels with {channels} channel{'' if channels == 1 else 's'}"


def bits_of(dtype: np.dtype[Any]) -> int:
    """Return the bit depth of `dtype`, not counting a sign bit.

    Floats give 0, because their type does not say which value is white.
    """
    if dtype.kind not in "buif":
        raise InputError(f"its values are of type {dtype}. Save integers or real numbers.")
    return {"b": 1, "u": 8 * dtype.itemsize, "i": 8 * dtype.itemsize - 1, "f": 0}[dtype.kind]


def max_value_of(bits: int) -> int:
    """Return the largest value of a bit depth, 2**bits - 1. Floats (`bits` of 0) give 1."""
    return max(1, int(2 ** int(bits)) - 1)


def read_divisor(bits: int, peak: float) -> int:
    """Return the number by which `read_image` divides a file's stored values.

    This is 2**bits − 1, or 1 for floats, where `bits` is as `bits_of` gives it. Signed 16-bit and
    wider integers use 65535 instead if their largest value, `peak`, is below 2**24, so that equal
    counts give equal results in every type.
    """
    counts = (bits == 15 or bits > 16) and peak < COUNT_LIMIT
    return 65535 if counts else max_value_of(bits)


def memory_dtype(bits: int) -> np.dtype[Any]:
    """Return the dtype in which images of this bit depth are held in memory."""
    return np.dtype({1: np.uint8, 8: np.uint8, 16: np.uint16}.get(bits, np.float32))


def to_memory_dtype(samples: Pixels, bits: int) -> Pixels:
    """Convert a file's raw `samples` of depth `bits` to the dtype in which images are held.

    Unsigned 8-bit and 16-bit integers and floats keep their values. One-bit images become 0 and
    255. Other integers are divided by their maximum and become float32.
    """
    if bits == 1:
        return samples.astype(np.uint8) * np.uint8(255)
    if bits not in (0, 8, 16):
        samples = samples / float(2**bits - 1)
    return samples.astype(memory_dtype(bits), copy=False)


def widened(pixels: Pixels, dtype: np.dtype[Any]) -> Pixels:
    """Convert `pixels` to a `dtype` of at least the same depth, preserving their brightness.

    Unsigned integers are rescaled: uint8 to the range of uint16, and either type to 0..1 as
    float32.
    """
    if pixels.dtype == dtype:
        return pixels
    return unit_array(pixels) if dtype.kind == "f" else pixels.astype(dtype) * np.uint16(257)


def holds_grey(pixels: Pixels) -> bool:
    """Return whether a three-channel image [3, H, W] is grey.

    A faint tint is tolerated, because lossy codecs add one to grey pictures.
    """
    image = unit_array(pixels)
    tinted = np.ptp(image, axis=0) > np.minimum(np.abs(image.mean()) / 10, TINT)
    return bool(tinted.mean(dtype=np.float32) <= TINTED_SHARE)
