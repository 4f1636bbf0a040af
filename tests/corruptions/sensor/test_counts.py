import numpy as np
import pytest
import torch
from scipy import stats

from scotopic.corruptions.sensor.counts import binomial, binomial_hat, poisson, poisson_hat
from scotopic.corruptions.streams import Streams

STREAMS = Streams.of(torch.arange(20), "counts")


def filled(value):
    return torch.full((20, 5000), float(value), dtype=torch.float64)


def p_value(counts, distribution):
    """Return the p-value of `counts` under `distribution`, in up to 100 bins of similar mass."""
    counts = counts.flatten().numpy()
    assert (counts == counts.round()).all()
    edges = np.unique(distribution.ppf([1e-3, *np.arange(1, 100) / 100, 1 - 1e-3]))
    edges = edges[distribution.sf(edges) > 1e-5]
    expected = np.diff([0, *distribution.cdf(edges), 1]) * len(counts)
    observed = np.bincount(np.searchsorted(edges, counts), minlength=len(expected))
    return stats.chisquare(observed, expected).pvalue


@pytest.mark.parametrize("rate", [0.01, 0.7, 9.99, 10, 37.3, 500, 60_000, 1e8])
def test_counts_are_poisson(rate):
    assert p_value(poisson(filled(rate), STREAMS), stats.poisson(rate)) > 1e-4


@pytest.mark.parametrize(
    ("trials", "chance"),
    [(1, 0.3), (19, 0.5), (20, 0.5), (40, 0.9), (300, 0.25), (60_000, 1e-4), (60_000, 0.7)],
)
def test_thinned_counts_are_binomial(trials, chance):
    counts = binomial(filled(trials), chance, STREAMS)
    assert 0 <= counts.min() <= counts.max() <= trials
    assert p_value(counts, stats.binom(trials, chance)) > 1e-4


def test_the_fit_tells_a_rounded_normal_from_poisson():
    normal = (37.3 + 37.3**0.5 * torch.randn(100_000)).round()
    assert p_value(normal, stats.poisson(37.3)) < 1e-4


def greatest_acceptance(hat, distribution):
    """Return the highest acceptance probability. Rejection is exact only if it is at most 1."""
    a, b, centre, log_scale = (part.item() for part in hat)
    u = np.linspace(-0.499, 0.499, 20_001)
    s = 0.5 - abs(u)
    counts = np.floor((2 * a / s + b) * u + centre)
    return (distribution.pmf(counts) * (a / s**2 + b) / np.exp(log_scale)).max()


@pytest.mark.parametrize("mean", [*np.arange(10, 20, 0.5), 33.3, 100, 1234.5, 1e5])
def test_the_hats_lie_above_their_laws(mean):
    rate = torch.tensor(mean, dtype=torch.float64)
    assert 0.9 < greatest_acceptance(poisson_hat(rate), stats.poisson(mean)) <= 1
    for chance in (0.001, 0.2, 0.5):
        trials = (rate / chance).ceil()
        distribution = stats.binom(int(trials), chance)
        assert 0.9 < greatest_acceptance(binomial_hat(trials, chance), distribution) <= 1


def test_nothing_gives_nothing():
    assert not poisson(filled(0), STREAMS).any()
    assert not binomial(filled(0), 0.8, STREAMS).any()


def test_each_value_keeps_its_own_rate_and_its_own_randomness():
    rates = filled(3)
    rates[:, ::2] = 3000
    counts = poisson(rates, STREAMS)
    assert p_value(counts[:, ::2], stats.poisson(3000)) > 1e-4
    assert p_value(counts[:, 1::2], stats.poisson(3)) > 1e-4
    neighbours = torch.stack([counts[:, ::2].flatten(), counts[:, 1::2].flatten()])
    assert neighbours.corrcoef()[0, 1].abs() < 0.02
