"""The parts of the movie filter, against values that are known independently."""

import io
from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from scotopic.tasks.restore.movie import motion, tiles
from scotopic.tasks.restore.movie.block import Settings, denoise_block
from scotopic.tasks.restore.movie.calibration import calibrate
from scotopic.tasks.restore.movie.held_out import choose_hidden, run_trial
from scotopic.tasks.restore.movie.lowrank import PYRAMIDS, low_rank_filter, wiener_filter
from scotopic.tasks.restore.movie.noise import MovieNoise, measure_noise
from scotopic.tasks.restore.movie.series import stretches

from movies import calcium, counted

PHOTONS = MovieNoise(gain=1, intercept=0, least=0.1)


def test_the_noise_is_that_of_the_camera():
    truth = np.tile(calcium(20, 200), (1, 2, 2)) * np.linspace(0.1, 2, 64)
    read_noise = np.random.default_rng(1).normal(0, 6, truth.shape)
    frames = torch.tensor(100 + 3 * counted(truth) + read_noise).float()
    noise = measure_noise(frames.view(50, 4, 64, 64))
    for light in (5, 40):
        variance = noise.variance(torch.tensor(100.0 + 3 * light))
        assert variance == pytest.approx(9 * light + 36, rel=0.06)
    assert not noise.correlated


def test_noise_that_is_smeared_along_rows_is_measured_and_whitened():
    white = torch.randn(40, 4, 32, 33)
    smeared = white[..., 1:] + 0.4 * white[..., :-1]
    noise = measure_noise(smeared)
    assert noise.across == pytest.approx((1, 0.4 / 1.16), abs=0.03)
    assert noise.down == (1,)
    assert noise.variance(torch.tensor(0.0)) == pytest.approx(1.16, rel=0.08)
    whitened = noise.whiten(smeared)
    assert abs((whitened[..., 1:] * whitened[..., :-1]).mean()) < 0.04
    torch.testing.assert_close(noise.correlate(whitened), smeared, atol=1e-4, rtol=0)


def test_the_wiener_filter_nears_the_least_error_that_the_true_spectrum_allows():
    frequencies = np.fft.fftfreq(600)
    power = 20 / (1 + (frequencies / 0.02) ** 2)
    white = np.random.default_rng(0).normal(size=(2, 200, 600))
    truth = np.fft.ifft(np.fft.fft(white[0]) * power**0.5).real
    found = wiener_filter(torch.tensor(truth + white[1]).float()).numpy()
    assert 1 < np.square(found - truth).mean() / (power / (1 + power)).mean() < 1.15


@pytest.mark.parametrize("scales", PYRAMIDS)
def test_the_low_rank_filter_passes_a_strong_component_and_stops_noise(scales):
    noise = torch.randn(200, 21, 30)
    shape = torch.tensor(ndimage.gaussian_filter(torch.randn(21, 30), 1))
    signal = 10 * torch.sin(torch.arange(200) / 8)[:, None, None] * shape
    assert low_rank_filter(noise, scales).estimate.square().mean() < 0.005
    assert (low_rank_filter(signal + noise, scales).estimate - signal).square().mean() < 0.1


def test_shifts_are_found_and_undone():
    scene = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(64, 64)), 1.5)
    shifts = torch.randint(-4, 5, (41, 2))
    shifts -= shifts.median(0).values
    frames = [np.roll(5 * np.exp(3 * scene), shift, (0, 1)) for shift in shifts.tolist()]
    assert torch.equal(motion.find_shifts(torch.tensor(counted(frames)), PHOTONS), shifts)
    still = motion.registered(torch.tensor(np.stack(frames)), shifts)
    assert (still - torch.tensor(5 * np.exp(3 * scene))).nan_to_num(0).abs().max() == 0


def test_the_likeliest_path_is_the_best_of_all_paths():
    likelihoods = np.random.default_rng(0).normal(0, 8, (6, 3))

    def score(path):
        return likelihoods[range(6), path].sum() - motion._JUMP * np.count_nonzero(np.diff(path))

    best = max(product(range(3), repeat=6), key=score)
    assert len(set(best)) > 1
    assert motion._likeliest_path(likelihoods) == list(best)


@pytest.mark.parametrize("gain", [1, 2.5])  # Whole counts, and values whose noise must be measured.
def test_the_estimated_error_is_the_true_one(gain):
    truth = gain * torch.tensor(calcium(2, 8)).tile(1, 4, 4)
    noisy, settings = gain * torch.poisson(truth / gain), Settings(MovieNoise(gain, 0, 0.1))
    _, error = calibrate(noisy, settings, 0)
    squares = (denoise_block(noisy, settings).values - truth).square() / (gain * truth)
    assert error.margin < squares.mean() / 3
    assert error.measured == pytest.approx(float(squares.mean()), abs=2.5 * error.margin)


def test_a_network_that_does_harm_is_left_out(monkeypatch):
    from scotopic.tasks.restore.movie import block

    movie, run = torch.tensor(counted(calcium(20))), block.network_pass
    hidden, settings = choose_hidden(movie, 0), Settings(PHOTONS, "small")
    assert run_trial(movie, hidden, settings).weights[0] > 0.5
    monkeypatch.setattr(block, "network_pass", lambda *given: [-3 * x for x in run(*given)])
    assert run_trial(movie, hidden, settings).weights == (0,)


@given(st.integers(8, 70), st.integers(8, 70), st.integers(0, 5))
def test_tiles_give_back_every_frame(height, width, reach):
    shifts = torch.randint(-reach, reach + 1, (3, 2))
    frames = torch.rand(3, height, width)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tiles, "_LARGEST_SIDE", 24)
        store = tiles.TileStore(io.BytesIO(), (height, width), shifts, 2, 6)
    for number, frame in enumerate(frames):
        store.put_frame(number, frame)
    for tile in store.tiles:
        part = store.read_tile(tile)
        store.put_result(tile, [part, -part])
    for number, frame in enumerate(frames):
        assert torch.equal(store.take_frame(number), torch.stack([frame, -frame]))


@given(st.integers(2, 5000))
def test_stretches_cover_each_frame_once(length):
    parts = list(stretches(length))
    assert [frame for own, _ in parts for frame in own] == list(range(length))
    assert all({*own} <= {*frames} <= {*range(length)} for own, frames in parts)
