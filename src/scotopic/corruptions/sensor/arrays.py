"""NumPy helpers for noise estimation, which must work without importing torch."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scotopic.options.sensor import Encoding

Array = NDArray[Any]


def to_linear(values: Array, encoding: Encoding) -> Array:
    """Convert `values` from `encoding` to linear light, like `camera.to_linear` for tensors."""
    if encoding == "linear":
        return values
    curved = np.exp(2.4 * np.log((values + 0.055) / 1.055))  # Faster than a power.
    return np.where(values <= 0.04045, values / 12.92, curved)


def from_linear(values: Array, encoding: Encoding) -> Array:
    """Convert `values` from linear light to `encoding`, like `camera.from_linear` for tensors."""
    if encoding == "linear":
        return values
    return np.where(values <= 0.0031308, values * 12.92, 1.055 * values ** (1 / 2.4) - 0.055)


def mean(values: Array) -> float:
    """Return the mean of `values`, or NaN if there are none, without NumPy's warning."""
    return float(values.mean()) if values.size else math.nan


def quantile(values: Array, share: float) -> float:
    """Return the quantile of `values` at `share` (from 0 to 1), or NaN if there are none."""
    return float(np.quantile(values, share)) if values.size else math.nan


def median(values: Array) -> float:
    """Return the median (the lower of two middle values), or NaN if there are no values."""
    return float(np.quantile(values, 0.5, method="lower")) if values.size else math.nan
