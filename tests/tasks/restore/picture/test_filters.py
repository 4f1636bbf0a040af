"""The mathematics of the picture filters, against independent values."""

import numpy as np
import pytest
import torch
from scipy import fft, ndimage, stats

from scotopic.tasks.restore.noisy.noise import dct_blocks, fit_noise_model
from scotopic.tasks.restore.picture.blend import best_weight
from scotopic.tasks.restore.picture.camera import is_from_camera, with_hidden_noise
from scotopic.tasks.restore.picture.mixture import Mixture, signal_powers
from scotopic.tasks.restore.picture.non_local import ridge_estimates
from scotopic.tasks.restore.picture.observation import (
    Observation,
    PatchAverage,
    local_deviations,
    patches_of,
    to_coefficients,
)
from scotopic.tasks.restore.picture.tiles import TILE, crops_of, padded, tiles_of


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def smoothed(planes, width):
    return torch.from_numpy(ndimage.gaussian_filter(planes.numpy(), (0, width, width)))


def test_coefficients_are_the_orthonormal_dct():
    patches = normal(3, 8, 8)
    expected = fft.dctn(patches.numpy(), axes=(1, 2), norm="ortho").reshape(3, 64)
    assert np.allclose(to_coefficients(patches), expected, atol=1e-5)


def test_averaging_unchanged_patches_returns_the_picture():
    picture = normal(2, 24, 32)
    coefficients = to_coefficients(patches_of(picture, 8, 4))
    average = PatchAverage(picture, 8)
    average.add(coefficients, 1 + normal(*coefficients.shape[:3]).abs(), 4, 0)
    assert torch.allclose(average.result(), picture, atol=1e-4)


def test_the_mixture_gives_the_posterior_mean():
    axes, powers = torch.linalg.qr(normal(2, 3, 3)).Q, torch.tensor([[0, 1, 4.0], [2, 0.5, 9]])
    weights, samples = torch.tensor([0.7, 0.3]), 2 * normal(5, 3, seed=1)
    signals = ((axes * powers[:, None]) @ axes.mT).double().numpy()
    totals = signals + np.eye(3)
    densities = np.stack([stats.multivariate_normal(cov=total).pdf(samples) for total in totals])
    posterior = weights.numpy()[:, None] * densities / (weights.numpy() @ densities)
    means = signals @ np.linalg.inv(totals) @ samples.numpy().T
    found, _ = Mixture(weights.log(), axes, powers).estimate(samples)
    assert np.allclose(found, np.einsum("mn,mdn->nd", posterior, means), atol=1e-4)


def test_signal_powers_find_a_planted_direction_and_little_else():
    samples = normal(1000, 250)
    samples[:, 0] += 2 * normal(1000, seed=1)
    eigenvalues, axes = torch.linalg.eigh(samples.T @ samples / 1000)
    powers = signal_powers(eigenvalues, torch.tensor(0.25))
    assert powers[-1] == pytest.approx(4 * float(axes[0, -1]) ** 2, rel=0.12)
    assert powers[:-1].sum() < 0.1


def test_a_group_gets_the_wiener_filter_of_its_pilot():
    noisy, pilot = normal(1, 6, 10), 2 * normal(1, 6, 10, seed=1)
    centred, mean = (pilot - pilot.mean(1))[0], noisy.mean(1)
    covariance = centred @ centred.T / 10
    expected = mean + covariance @ (covariance + torch.eye(6)).inverse() @ (noisy[0] - mean)
    assert torch.allclose(ridge_estimates(noisy, pilot)[0], expected, atol=1e-3)


@pytest.mark.parametrize(("share", "expected"), [(0.3, 0.3), (-1, 0), (2, 1)])
def test_best_weight(share, expected):
    first, second = normal(2, 1, 7, 7)
    assert best_weight(first, second + 3, first.lerp(second, share)) == pytest.approx(expected)


def test_an_observation_has_independent_channels_and_the_variances_that_it_states():
    mixing = torch.tensor([[1, 0.5, 0], [0.5, 1, 0.5], [0, 0.5, 2]])
    plane = smoothed(torch.tensordot(mixing, normal(3, 192, 192), 1), 0.45)
    observation = Observation.of(plane, fit_noise_model(dct_blocks([plane])))
    assert torch.allclose(observation.to_plane(observation.values), plane, atol=1e-4)
    assert torch.allclose(observation.values.flatten(1).cov(), torch.eye(3), atol=0.15)
    found = to_coefficients(patches_of(observation.values, 8, 4)).square().mean((0, 1))
    assert (found / observation.coefficient_variances(8)).log().abs().median() < 0.15


def test_single_photons_do_not_set_their_own_variance():
    photons = torch.poisson(torch.full((1, 128, 128), 0.01), torch.Generator().manual_seed(0))
    noise = fit_noise_model(dct_blocks([photons]))
    variances = local_deviations(photons[None], noise)[0].square()
    assert variances[photons > 0].median() < 0.7 * smoothed(photons, 1.5)[photons > 0].median()


def test_only_smoothed_noise_that_colours_share_is_a_cameras():
    shared = normal(1, 96, 96) + 0.3 * normal(3, 96, 96, seed=1)
    planes = smoothed(shared, 0.8), shared, smoothed(normal(3, 96, 96), 0.8)
    noises = [fit_noise_model(dct_blocks([plane])) for plane in planes]
    assert list(map(is_from_camera, noises)) == [True, False, False]
    assumed = with_hidden_noise(noises[0], dct_blocks(planes[:1]))
    assert assumed.std > noises[0].std
    assert np.allclose(assumed.spectrum.mean((0, 1)).diagonal(), 1, atol=1e-4)


@pytest.mark.parametrize("shape", [(40, 33), (513, 1100), (5000, 70)])
def test_tiles_cover_each_pixel_once_in_bounded_memory(shape):
    plane = torch.arange(shape[0] * shape[1]).view(1, *shape)
    counts = torch.zeros_like(plane)
    for inner, outer, kept in tiles_of(plane):
        assert padded(plane[outer])[kept].equal(plane[inner].float())
        assert plane[inner].numel() <= TILE**2
        counts[inner] += 1
    assert (counts == 1).all()
    assert len({plane[crop].shape for crop in crops_of(plane)}) == 1
