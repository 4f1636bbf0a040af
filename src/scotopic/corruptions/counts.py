"""Poisson and binomial counts from per-example streams, by inverting tabulated distributions.

Every probability is right to 2⁻³², the resolution of one random word.
"""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Binomial, Poisson

from scotopic.corruptions.streams import Streams

_LEVELS = 255
_BIN_BITS = 11


class Table:
    """R distributions over 0..K−1, from which one look-up nearly always draws a sample.

    The top bits of a random word choose a bin of the unit interval. Most bins lie within a single
    outcome, which is stored. The few that straddle two are settled by a search with the whole word.
    """

    def __init__(self, probabilities: Tensor, device: torch.device) -> None:
        """`probabilities` is float64 [R, K]. The last outcome takes whatever mass remains."""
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
        return torch.searchsorted(self.edges, positions, right=True) % self.outcomes

    def draw(self, rows: Tensor, words: Tensor) -> Tensor:
        """One sample from each of the distributions `rows`, given a random int32 for each."""
        shape, rows, words = rows.shape, rows.flatten().int(), words.flatten()
        bins = (words >> (32 - _BIN_BITS)).bitwise_and_(2**_BIN_BITS - 1)
        drawn = self.bins.index_select(0, bins.add_(rows, alpha=2**_BIN_BITS))
        unsettled = _negatives(drawn)
        positions = rows.index_select(0, unsettled).long() << 32
        positions += words.index_select(0, unsettled).long() & (2**32 - 1)
        drawn.index_copy_(0, unsettled, self._search(positions).short())
        return drawn.view(shape)


def _negatives(values: Tensor) -> Tensor:
    """Where `values` [K] are negative. On the CPU, numpy finds that five times as fast."""
    if values.is_cpu:
        return torch.from_numpy(np.flatnonzero(values.numpy() < 0))
    return (values < 0).nonzero()[:, 0]


def photon_counts(images: Tensor, white: int, streams: Streams) -> Tensor:
    """min(Poisson(white · x), white) for each value x of `images` [N, ...], which lie in 0..1.

    A sum of Poisson counts is Poisson. So x is split into the 8-bit level at or below it, whose
    distribution is tabulated, and a small rest, which only deeper images have.
    """
    shape = images.shape[1:]
    levels = (images * _LEVELS).round_()
    table = _poisson_table(white, images.device)
    if not any(_rest(images, levels).aminmax()):
        return levels.copy_(table.draw(levels, streams.words(*shape)))
    levels -= (_rest(images, levels) < 0).to(levels.dtype)
    rates = _rest(images, levels).double() * white
    extra = _small_poisson(rates, streams.fork("rest").words(*shape))
    return (table.draw(levels, streams.words(*shape)) + extra).clamp_(max=white).to(images.dtype)


def _rest(images: Tensor, levels: Tensor) -> Tensor:
    # CUDA divides by a plain number through its reciprocal, which misses half of the levels.
    return (levels / levels.new_full((), -_LEVELS)).add_(images)


def thinned_counts(counts: Tensor, white: int, dimmer: int, streams: Streams) -> Tensor:
    """min(Binomial(k, dimmer / white), dimmer) for each whole k ≤ white of `counts` [N, ...]."""
    table = _binomial_table(white, dimmer, counts.device)
    return table.draw(counts, streams.words(*counts.shape[1:])).to(counts.dtype)


def _small_poisson(rates: Tensor, words: Tensor) -> Tensor:
    """Poisson counts for rates of a few at most: walk up the distribution function."""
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
def _poisson_table(white: int, device: torch.device) -> Table:
    rates = torch.arange(_LEVELS + 1, dtype=torch.float64)[:, None] * white / _LEVELS
    outcomes = torch.arange(white + 1, dtype=torch.float64)
    return Table(Poisson(rates).log_prob(outcomes).exp(), device)


@lru_cache(maxsize=32)
def _binomial_table(white: int, dimmer: int, device: torch.device) -> Table:
    trials = torch.arange(white + 1, dtype=torch.float64)[:, None]
    outcomes = torch.arange(dimmer + 1, dtype=torch.float64)
    law = Binomial(trials, torch.tensor(dimmer / white, dtype=torch.float64), validate_args=False)
    return Table(law.log_prob(outcomes).exp().where(outcomes <= trials, 0), device)
