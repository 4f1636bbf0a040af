"""A figure from a sample is a `value`, with `low` and `high` for its 95% interval."""

import math

from scipy.special import stdtrit
from torch import Tensor

from scotopic.runs.results import Estimate


def around(value: float, reach: float) -> Estimate:
    return {"value": value, "low": value - reach, "high": value + reach}


def reach_of(values: Tensor) -> float:
    """Return half the width of Student's interval for the mean of independent `values` [N]."""
    count = len(values)
    return float(stdtrit(count - 1, 0.975)) * float(values.double().std()) / math.sqrt(count)


def mean_of(values: Tensor) -> Estimate:
    return around(float(values.double().mean()), reach_of(values))


def within(estimate: Estimate, least: float, most: float = math.inf) -> Estimate:
    """Clamp the value and both ends of its interval to the range `least` to `most`."""
    value, low, high = (min(most, max(least, estimate[key])) for key in ("value", "low", "high"))
    return {"value": value, "low": low, "high": high}
