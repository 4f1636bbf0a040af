"""Gaussian and shot noise, with the constants of Hendrycks and Dietterich (2019)."""

import math

from torch import Tensor

from scotopic.corruptions.base import Corruption
from scotopic.corruptions.counts import photon_counts, thinned_counts
from scotopic.corruptions.streams import Streams


def _gaussian(images: Tensor, sigma: float, streams: Streams) -> Tensor:
    """clip(x + σ·N(0, 1), 0, 1)."""
    return images.add_(streams.normal(*images.shape[1:]), alpha=sigma).clamp_(0, 1)


def _more_gaussian(images: Tensor, own: float, sigma: float, streams: Streams) -> Tensor:
    """Add the missing variance. This is exact except where the first noise was clipped."""
    return _gaussian(images, math.sqrt(sigma**2 - own**2), streams)


def _shot(images: Tensor, photons: int, streams: Streams) -> Tensor:
    """clip(Poisson(c·x)/c, 0, 1), with c photons at white."""
    return photon_counts(images, photons, streams).div_(photons)


def _fewer_photons(images: Tensor, own: int, photons: int, streams: Streams) -> Tensor:
    """If k ~ Poisson(c·x), then Binomial(k, c′/c) ~ Poisson(c′·x): exact unless k was clipped."""
    return thinned_counts(images.mul_(own).round_(), own, photons, streams).div_(photons)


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
