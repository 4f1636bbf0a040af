"""Decide what can be said of a denoiser's gain in dB when there is no truth to compare with.

An estimate of the remaining error is a small difference between large powers. Detail as fine as
the noise is measured as noise, so its loss is missed, and the estimate is too optimistic by its
power. The gain is therefore given as a figure only if such doubts move it by under 1 dB.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

_TOLERANCE = 1  # dB
_NOISE_DOUBT = 0.02  # The error of the measured noise, as a share of its power.
_HIDDEN_DETAIL = 0.02  # The share of an image's variance that may be detail as fine as noise.


class Gain(NamedTuple):
    """By how many dB the output's error lies below the input's."""

    value: float | None  # None if it cannot be told to within 1 dB.
    least: float | None  # A cautious lower bound. None if not even that can be told.


def estimate_gain(
    error: ArrayLike, noise: ArrayLike, variance: ArrayLike, *, reliable: bool = True
) -> Gain:
    """Turn estimated powers into a gain. Each is one number, or has one for each image.

    Args:
        error: The estimated mean squared error of the output.
        noise: The measured variance of the input's noise.
        variance: The variance of the input's pixels, with their noise.
        reliable: False if the noise may be far from its measurement, as correlated noise is.
    """
    errors, noises, variances = (np.asarray(power, float) for power in (error, noise, variance))
    if not reliable or not (noises > 0).all():
        return Gain(None, None)
    errors = errors.clip(min=1e-6 * noises)
    largest = errors + _NOISE_DOUBT * noises + _HIDDEN_DETAIL * variances
    value, least = (float(np.mean(10 * np.log10(noises / power))) for power in (errors, largest))
    return Gain(value if value - least <= _TOLERANCE else None, least)


def gain_sentence(gain: Gain) -> str:
    """State the gain for a headline, starting in lower case and without a full stop."""
    if gain.value is not None:
        return f"the gain is about {gain.value:z.1f} dB, as estimated without the truth"
    unknown = f"the gain cannot be told to within {_TOLERANCE} dB without the truth"
    return f"{unknown}, but it is probably {bound}" if (bound := _bound(gain)) else unknown


def gain_cell(gain: Gain) -> str:
    """State the gain for a table."""
    return f"{gain.value:z.1f} dB" if gain.value is not None else _bound(gain) or "unknown"


def _bound(gain: Gain) -> str:
    if gain.least is None or gain.least < _TOLERANCE:
        return ""
    return f"at least {math.floor(gain.least)} dB"
