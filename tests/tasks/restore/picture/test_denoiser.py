"""Pictures and depth stacks, through `scotopic.denoise`."""

import numpy as np
import pytest
import torch
from scipy import ndimage

import scotopic
from scotopic.errors import InputError
from scotopic.tasks.restore.picture import mixture, tiles
from scotopic.tasks.restore.picture.denoiser import fit_pictures

ROWS, COLUMNS = np.indices((96, 96))
DISCS = np.hypot(ROWS % 32 - 15, COLUMNS % 32 - 15) < 9
LIGHT = ndimage.gaussian_filter(4.0 + 20 * DISCS, 1).astype(np.float32)


def photons(light, seed=0):
    return np.random.default_rng(seed).poisson(light).astype(np.float32)


def error(output, truth=LIGHT):
    return float(np.square(np.asarray(output) - truth).mean())


def least_blur_error(noisy, truth=LIGHT):
    depths = [(depth,) for depth in (0, 0.7, 1.4, 3)] if noisy.ndim == 3 else [()]
    widths = [(*depth, side, side) for depth in depths for side in (0.5, 0.7, 1, 1.4, 2)]
    return min(error(ndimage.gaussian_filter(noisy, width), truth) for width in widths)


@pytest.fixture(autouse=True)
def _small_mixtures(monkeypatch):
    monkeypatch.setattr(mixture, "_PATCHES_PER_COMPONENT", 600)
    monkeypatch.setattr(mixture, "_ITERATIONS", 3)


def test_a_picture_beats_the_best_blur_and_keeps_its_mean():
    noisy = photons(LIGHT)
    output, half_width = scotopic.denoise(noisy, uncertainty=True)
    assert error(output) < 0.6 * least_blur_error(noisy)
    assert output.mean() == pytest.approx(noisy.mean(), rel=1e-5)
    assert (abs(output - LIGHT) <= half_width).mean() > 0.85
    assert half_width.mean() < error(noisy) ** 0.5
    assert half_width[DISCS].mean() > half_width[~DISCS].mean()


def test_the_result_repeats_and_follows_the_units():
    noisy = photons(LIGHT[:64, :64])
    output = scotopic.denoise(noisy)
    assert np.array_equal(output, scotopic.denoise(noisy))
    assert error((scotopic.denoise(1e6 * noisy + 3e7) - 3e7) / 1e6, output) < 0.05


def test_the_fast_filters_leave_no_seams_between_tiles(monkeypatch):
    monkeypatch.setattr(tiles, "TILE", 48)
    noisy = torch.from_numpy(photons(LIGHT))[None]
    denoiser = fit_pictures([noisy], pixels=10**8)
    output = denoiser(noisy)[0].numpy()
    assert "fast" in denoiser.description
    assert error(output) < least_blur_error(noisy[0].numpy())
    assert error(output[:, 46:50], LIGHT[:, 46:50]) < 2 * error(output[:, 14:18], LIGHT[:, 14:18])


def test_a_budget_trains_a_network():
    noisy, shares = torch.from_numpy(photons(LIGHT))[None], []
    denoiser = fit_pictures([noisy], budget=0.25, on_progress=shares.append)
    assert "10 steps" in denoiser.description
    assert shares == sorted(shares)
    assert shares[-1] == 1
    assert error(denoiser(noisy)[0]) < least_blur_error(noisy[0].numpy())


def test_camera_noise_is_removed():
    rng, square = np.random.default_rng(0), 20.0 * (np.maximum(ROWS, COLUMNS) < 40)
    scene = np.stack([square, 0.8 * square, 30 - square])
    white = rng.normal(0, 4, (1, 96, 96)) + rng.normal(0, 1, (3, 96, 96))
    noisy = torch.from_numpy(scene + ndimage.gaussian_filter(white, (0, 0.8, 0.8))).float()
    denoiser = fit_pictures([noisy])
    assert "camera" in denoiser.description
    assert error(denoiser(noisy), scene) < 0.4 * error(noisy, scene)


def test_depths_help_each_other_and_a_blank_plane_does_no_harm():
    light = np.stack([np.roll(LIGHT, depth // 2, 1)[:48, :48] / 4 for depth in range(7)])
    noisy = photons(light)
    blur, separate = least_blur_error(noisy, light), scotopic.denoise(noisy, axes="PYX")
    noisy[0] = np.nan
    output = scotopic.denoise(noisy, axes="ZYX")
    assert np.isnan(output[0]).all()
    assert error(output[1:], light[1:]) < 0.85 * min(blur, error(separate[1:], light[1:]))


@pytest.mark.parametrize("value", [np.nan, 0, 255])
def test_a_border_or_a_saturated_region_keeps_its_value_and_spares_the_rest(value):
    noisy = photons(LIGHT)
    noisy[:24] = value
    output, half_width = scotopic.denoise(noisy, uncertainty=True)
    assert np.array_equal(output[:24], noisy[:24], equal_nan=True)
    assert np.isnan(half_width[:24]).all()
    assert error(output[24:], LIGHT[24:]) < 0.7 * least_blur_error(noisy[24:], LIGHT[24:])


@pytest.mark.parametrize("picture", [0 * LIGHT + 3, LIGHT * np.nan, 1.0 * ROWS + COLUMNS])
def test_a_picture_without_noise_is_unchanged(picture):
    assert np.array_equal(scotopic.denoise(picture), picture, equal_nan=True)


def test_a_smooth_clean_scene_is_not_taken_for_noise():
    scene = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(80, 80)), 2)
    assert error(scotopic.denoise(scene), scene) < 1e-3 * scene.var()


@pytest.mark.parametrize(
    ("picture", "remedy"),
    [
        (photons(LIGHT[:30, :30]), "at least 64×64"),
        (photons(LIGHT) * 1e15, "divide the pictures"),
        (photons(LIGHT) * 1e-13, "Multiply them"),
    ],
)
def test_a_picture_whose_noise_cannot_be_measured_is_refused(picture, remedy):
    with pytest.raises(InputError, match=remedy):
        scotopic.denoise(picture)
