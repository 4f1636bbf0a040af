"""95% intervals: for one model on a sample of images, and for two arms over seeds too."""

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


def difference_over_seeds(first: Tensor, second: Tensor, *, same_images: bool) -> dict[str, float]:
    """The mean of `first` less that of `second`: scores [seeds, images], with the seeds paired.

    Seeds and images are crossed random effects. The variance over the seeds' means and that over
    the images' means each include their interaction's, so it is taken off once. The interval is
    Student's, with Satterthwaite's degrees of freedom. One seed leaves the images alone.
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
    if not variance or fewest < 2:  # No spread was seen: the rule of three bounds what was missed.
        reach = (1 + abs(value)) * 3 / fewest
    else:
        freedom = variance**2 / sum(size**2 / degrees for size, degrees in terms if degrees)
        reach = float(stdtrit(max(1, freedom), 0.975)) * math.sqrt(variance)
    return {"value": value, "low": max(-1, value - reach), "high": min(1, value + reach)}


def _variance_of_mean(values: Tensor) -> float:
    return float(values.var()) / len(values) if len(values) > 1 else 0


def _interaction(scores: Tensor) -> float:
    """What the interaction of seeds and images adds to the variance of the mean of `scores`."""
    seeds, images = scores.shape
    rest = scores - scores.mean(0) - scores.mean(1, keepdim=True) + scores.mean()
    return float(rest.square().sum()) / max(1, (seeds - 1) * (images - 1)) / scores.numel()
