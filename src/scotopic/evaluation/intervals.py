"""Compute 95% confidence intervals for one model's score, and for the gap between two methods."""

import math
from statistics import NormalDist

import torch
from torch import Tensor

from scotopic.runs.results import Estimate, Score

_Z = NormalDist().inv_cdf(0.975)


def accuracy(correct: Tensor, units: Tensor | None = None) -> Score:
    """Return the mean of `correct` [N] with Wilson's 95% interval.

    That interval is valid near 0 and 1, and for small samples. Images that share an id in `units`
    [N] are related, which lowers the effective sample size.
    """
    count = len(correct)
    value, effective = float(correct.sum()) / count, float(count)
    if units is not None:
        _, which, sizes = units.unique(return_inverse=True, return_counts=True)
        effective = _effective_sample_size(which.bincount(correct.double()), sizes.double())
    shrink = 1 + _Z**2 / effective
    centre = (value + _Z**2 / (2 * effective)) / shrink
    half_width = (
        _Z * math.sqrt(value * (1 - value) / effective + (_Z / (2 * effective)) ** 2) / shrink
    )
    # At 0 and 1 an end equals the value, and rounding must not move it past.
    low, high = max(0.0, min(value, centre - half_width)), min(1.0, max(value, centre + half_width))
    score: Score = {"value": value, "low": low, "high": high, "count": count}
    return score if units is None else score | {"units": len(sizes)}


def _effective_sample_size(right: Tensor, sizes: Tensor) -> float:
    """Return the effective sample size of images that come in K sets of related ones.

    `right` [K] counts each set's correct predictions, and `sizes` [K] its images. A jackknife over
    the sets gives one estimate. It is too optimistic when the few mistakes happen to fall in small
    sets, so the correlation within sets gives a second, and the lower is taken. Student's t then
    allows for a small K. The result is never below what sets of identical frames would give.
    """
    from scipy.special import stdtrit  # It takes a moment to import.

    count, units = float(sizes.sum()), len(sizes)
    value, least = float(right.sum()) / count, count**2 / float(sizes.square().sum())
    spread = value * (1 - value)
    if not spread or units in (1, count):
        return least
    without_each = (right.sum() - right) / (count - sizes)
    variance = (units - 1) * float(without_each.var(correction=0))
    within = float((right * (sizes - right) / sizes).sum()) / (count - units)
    correlation = max(0.0, 1 - within / spread)
    variance = max(variance, spread * (1 + correlation * (count / least - 1)) / count)
    return max(least, spread / variance * (_Z / float(stdtrit(units - 1, 0.975))) ** 2)


def mean_with_interval(values: Tensor, widest: float, units: Tensor | None = None) -> Score:
    """Return the mean of `values` [N] with Student's 95% interval.

    Values that share an id in `units` [N] are related, and the variance comes from a jackknife over
    those sets. With a single set, the interval is the whole range from 0 to `widest`.
    """
    from scipy.special import stdtrit

    value, count = float(values.mean()), len(values)
    which = torch.arange(count) if units is None else units.unique(return_inverse=True)[1]
    sums, sizes = which.bincount(values.double()), which.bincount()
    if len(sizes) < 2:
        return {"value": value, "low": min(0, value), "high": widest, "count": count}
    variance = (len(sizes) - 1) * float(((sums.sum() - sums) / (count - sizes)).var(correction=0))
    half_width = float(stdtrit(len(sizes) - 1, 0.975)) * math.sqrt(variance)
    return {"value": value, "low": value - half_width, "high": value + half_width, "count": count}


def difference_over_seeds(
    first: Tensor, second: Tensor, *, same_images: bool, widest: float = 1
) -> Estimate:
    """Return the mean of `first` minus the mean of `second`, with a 95% interval.

    Both hold scores [seeds, images], with the seeds paired. `same_images` says that the images are
    paired too, and `widest` is the largest possible difference between two scores.

    Seeds and images are treated as crossed random effects. The variance of the seeds' means and
    that of the images' means both include the interaction's, so it is subtracted once. The interval
    is Student's, with Satterthwaite's degrees of freedom. With one seed, it reflects only the
    sampling of images.
    """
    from scipy.special import stdtrit  # It takes a moment to import.

    first, second = first.double(), second.double()
    parts = [first - second] if same_images else [first, second]
    by_seed = first.mean(1) - second.mean(1)
    terms = [(_variance_of_mean(by_seed), len(by_seed) - 1)]
    terms += [(_variance_of_mean(part.mean(0)), part.shape[1] - 1) for part in parts]
    counted_twice = sum(map(_interaction, parts))
    sizes = [size for size, _ in terms]
    variance = max(sum(sizes) - counted_twice, sizes[0], sum(sizes[1:]))
    value, fewest = float(by_seed.mean()), min(part.shape[1] for part in parts)
    # With no variance to measure, the rule of three gives the interval.
    if not variance or fewest < 2:
        half_width = (widest + abs(value)) * 3 / fewest
    else:
        freedom = variance**2 / sum(size**2 / degrees for size, degrees in terms if degrees)
        half_width = float(stdtrit(max(1, freedom), 0.975)) * math.sqrt(variance)
    return {
        "value": value,
        "low": max(-widest, value - half_width),
        "high": min(widest, value + half_width),
    }


def _variance_of_mean(values: Tensor) -> float:
    return float(values.var()) / len(values) if len(values) > 1 else 0


def _interaction(scores: Tensor) -> float:
    """Return the variance that the seed-by-image interaction adds to the mean of `scores`."""
    seeds, images = scores.shape
    rest = scores - scores.mean(0) - scores.mean(1, keepdim=True) + scores.mean()
    return float(rest.square().sum()) / max(1, (seeds - 1) * (images - 1)) / scores.numel()
