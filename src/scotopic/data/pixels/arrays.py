"""Images as they are held: arrays [..., C, H, W] of uint8, uint16 or floats."""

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

NO_COUNT = 2**24  # Larger integers are shares of their type's range.

TINT, TINTED_SHARE = 3.5 / 255, 0.01


def unit_array(pixels: Pixels) -> Pixels:
    """A new float32 array, in which an integer type's maximum is 1."""
    images = pixels.astype(np.float32, order="C")
    if pixels.dtype.kind == "u":
        images /= np.float32(np.iinfo(pixels.dtype).max)
    return images


def to_unit(pixels: Pixels) -> Tensor:
    """As `unit_array`, on all of torch's threads."""
    images = torch.from_numpy(pixels.astype(np.float32, order="C"))
    return images.div_(np.iinfo(pixels.dtype).max) if pixels.dtype.kind == "u" else images


def finite_values(pixels: Pixels) -> Pixels:
    """Flatten `pixels`, without NaN and infinity. If nothing is left, return a single zero."""
    flat = pixels.ravel()
    if flat.dtype.kind != "f" or (finite := np.isfinite(flat)).all():
        return flat
    return flat[finite] if finite.any() else np.zeros(1, flat.dtype)


def describe_shape(shape: Sequence[int]) -> str:
    channels, height, width = shape
    return f"{width}×{height} pixels with {channels} channel{'s' * (channels != 1)}"


def bits_of(dtype: np.dtype[Any]) -> int:
    """The depth whose largest value is white; 0 for floats, which declare none."""
    if dtype.kind not in "buif":
        raise InputError(f"its values are of type {dtype}. Save integers or real numbers.")
    return {"b": 1, "u": 8 * dtype.itemsize, "i": 8 * dtype.itemsize - 1, "f": 0}[dtype.kind]


def largest_of(bits: int) -> int:
    """The stored value that is held as 1."""
    return max(1, int(2 ** int(bits)) - 1)


def read_divisor(bits: int, peak: float) -> int:
    """What `read_image` divides by. Counts are the same in every type that is wider than a byte."""
    counts = (bits == 15 or bits > 16) and peak < NO_COUNT
    return 65535 if counts else largest_of(bits)


def held_type(bits: int) -> np.dtype[Any]:
    return np.dtype({1: np.uint8, 8: np.uint8, 16: np.uint16}.get(bits, np.float32))


def held(samples: Pixels, bits: int) -> Pixels:
    """Bytes, words and floats keep their values. Other integers are divided by their maximum."""
    if bits == 1:
        return samples.astype(np.uint8) * np.uint8(255)
    if bits not in (0, 8, 16):
        samples = samples / float(2**bits - 1)
    return samples.astype(held_type(bits), copy=False)


def widened(pixels: Pixels, dtype: np.dtype[Any]) -> Pixels:
    """The same brightness in a type that is at least as deep."""
    if pixels.dtype == dtype:
        return pixels
    return unit_array(pixels) if dtype.kind == "f" else pixels.astype(dtype) * np.uint16(257)


def holds_grey(pixels: Pixels) -> bool:
    """Of [3, H, W]. Codecs leave a grey picture a faint tint."""
    image = unit_array(pixels)
    tinted = np.ptp(image, axis=0) > np.minimum(np.abs(image.mean()) / 10, TINT)
    return bool(tinted.mean(dtype=np.float32) <= TINTED_SHARE)
