"""Draw Poisson and binomial counts from per-example random streams, using lookup tables.

The tables invert the distribution functions. Every probability is accurate to 2⁻³², the resolution
of one random 32-bit word.
"""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Binomial, Poisson

from scotopic.corruptions.streams import Streams

_LEVELS = 255
_BIN_BITS = 11


class SamplingTable:
    """A lookup table for fast sampling from R discrete distributions over 0..K−1.

    The top bits of a random 32-bit word choose a bin of the unit interval. Most bins lie within a
    single outcome, which is stored. The few bins that straddle two outcomes need a binary search
    with the whole word.
    """

    def __init__(self, probabilities: Tensor, device: torch.device) -> None:
        """Tabulate `probabilities`, float64 [R, K]. The last outcome gets any remaining mass."""
        rows, self.outcomes = probabilities.shape
        cumulative = probabilities.cumsum(1).clamp(max=1)
        cumulative[:, -1] = 1
        edges = (cumulative * 2**32).round().long() + (torch.arange(rows)[:, None] << 32)
        self.edges = edges.flatten().to(device)
        width = 2 ** (32 - _BIN_BITS)
        starts = torch.arange(rows << _BIN_BITS, device=device) * width
        first, last = self._search(starts), self._search(starts + width - 1)
        self.bins = torch.where(first == last, first, -1).short()

    def _search(self, positions: Tensor) -> Tensor:
        """Return the outcome at each of `positions`, which are row·2³² + an unsigned word."""
        return torch.searchsorted(self.edges, positions, right=True) % self.outcomes

    def draw(self, rows: Tensor, words: Tensor) -> Tensor:
        """Draw a sample from each distribution that `rows` indexes, using the random `words`.

        `words` holds a random 32-bit integer for each element of `rows`. The result has the shape
        of `rows`.
        """
        shape, rows, words = rows.shape, rows.flatten().int(), words.flatten()
        bins = (words >> (32 - _BIN_BITS)).bitwise_and_(2**_BIN_BITS - 1)
        drawn = self.bins.index_select(0, bins.add_(rows, alpha=2**_BIN_BITS))
        unsettled = _negative_indices(drawn)
        positions = rows.index_select(0, unsettled).long() << 32
        positions += words.index_select(0, unsettled).long() & (2**32 - 1)
        drawn.index_copy_(0, unsettled, self._search(positions).short())
        return drawn.view(shape)


def _negative_indices(values: Tensor) -> Tensor:
    """Return the indices of the negative `values` [K]. On the CPU, NumPy is five times as fast."""
    if values.is_cpu:
        return torch.from_numpy(np.flatnonzero(values.numpy() < 0))
    return (values < 0).nonzero()[:, 0]


def photon_counts(images: Tensor, white: int, streams: Streams) -> Tensor:
    """Draw min(Poisson(white·x), white) for each value x of `images` [N, ...], which lie in 0..1.

    `white` is the mean number of photons in a white pixel. A sum of Poisson counts is again
    Poisson. So x is split into the 8-bit level at or below it, whose distribution is tabulated, and
    a small remainder, which only images of more than 8 bits have.
    """
    shape = images.shape[1:]
    levels = (images * _LEVELS).round_()
    table = _poisson_table(white, images.device)
    if not any(_remainder(images, levels).aminmax()):
        return levels.copy_(table.draw(levels, streams.words(*shape)))
    levels -= (_remainder(images, levels) < 0).to(levels.dtype)
    rates = _remainder(images, levels).double() * white
    extra = _small_poisson(rates, streams.fork("rest").words(*shape))
    return (table.draw(levels, streams.words(*shape)) + extra).clamp_(max=white).to(images.dtype)


def _remainder(images: Tensor, levels: Tensor) -> Tensor:
    """Return `images` − `levels`/255: the part of each value that its 8-bit level leaves over."""
    # The divisor is a tensor because CUDA divides by a Python number through its reciprocal, which
    # is inexact for half of the levels.
    return (levels / levels.new_full((), -_LEVELS)).add_(images)


def thinned_counts(counts: Tensor, white: int, dimmer: int, streams: Streams) -> Tensor:
    """Reduce photon `counts` [N, ...] from `white` photons in a white pixel to `dimmer` photons.

    Each whole count k ≤ white becomes min(Binomial(k, dimmer / white), dimmer).
    """
    table = _binomial_table(white, dimmer, counts.device)
    return table.draw(counts, streams.words(*counts.shape[1:])).to(counts.dtype)


def _small_poisson(rates: Tensor, words: Tensor) -> Tensor:
    """Draw Poisson counts for small `rates` by inverting the distribution function.

    `words` holds a random int32 for each rate. The time grows with the rate, so the rates should be
    a few at most.
    """
    remaining = (words.double() + 0.5) * 2**-32 + 0.5
    mass = torch.exp(-rates)
    counts = torch.zeros_like(words)
    outcome = 0
    while (beyond := remaining.sub_(mass) > 0).any():
        counts += beyond
        outcome += 1
        mass.mul_(rates).div_(outcome)
    return counts


@lru_cache(maxsize=32)
def _poisson_table(white: int, device: torch.device) -> SamplingTable:
    """Tabulate the photon count of each 8-bit level, with `white` photons in a white pixel."""
    rates = torch.arange(_LEVELS + 1, dtype=torch.float64)[:, None] * white / _LEVELS
    outcomes = torch.arange(white + 1, dtype=torch.float64)
    return SamplingTable(Poisson(rates).log_prob(outcomes).exp(), device)


@lru_cache(maxsize=32)
def _binomial_table(white: int, dimmer: int, device: torch.device) -> SamplingTable:
    """Tabulate Binomial(k, dimmer / white), capped at `dimmer`, for each k from 0 to `white`."""
    trials = torch.arange(white + 1, dtype=torch.float64)[:, None]
    outcomes = torch.arange(dimmer + 1, dtype=torch.float64)
    distribution = Binomial(
        trials, torch.tensor(dimmer / white, dtype=torch.float64), validate_args=False
    )
    return SamplingTable(distribution.log_prob(outcomes).exp().where(outcomes <= trials, 0), device)
