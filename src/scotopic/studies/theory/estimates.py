"""Estimates from independent repeats of an experiment, with 95% confidence intervals."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtrit
from scipy.stats import binom

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Estimate:
    """A measured value with the interval from `low` to `high`.

    `high` is infinite for a count of steps that was stopped early.
    """

    value: float
    low: float
    high: float

    @classmethod
    def exact(cls, value: Any) -> Self:
        """Return an estimate without uncertainty, whose interval is just `value`."""
        return cls(float(value), float(value), float(value))

    def over(self, bound: float) -> "Estimate":
        """Divide the value and its interval by the positive number `bound`."""
        return Estimate(self.value / bound, self.low / bound, self.high / bound)


def mean(samples: ArrayLike, then: Callable[[Array], Any] = lambda mean: mean) -> Estimate:
    """Estimate the mean of `samples` [repeats, ...], or the smooth function `then` of that mean.

    The 95% interval comes from the jackknife. For the mean itself, it equals Student's t interval.
    """
    samples = np.asarray(samples, dtype=float)
    count = len(samples)
    value = float(then(samples.mean(0)))
    without_each = [then(rest) for rest in (samples.sum(0) - samples) / (count - 1)]
    half_width = float(stdtrit(count - 1, 0.975) * math.sqrt((count - 1) * np.var(without_each)))
    return Estimate(value, value - half_width, value + half_width)


def slope(x: ArrayLike, samples: ArrayLike) -> Estimate:
    """Estimate the exponent p in mean ∝ x^p, from `samples` [points, repeats] at the points `x`.

    The interval reflects the variation between repeats, and says nothing about how well a power law
    fits.
    """
    logs = np.log(np.asarray(x, dtype=float))
    logs -= logs.mean()
    return mean(np.transpose(samples), lambda means: logs @ np.log(means) / (logs @ logs))


def typical_slope(x: ArrayLike, samples: ArrayLike) -> Estimate:
    """Estimate the exponent p in geometric mean ∝ x^p, from `samples` [points, repeats].

    Unlike `slope`, this is not dominated by a few very bad repeats.
    """
    return mean(np.polyfit(np.log(np.asarray(x, dtype=float)), np.log(samples), 1)[0])


def quantile(samples: Array, share: float) -> Estimate:
    """Estimate the quantile of `samples` at `share` (from 0 to 1), with a 95% interval.

    The interval comes from order statistics, so it needs no finite moments. It never extends beyond
    the smallest and the largest sample.
    """
    ordered = np.sort(samples)
    ranks = binom.ppf([0.025, 0.975], len(ordered), share).astype(int) - [1, 0]
    low, high = ordered[ranks.clip(0, len(ordered) - 1)]
    return Estimate(float(np.quantile(ordered, share)), float(low), float(high))
