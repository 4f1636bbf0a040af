"""Reduce images to small thumbnails, which are used to compare them with each other."""

from __future__ import annotations

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

from scotopic.data.deferred import torch
from scotopic.data.pixels.arrays import Pixels

Thumbnails = NDArray[np.int16]

# Quantisation levels per standard deviation. Integers give the same distances on every machine.
LEVELS = 32

_SIDE, _PREVIEW_SIDE = 16, 24


def thumbnails(pixels: Pixels, *, square: bool = False) -> Thumbnails:
    """Reduce images [n, C, H, W] to flattened, standardised thumbnails, as int16 [n, values].

    Each channel's mean is removed and the contrast is normalised, so a thumbnail does not depend on
    the exposure. Each side is at most 16 pixels, or exactly 16 with `square`.
    """
    images = pixels.astype(np.float64)
    for axis in (2, 3):
        side = _SIDE if square else min(_SIDE, images.shape[axis])
        means = _pooling(images.shape[axis], side)
        images = means.T @ images if axis == 2 else images @ means
    small = images / (1 if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max)
    small = small - small.mean((2, 3), keepdims=True)
    spread = np.sqrt(np.square(small).mean((1, 2, 3), keepdims=True))
    scaled = np.divide(small, spread, out=np.zeros_like(small), where=spread > 1e-9) * LEVELS
    return np.asarray(scaled.round().reshape(len(small), math.prod(small.shape[1:])), np.int16)


def previews(pixels: Pixels) -> NDArray[np.float32]:
    """Average `pixels` [n, C, H, W] to 24×24, scaled so that an integer type's maximum is 1."""
    rows, columns = (_pooling(side, _PREVIEW_SIDE).astype(np.float32) for side in pixels.shape[2:])
    white = 1 if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max
    return np.asarray(rows.T @ pixels.astype(np.float32) @ columns / np.float32(white))


def thumbnail_tensor(pixels: Pixels, *, square: bool = False) -> torch.Tensor:
    """Return the `thumbnails` of `pixels` as a tensor."""
    return torch.from_numpy(thumbnails(pixels, square=square))


@cache
def _pooling(length: int, side: int) -> NDArray[np.float64]:
    """Build the matrix [length, side] that average-pools `length` values into `side` values.

    Multiplying by it is faster than calling adaptive average pooling.
    """
    weights = np.zeros((length, side))
    for index in range(side):
        start, end = index * length // side, -(-(index + 1) * length // side)
        weights[start:end, index] = 1 / (end - start)
    return weights
