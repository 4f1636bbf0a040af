"""Gaussian, shot, impulse and speckle noise, after Hendrycks and Dietterich (2019)."""

import math

from torch import Tensor

from scotopic.corruptions.base import Corruption
from scotopic.corruptions.counts import photon_counts, thinned_counts
from scotopic.corruptions.streams import Streams

_ROUNDING = 1e-3  # A tolerance in photons. It is larger than the rounding error of float32.


def _gaussian(images: Tensor, sigma: float, streams: Streams) -> Tensor:
    """Add Gaussian noise in place: clip(x + σ·N(0, 1), 0, 1)."""
    return images.add_(streams.normal(*images.shape[1:]), alpha=sigma).clamp_(0, 1)


def _more_gaussian(images: Tensor, current_sigma: float, sigma: float, streams: Streams) -> Tensor:
    """Raise Gaussian noise from `current_sigma` to `sigma` in place, by adding more of it.

    This is exact, except where the first noise was clipped.
    """
    return _gaussian(images, math.sqrt(sigma**2 - current_sigma**2), streams)


def _shot(images: Tensor, photons: int, streams: Streams) -> Tensor:
    """Apply shot noise: clip(Poisson(c·x)/c, 0, 1), where c is the number of `photons` at white."""
    return photon_counts(images, photons, streams).div_(photons)


def _fewer_photons(images: Tensor, current_photons: int, photons: int, streams: Streams) -> Tensor:
    """Strengthen shot noise, from `current_photons` at white to the smaller number `photons`.

    If k ~ Poisson(c·x), then Binomial(k, c′/c) ~ Poisson(c′·x). So this is exact unless k was
    clipped. `images` is overwritten.
    """
    counts = _round_stochastically(images.mul_(current_photons), streams)
    return thinned_counts(counts, current_photons, photons, streams).div_(photons)


def _round_stochastically(counts: Tensor, streams: Streams) -> Tensor:
    """Round `counts` up or down at random, so that their expected values are unchanged.

    A real camera's values lie between whole counts, and rounding them to the nearest would make dim
    pixels black. Counts that are already whole stay as they are. `counts` may be overwritten.
    """
    nearest = counts.round()
    between = (counts - nearest).abs_() > _ROUNDING
    if not between.any():
        return nearest
    drawn = streams.fork("round").uniform(*counts.shape[1:]) < counts.frac()
    return counts.floor_().add_(drawn).where(between, nearest)


def _impulse(images: Tensor, share: float, streams: Streams) -> Tensor:
    """Add salt-and-pepper noise in place: set a random fraction `share` of the values to 0 or 1."""
    words = streams.words(*images.shape[1:])
    limit = round((1 - share) * 2**31)
    # A random integer beyond ±limit pushes its value out of 0..1, and the others add nothing.
    return images.add_(words.sub_(words.clamp(-limit, limit - 1))).clamp_(0, 1)


def _more_impulse(images: Tensor, current_share: float, share: float, streams: Streams) -> Tensor:
    """Raise the fraction of values hit by impulse noise from `current_share` to `share`.

    This works in place. It is exact, because a value that is hit twice is still black or white
    equally often.
    """
    return _impulse(images, (share - current_share) / (1 - current_share), streams)


def _speckle(images: Tensor, sigma: float, streams: Streams) -> Tensor:
    """Add noise in proportion to each value, in place: clip(x + x·σ·N(0, 1), 0, 1)."""
    return images.addcmul_(images, streams.normal(*images.shape[1:]), value=sigma).clamp_(0, 1)


GAUSSIAN_NOISE = Corruption(
    {
        "cifar": (0.04, 0.06, 0.08, 0.09, 0.10),
        "imagenet64": (0.04, 0.08, 0.12, 0.15, 0.18),
        "imagenet": (0.08, 0.12, 0.18, 0.26, 0.38),
    },
    _gaussian,
    _more_gaussian,
)

SHOT_NOISE = Corruption(
    {
        "cifar": (500, 250, 100, 75, 50),
        "imagenet64": (250, 100, 50, 30, 15),
        "imagenet": (60, 25, 12, 5, 3),
    },
    _shot,
    _fewer_photons,
)

IMPULSE_NOISE = Corruption(
    {
        "cifar": (0.01, 0.02, 0.03, 0.05, 0.07),
        "imagenet64": (0.01, 0.02, 0.05, 0.08, 0.14),
        "imagenet": (0.03, 0.06, 0.09, 0.17, 0.27),
    },
    _impulse,
    _more_impulse,
)

SPECKLE_NOISE = Corruption(
    {
        "cifar": (0.06, 0.1, 0.12, 0.16, 0.2),
        "imagenet64": (0.15, 0.2, 0.25, 0.3, 0.35),
        "imagenet": (0.15, 0.2, 0.35, 0.45, 0.6),
    },
    _speckle,
)
