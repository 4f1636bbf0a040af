"""Estimate by how many dB a denoiser lowers the error, when there are no clean images.

An estimate of the remaining error is a small difference between large powers. Detail as fine as the
noise is measured as noise, so its loss is missed, and the estimate is too optimistic by its power.
The gain is therefore given as a figure only if these uncertainties move it by less than 1 dB.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

_TOLERANCE = 1  # dB
_NOISE_UNCERTAINTY = 0.02  # The error of the measured noise, as a share of its power.
_HIDDEN_DETAIL = 0.02  # The share of an image's variance that may be detail as fine as noise.


class Gain(NamedTuple):
    """A denoiser's estimated gain: the number of dB by which it lowers the input's error."""

    value: float | None  # None if it cannot be estimated to within 1 dB.
    least: float | None  # A cautious lower bound, or None if not even that can be estimated.


def estimate_gain(
    error: ArrayLike, noise: ArrayLike, variance: ArrayLike, *, reliable: bool = True
) -> Gain:
    """Estimate a denoiser's gain in dB, and a lower bound for it, from estimated powers.

    Each argument is one number, or has one for each image.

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
    largest = errors + _NOISE_UNCERTAINTY * noises + _HIDDEN_DETAIL * variances
    value, least = (float(np.mean(10 * np.log10(noises / power))) for power in (errors, largest))
    return Gain(value if value - least <= _TOLERANCE else None, least)


def gain_sentence(gain: Gain) -> str:
    """Describe the gain for a headline, as a clause in lower case and without a full stop.

    It gives the estimate in dB, or else says that the gain is unknown, with any lower bound.
    """
    if gain.value is not None:
        return f"the gain is about {gain.value:z.1f} dB, as estimated without the truth"
    unknown = f"the gain cannot be told to within {_TOLERANCE} dB without the truth"
    return (
        f"{unknown}, but it is probably {bound}" if (bound := _lower_bound_text(gain)) else unknown
    )


def gain_cell(gain: Gain) -> str:
    """Format the gain for a table cell: a figure in dB, a lower bound, or "unknown"."""
    return (
        f"{gain.value:z.1f} dB" if gain.value is not None else _lower_bound_text(gain) or "unknown"
    )


def _lower_bound_text(gain: Gain) -> str:
    """Return "at least N dB", or "" if the lower bound is unknown or below 1 dB."""
    if gain.least is None or gain.least < _TOLERANCE:
        return ""
    return f"at least {math.floor(gain.least)} dB"
