"""Reduce images to a few values, by which they can be compared."""

from __future__ import annotations

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

from scotopic.data.deferred import torch
from scotopic.data.pixels.arrays import Pixels

Thumbnails = NDArray[np.int16]

LEVELS = 32  # For one deviation. Whole numbers give the same distances on every machine.

_SIDE, _PREVIEW_SIDE = 16, 24


def thumbnails(pixels: Pixels, *, square: bool = False) -> Thumbnails:
    """int16 [n, values], of [n, C, H, W]: small, and the same in any light."""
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
    """Average `pixels` [n, C, H, W] to small squares, with their type's largest value at 1."""
    rows, columns = (_pooling(side, _PREVIEW_SIDE).astype(np.float32) for side in pixels.shape[2:])
    white = 1 if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max
    return np.asarray(rows.T @ pixels.astype(np.float32) @ columns / np.float32(white))


def thumbnail_tensor(pixels: Pixels, *, square: bool = False) -> torch.Tensor:
    return torch.from_numpy(thumbnails(pixels, square=square))


@cache
def _pooling(length: int, side: int) -> NDArray[np.float64]:
    """[length, side]: adaptive average pooling, which is faster as a matrix."""
    weights = np.zeros((length, side))
    for place in range(side):
        start, end = place * length // side, -(-(place + 1) * length // side)
        weights[start:end, place] = 1 / (end - start)
    return weights
