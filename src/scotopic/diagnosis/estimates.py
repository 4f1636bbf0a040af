"""Helpers for estimates: a `value` with the ends `low` and `high` of its 95% interval."""

import math

from scipy.special import stdtrit
from torch import Tensor

from scotopic.runs.results import Estimate


def symmetric_estimate(value: float, half_width: float) -> Estimate:
    """Return an estimate whose interval is `value` ± `half_width`."""
    return {"value": value, "low": value - half_width, "high": value + half_width}


def interval_half_width(values: Tensor) -> float:
    """Return half the width of Student's interval for the mean of independent `values` [N]."""
    count = len(values)
    return float(stdtrit(count - 1, 0.975)) * float(values.double().std()) / math.sqrt(count)


def mean_estimate(values: Tensor) -> Estimate:
    """Return the mean of independent `values` [N], with Student's 95% interval."""
    return symmetric_estimate(float(values.double().mean()), interval_half_width(values))


def clamp_estimate(estimate: Estimate, least: float, most: float = math.inf) -> Estimate:
    """Clamp the value and both ends of its interval to the range `least` to `most`."""
    value, low, high = (min(most, max(least, estimate[key])) for key in ("value", "low", "high"))
    return {"value": value, "low": low, "high": high}
