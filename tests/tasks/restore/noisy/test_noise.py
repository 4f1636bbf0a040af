"""The measured noise against the noise that was put in."""

import numpy as np
import pytest
import torch
from scipy import ndimage

from scotopic.tasks.restore.noisy.noise import dct_blocks, fit_noise_model
from scotopic.tasks.restore.noisy.synthesis import coloured, shuffled_residuals, structure_in

from helpers import cells

SCENE = cells(1, 256)[0]


def measured(image):
    return fit_noise_model(
        dct_blocks([torch.tensor(image, dtype=torch.float32).view(-1, *image.shape[-2:])])
    )


def neighbours(noise):
    return [(noise * np.roll(noise, 1, axis)).mean() / noise.var() for axis in (-1, -2)]


@pytest.mark.parametrize("seed", range(5))
def test_photon_noise_has_its_variance_at_each_brightness(seed):
    rng = np.random.default_rng(seed)
    photons, gain, offset = (
        10 ** rng.uniform(0.5, 2.5),
        10 ** rng.uniform(-2, 2),
        rng.uniform(0, 99),
    )
    noise = measured(gain * rng.poisson(SCENE * photons) + offset)
    light = np.quantile(SCENE, [0.3, 0.7, 0.97]).reshape(1, 1, 3) * photons
    assert not noise.correlated
    assert noise.deviations(gain * light + offset) == pytest.approx(gain * light**0.5, rel=0.12)
    assert noise.std == pytest.approx(gain * (photons * SCENE.mean()) ** 0.5, rel=0.05)


@pytest.mark.parametrize("widths", [(0, 0.55), (0.55, 0), (0.7, 0.7)])
def test_correlated_noise_is_measured_and_drawn_again(widths):
    real = ndimage.gaussian_filter(np.random.default_rng(0).normal(0, 0.1, SCENE.shape), widths)
    noise = measured(SCENE + real)
    assert noise.correlation == pytest.approx(neighbours(real), abs=0.05)
    assert noise.std == pytest.approx(real.std(), rel=0.25)  # Edges add to it.
    drawn = coloured(torch.randn(1, 200, 120, generator=torch.Generator().manual_seed(0)), noise)
    assert neighbours(drawn.numpy()) == pytest.approx(neighbours(real), abs=0.11)
    assert drawn.std() == pytest.approx(1, abs=0.05)


def test_noise_that_channels_share_is_drawn_shared():
    first, second = np.random.default_rng(0).normal(0, 0.05, (2, *SCENE.shape))
    noise = measured(SCENE + np.stack([first, 3 * (0.6 * first + 0.8 * second)]))
    drawn = coloured(torch.randn(2, 128, 128, generator=torch.Generator().manual_seed(0)), noise)
    assert drawn.flatten(1).corrcoef()[0, 1] == pytest.approx(0.6, abs=0.05)
    assert noise.deviations(np.full((2, 1, 1), 0.3)).ravel() == pytest.approx([0.05, 0.15], rel=0.1)


@pytest.mark.parametrize("value", [0, 0.3])
def test_a_blank_image_has_no_noise(value):
    noise = measured(np.full((64, 64), value))
    assert noise.std < 1e-6
    assert np.isfinite(noise.spectrum).all()


def test_shuffled_noise_is_as_sparse_as_the_real_and_independent_of_it():
    generator = torch.Generator().manual_seed(0)
    real = (torch.poisson(torch.full((1, 1, 64, 64), 0.1), generator) - 0.1) / 0.1**0.5
    light, usual = torch.randn(2, 1, 1, 64, 64, generator=generator)
    drawn = shuffled_residuals(real, light, usual, torch.zeros(1, 1))
    assert (drawn**3).mean() == pytest.approx(0.1**-0.5, rel=0.15)
    assert abs((drawn * real).mean()) < 0.06
    assert shuffled_residuals(0 * real, light, usual, torch.zeros(1, 1)).equal(usual)


def test_only_what_passes_the_noise_counts_as_structure():
    residual, sample = torch.randn(2, 1, 1, 96, 96, generator=torch.Generator().manual_seed(0))
    ones, line = torch.ones_like(sample), torch.zeros_like(sample)
    line[..., 40:43] = 12
    assert structure_in(residual, sample, ones).square().mean() < 0.001
    assert structure_in(residual + line, sample, ones)[..., 41].mean() == pytest.approx(12, rel=0.2)
