"""Draw exact Poisson and binomial counts at any rate, from per-example random streams.

A sensor's counts are too large for lookup tables. Means under 10 are drawn by inverting the
distribution function, and the others by Hörmann's transformed rejection (PTRS and BTRS). Neither
method approximates the distribution. The only limit is the 32 bits of each uniform number.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from scotopic.corruptions.streams import Streams

_CHUNK_SIZE = 2**16  # This many at a time stay within a processor's cache.

_LARGE = 10  # The smallest mean for which the hat functions below are valid upper bounds.
_LAST_OUTCOME = 64  # A mean under 10 exceeds this with a probability under 10⁻³⁰.

# A sampler maps distribution parameters, and 64 random bits for each, to counts.
_Sampler = Callable[[Tensor, Tensor], Tensor]


class Hat(NamedTuple):
    """The hat function (the envelope) for transformed rejection sampling.

    A proposal is ⌊(2a/s + b)·u + centre⌋, where u is uniform on ±½ and s = ½ − |u|. Its density is
    1/(a/s² + b). Multiplied by exp(`log_scale`), that lies above the target distribution
    everywhere.
    """

    a: Tensor
    b: Tensor
    centre: Tensor
    log_scale: Tensor


def poisson(rates: Tensor, streams: Streams) -> Tensor:
    """Draw from Poisson(λ) for each λ ≥ 0 in `rates` [N, ...], and return float64 counts."""

    def sample_small(rates: Tensor, keys: Tensor) -> Tensor:
        return _sample_by_inversion(rates.neg().exp_(), lambda k, rate: rate / k, rates, keys)

    return _draw(
        sample_small,
        partial(_sample_by_rejection, poisson_hat, poisson_log_mass),
        rates,
        _LARGE,
        streams,
    )


def binomial(trials: Tensor, chance: float, streams: Streams) -> Tensor:
    """Draw from Binomial(n, chance) for each whole n ≥ 0 in `trials` [N, ...], as float64.

    `chance` must lie strictly between 0 and 1.
    """
    if chance > 0.5:
        return trials.double() - binomial(trials, 1 - chance, streams)

    def sample_small(trials: Tensor, keys: Tensor) -> Tensor:
        none, odds = (trials * math.log1p(-chance)).exp_(), chance / (1 - chance)
        return _sample_by_inversion(none, lambda k, n: (n - (k - 1)).mul_(odds / k), trials, keys)

    hat, log_mass = partial(binomial_hat, chance=chance), partial(binomial_log_mass, chance=chance)
    return _draw(
        sample_small, partial(_sample_by_rejection, hat, log_mass), trials, _LARGE / chance, streams
    )


def poisson_hat(rates: Tensor) -> Hat:
    """Return the rejection sampling envelope for Poisson `rates` of 10 or more (PTRS)."""
    b = 0.931 + 2.53 * rates.sqrt()
    # Without the extra 1%, the hat dips up to 0.6% below the distribution at some rates.
    log_scale = (1.1239 + 1.1328 / (b - 3.4)).log_() + 0.01
    return Hat(0.02483 * b - 0.059, b, rates + 0.43, log_scale)


def binomial_hat(trials: Tensor, chance: float) -> Hat:
    """Return the rejection sampling envelope for binomials with a mean of 10 or more (BTRS)."""
    spread = (trials * (chance * (1 - chance))).sqrt_()
    b = 1.15 + 2.53 * spread
    peak = binomial_log_mass(((trials + 1) * chance).floor_(), trials, chance)
    log_scale = ((2.83 + 5.1 / b) * spread).log_() + peak
    return Hat(0.0248 * b + (0.01 * chance - 0.0873), b, trials * chance + 0.5, log_scale)


# lgamma is infinite at 0, −1, −2, …, which gives impossible counts the mass 0.
def poisson_log_mass(counts: Tensor, rates: Tensor) -> Tensor:
    """Return the log probability of each of `counts` under a Poisson distribution at `rates`."""
    return counts * rates.log() - rates - (counts + 1).lgamma_()


def binomial_log_mass(counts: Tensor, trials: Tensor, chance: float) -> Tensor:
    """Return the log probability of `counts` successes in `trials` with the given `chance`."""
    misses = trials - counts
    ways = (trials + 1).lgamma_() - (counts + 1).lgamma_() - (misses + 1).lgamma_()
    return ways + counts * math.log(chance) + misses * math.log1p(-chance)


def _draw(
    sample_small: _Sampler, sample_large: _Sampler, values: Tensor, bound: float, streams: Streams
) -> Tensor:
    """Draw a count for each parameter in `values` [N, ...].

    Parameters below `bound` go to `sample_small`, and the others to `sample_large`.
    """
    # Each value gets its own key, so that a rejected draw can be repeated for that value alone.
    keys = streams.words(2 * math.prod(values.shape[1:])).flatten().view(torch.int64)
    flat = values.double().flatten()
    counts, small = torch.empty_like(flat), flat < bound
    for sampler, chosen in ((sample_small, small), (sample_large, ~small)):
        for rows in chosen.nonzero()[:, 0].split(_CHUNK_SIZE if flat.is_cpu else len(flat)):
            if len(rows):
                counts.index_copy_(0, rows, sampler(*_select(rows, flat, keys)))
    return counts.view(values.shape)


def _select(rows: Tensor, *tensors: Tensor) -> list[Tensor]:
    """Return the given `rows` of each tensor."""
    return [tensor.index_select(0, rows) for tensor in tensors]  # Faster than tensor[rows].


def _centred(words: Tensor) -> Tensor:
    """Map random 32-bit integers to numbers that are uniform strictly between −½ and ½."""
    return words.double().add_(0.5).mul_(2**-32)


def _sample_by_inversion(
    mass: Tensor, ratio: Callable[[int, Tensor], Tensor], parameter: Tensor, keys: Tensor
) -> Tensor:
    """Draw counts by adding up probabilities until they exceed a uniform random number.

    `mass` is P(0), and `ratio(k, parameter)` is P(k)/P(k − 1). `keys` holds the random bits.
    `mass` is overwritten.
    """
    remaining = _centred(keys >> 32).add_(0.5)
    counts, rows = torch.zeros_like(mass), torch.arange(len(mass), device=mass.device)
    for first in range(1, _LAST_OUTCOME, 8):
        passed = torch.zeros_like(mass)
        for outcome in range(first, first + 8):
            passed += remaining.sub_(mass).clamp_(min=0).ceil()
            mass *= ratio(outcome, parameter)
        counts.index_add_(0, rows, passed)
        going = remaining.nonzero()[:, 0]
        if not len(going):
            break
        rows, remaining, mass, parameter = _select(going, rows, remaining, mass, parameter)
    return counts


def _sample_by_rejection(
    hat_of: Callable[[Tensor], Hat],
    log_mass: Callable[[Tensor, Tensor], Tensor],
    parameter: Tensor,
    keys: Tensor,
) -> Tensor:
    """Draw counts by rejection sampling, with the envelope `hat_of(parameter)`.

    `log_mass` gives the target distribution, and `keys` holds the random bits. Each round accepts
    about four proposals in five, and the others are drawn again.
    """
    counts = torch.empty_like(parameter)
    rows = torch.arange(len(parameter), device=parameter.device)
    while True:
        hat = hat_of(parameter)
        u, v = _centred(keys >> 32), _centred(keys.int()).add_(0.5)
        s = 0.5 - u.abs()
        tail = hat.a / s
        proposed = (2 * tail).add_(hat.b).mul_(u).add_(hat.centre).floor_()
        height = v.div_(tail.div_(s).add_(hat.b)).log_().add_(hat.log_scale)
        counts.index_copy_(0, rows, proposed)
        again = (height > log_mass(proposed, parameter)).nonzero()[:, 0]
        if not len(again):
            return counts
        rows, parameter, keys = _select(again, rows, parameter, keys)
        keys = Streams(keys).fork("again").keys
