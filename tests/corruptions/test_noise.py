import numpy as np
import pytest
import torch
from scipy import stats

import scotopic
from scotopic.corruptions.counts import SamplingTable
from scotopic.corruptions.streams import Streams
from scotopic.corruptions.suite import corrupter_for

PHOTONS = {
    "cifar": (500, 250, 100, 75, 50),
    "imagenet64": (250, 100, 50, 30, 15),
    "imagenet": (60, 25, 12, 5, 3),
}
SIGMAS = {
    "cifar": (0.04, 0.06, 0.08, 0.09, 0.10),
    "imagenet64": (0.04, 0.08, 0.12, 0.15, 0.18),
    "imagenet": (0.08, 0.12, 0.18, 0.26, 0.38),
}


def flat(value):
    return torch.full((50, 1, 40, 50), value)


def poisson_fit(images, white, value):
    """Return the p-value of `images` under clip(Poisson(white·value)/white). Pool rare counts."""
    counts = (images * white).flatten()
    assert (counts - counts.round()).abs().max() < 1e-3
    law = stats.poisson(white * value)
    expected = np.append(law.pmf(np.arange(white)), law.sf(white - 1)) * len(counts)
    observed = counts.round().long().bincount(minlength=white + 1).numpy()
    bins = np.arange(white + 1).clip(*np.flatnonzero(expected >= 5)[[0, -1]])
    observed, expected = np.bincount(bins, observed), np.bincount(bins, expected)
    return stats.chisquare(observed[bins[0] :], expected[bins[0] :]).pvalue


def degraded(name, ladder, images, own, severity):
    """Corrupt `images` to the severity `own`, and then degrade them further to `severity`."""
    corrupter, ids = corrupter_for(name, ladder), torch.arange(len(images))
    own, severity = torch.full_like(ids, own), torch.full_like(ids, severity)
    frozen = corrupter(images, own, Streams.of(ids, "freeze"))
    return corrupter(frozen, severity, Streams.of(ids, "degrade"), own)


@pytest.mark.parametrize("ladder", PHOTONS)
@pytest.mark.parametrize("value", [1 / 255, 128 / 255, 1.0, 20 / 65535, 0.3333])
def test_shot_noise_is_clipped_poisson_at_8_bit_levels_and_between_them(ladder, value):
    for severity, white in enumerate(PHOTONS[ladder], start=1):
        noisy = scotopic.corrupt(flat(value), "shot_noise", severity, ladder, seed=severity)
        assert poisson_fit(noisy, white, value) > 1e-4


@pytest.mark.parametrize("rate", [0.01, 0.1, 1, 10, 100, 500])
def test_shot_noise_is_poisson_at_rates_from_a_hundredth_to_500(rate):
    noisy = scotopic.corrupt(flat(rate / 500), "shot_noise", 1, "cifar", seed=0)
    assert poisson_fit(noisy, 500, rate / 500) > 1e-3


def test_the_fit_notices_a_rate_that_is_two_percent_off():
    noisy = scotopic.corrupt(flat(0.51), "shot_noise", 5, "imagenet", seed=0)
    assert poisson_fit(noisy, 3, 0.5) < 1e-4


def test_black_stays_black_under_shot_noise():
    assert not scotopic.corrupt(flat(0.0), "shot_noise", 5).any()


@pytest.mark.parametrize("ladder", PHOTONS)
@pytest.mark.parametrize(("own", "severity"), [(1, 2), (1, 5), (2, 5), (3, 4)])
def test_degrading_shot_noise_gives_the_law_of_the_darker_severity(ladder, own, severity):
    darker = degraded("shot_noise", ladder, flat(0.2), own, severity)
    assert poisson_fit(darker, PHOTONS[ladder][severity - 1], 0.2) > 1e-4


@pytest.mark.parametrize("ladder", PHOTONS)
def test_degrading_from_2_to_5_cannot_be_told_from_going_there_directly(ladder):
    white = PHOTONS[ladder][4]
    both = (
        degraded("shot_noise", ladder, flat(0.4), 2, 5),
        scotopic.corrupt(flat(0.4), "shot_noise", 5, ladder, seed=0),
    )
    table = np.array([(x * white).round().long().flatten().bincount(None, white + 1) for x in both])
    assert stats.chi2_contingency(table[:, table.sum(0) >= 10]).pvalue > 1e-3


def test_a_table_settles_outcomes_far_narrower_than_its_bins():
    law = torch.tensor([[0.5, 2**-30, 0, 0.5 - 2**-30], [0, 0, 1, 0]], dtype=torch.float64)
    words = torch.tensor([0, 2**31 - 1, -(2**31), -(2**31) + 3, -(2**31) + 4, -1]).int()
    table = SamplingTable(law, torch.device("cpu"))
    assert table.draw(torch.zeros(6), words).tolist() == [0, 0, 1, 1, 3, 3]
    assert table.draw(torch.ones(6), words).tolist() == [2] * 6


@pytest.mark.parametrize("ladder", SIGMAS)
def test_gaussian_noise_has_the_published_sigma(ladder):
    for severity, sigma in enumerate(SIGMAS[ladder], start=1):
        noisy = scotopic.corrupt(flat(0.5), "gaussian_noise", severity, ladder)
        # The median deviation is untouched by clipping.
        spread = (noisy - 0.5).abs().median() / stats.norm.ppf(0.75)
        assert spread == pytest.approx(sigma, rel=0.015)


def test_degrading_gaussian_noise_adds_only_the_missing_variance():
    darker = degraded("gaussian_noise", "cifar", flat(0.5), 2, 5)
    assert darker.std() == pytest.approx(0.10, rel=0.01)


@pytest.mark.parametrize(("side", "sigma"), [(32, 0.04), (33, 0.04), (128, 0.04), (129, 0.08)])
def test_the_mildest_sigma_follows_the_image_size(side, sigma):
    noisy = scotopic.corrupt(torch.full((20, 3, side, side), 0.5), "gaussian_noise", 1)
    assert noisy.std() == pytest.approx(sigma, rel=0.02)


@pytest.mark.parametrize(("side", "sigma"), [(32, 0.10), (33, 0.18)])
def test_small_images_get_the_cifar_ladder_and_not_imagenets(side, sigma):
    noisy = scotopic.corrupt(torch.full((20, 3, side, side), 0.5), "gaussian_noise", 5)
    assert noisy.std() == pytest.approx(sigma, rel=0.02)


def impulse_fit(images, share):
    observed = np.array([(images == value).sum() for value in (0, 0.5, 1)])
    expected = np.array([share / 2, 1 - share, share / 2]) * images.numel()
    return stats.chisquare(observed, expected).pvalue


@pytest.mark.parametrize(
    ("ladder", "shares"),
    [
        ("cifar", (0.01, 0.02, 0.03, 0.05, 0.07)),
        ("imagenet64", (0.01, 0.02, 0.05, 0.08, 0.14)),
        ("imagenet", (0.03, 0.06, 0.09, 0.17, 0.27)),
    ],
)
def test_impulse_noise_strikes_the_published_share_directly_and_by_degrading(ladder, shares):
    for severity, share in enumerate(shares, start=1):
        noisy = scotopic.corrupt(flat(0.5), "impulse_noise", severity, ladder)
        assert impulse_fit(noisy, share) > 1e-4
    assert impulse_fit(degraded("impulse_noise", ladder, flat(0.5), 3, 5), shares[4]) > 1e-4


@pytest.mark.parametrize(("ladder", "sigma"), [("cifar", 0.12), ("imagenet64", 0.25)])
@pytest.mark.parametrize("value", [0.01, 0.3])
def test_speckle_noise_grows_with_the_value(ladder, sigma, value):
    noisy = scotopic.corrupt(flat(value), "speckle_noise", 3, ladder)
    assert (
        stats.kstest(noisy.flatten().double(), stats.norm(value, value * sigma).cdf).pvalue > 1e-4
    )


@pytest.mark.parametrize("value", [10 / 255, 30 / 255])
def test_thinning_keeps_the_mean_of_values_between_whole_photons(value):
    images, streams = flat(value), Streams.of(torch.arange(50), 0)
    corrupter = corrupter_for("shot_noise", "imagenet")
    darker = corrupter(images, torch.full((50,), 5), streams, torch.full((50,), 4))
    assert darker.mean().item() == pytest.approx(value, rel=0.03)
