"""Numbers measured over independent repeats, with 95% intervals."""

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
    """A count that was stopped early has an infinite `high`."""

    value: float
    low: float
    high: float

    @classmethod
    def exact(cls, value: Any) -> Self:
        return cls(float(value), float(value), float(value))

    def over(self, bound: float) -> "Estimate":
        return Estimate(self.value / bound, self.low / bound, self.high / bound)


def mean(samples: ArrayLike, then: Callable[[Array], Any] = lambda mean: mean) -> Estimate:
    """A smooth function of the mean of `samples` [repeats, ...], with the jackknife's interval.

    For the mean itself, that is Student's interval.
    """
    samples = np.asarray(samples, dtype=float)
    count = len(samples)
    value = float(then(samples.mean(0)))
    without_each = [then(rest) for rest in (samples.sum(0) - samples) / (count - 1)]
    reach = float(stdtrit(count - 1, 0.975) * math.sqrt((count - 1) * np.var(without_each)))
    return Estimate(value, value - reach, value + reach)


def slope(x: ArrayLike, samples: ArrayLike) -> Estimate:
    """The exponent p of a fit mean ∝ x^p, to `samples` [points, repeats].

    The interval is the repeats' error, and says nothing of how well a power law fits.
    """
    logs = np.log(np.asarray(x, dtype=float))
    logs -= logs.mean()
    return mean(np.transpose(samples), lambda means: logs @ np.log(means) / (logs @ logs))


def typical_slope(x: ArrayLike, samples: ArrayLike) -> Estimate:
    """As `slope`, of the geometric mean, which a few very bad repeats do not decide."""
    return mean(np.polyfit(np.log(np.asarray(x, dtype=float)), np.log(samples), 1)[0])


def quantile(samples: Array, share: float) -> Estimate:
    """With the interval of order statistics, which needs no moment. It ends at the extremes."""
    ordered = np.sort(samples)
    ranks = binom.ppf([0.025, 0.975], len(ordered), share).astype(int) - [1, 0]
    low, high = ordered[ranks.clip(0, len(ordered) - 1)]
    return Estimate(float(np.quantile(ordered, share)), float(low), float(high))
