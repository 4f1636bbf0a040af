"""95% intervals for the sampling of test images. They say nothing of the spread over seeds."""

import math
from statistics import NormalDist

from torch import Tensor

_Z = NormalDist().inv_cdf(0.975)


def accuracy(correct: Tensor) -> dict[str, float]:
    """The mean of `correct` [N] with Wilson's interval, which holds near 0 and 1 and for few."""
    count = len(correct)
    value = float(correct.sum()) / count
    shrink = 1 + _Z**2 / count
    centre = (value + _Z**2 / (2 * count)) / shrink
    reach = _Z * math.sqrt(value * (1 - value) / count + (_Z / (2 * count)) ** 2) / shrink
    # At 0 and 1 an end equals the value, and rounding must not move it past.
    low, high = max(0.0, min(value, centre - reach)), min(1.0, max(value, centre + reach))
    return {"value": value, "low": low, "high": high, "count": count}


def paired_difference(first: Tensor, second: Tensor) -> dict[str, float]:
    """The mean of `first` − `second` [N], two models' scores on the same images; normal theory."""
    differences = (first - second).double()
    value, count = float(differences.mean()), len(differences)
    reach = _Z * float(differences.std()) / math.sqrt(count)
    return {"value": value, "low": value - reach, "high": value + reach, "count": count}
