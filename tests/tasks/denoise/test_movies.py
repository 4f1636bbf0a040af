"""`scotopic.denoise` on time series."""

import json

import numpy as np
import pytest
import torch
from scipy import ndimage

import scotopic
from scotopic.data.io.formats.stacks import array_stack
from scotopic.devices.threads import torch_threads
from scotopic.tasks.restore.checks.movie_sample import movie_sample
from scotopic.tasks.restore.checks.sample import Sample
from scotopic.tasks.restore.checks.survival import measure_ghosts, measure_survival
from scotopic.tasks.restore.movie import series, tiles
from scotopic.tasks.restore.movie.stacks import time_axis
from scotopic.tasks.restore.movie.survey import survey_frames

from movies import CELLS, calcium, counted, decibels, kept

TRUTH = calcium()
NOISY = counted(TRUTH)


def denoised(movie, axes="TYX", **options):
    """Denoise with a single pass."""
    return scotopic.denoise(movie, axes=axes, budget=0.01, **options)


def best_blur(noisy, truth):
    blurs = [(time, space, space) for time in (0, 1, 2, 4) for space in (0.6, 1, 1.5)]
    return min(decibels(ndimage.gaussian_filter(noisy, blur), truth) for blur in blurs)


@pytest.fixture(scope="module")
def usual():
    return denoised(NOISY)


def test_transients_survive_and_the_report_says_how_much(tmp_path):
    result, width = scotopic.denoise(
        NOISY, axes="TYX", uncertainty=True, report=tmp_path / "report.html"
    )
    (check,) = json.loads((tmp_path / "report.json").read_text("utf-8"))["checks"]
    assert 0.85 < kept(result, TRUTH) < 1.05
    assert check["survival"][0]["kept"] == pytest.approx(kept(result, TRUTH), abs=0.2)
    assert abs(check["ghosts"]) < 0.05
    assert decibels(result, TRUTH) < best_blur(NOISY, TRUTH) - 3
    assert result.mean() == pytest.approx(NOISY.mean(), rel=1e-3)
    assert 0.85 < np.mean(abs(result - TRUTH) <= width) < 0.99


def test_a_cell_that_goes_leaves_no_ghost():
    truth = calcium(frames=240)
    truth[120:, CELLS[0]] = 4
    result = denoised(counted(truth))
    assert result[130:, CELLS[0]].mean() == pytest.approx(4, abs=0.05 * 4)


def test_the_checks_expose_a_denoiser_that_averages_over_time():
    noisy = torch.tensor(NOISY)

    def sample(denoise):
        return Sample("", True, noisy, torch.tensor(TRUTH), denoise, lambda level: level, list)

    idle, mean = sample(torch.clone), sample(lambda movie: movie.mean(0).expand_as(movie))
    assert all(row["kept"] == pytest.approx(1, abs=1e-3) for row in measure_survival(idle, 0))
    assert all(abs(row["kept"]) < 1e-3 for row in measure_survival(mean, 0))
    assert measure_ghosts(idle, 0) == pytest.approx(0, abs=0.03)
    assert measure_ghosts(mean, 0) == pytest.approx(2 / 3, abs=0.05)


def test_a_drifting_field_is_registered_and_moved_back():
    wide = np.tile(TRUTH, (1, 2, 2))
    truth = np.stack([frame[:48, number // 10 :][:, :48] for number, frame in enumerate(wide)])
    noisy = counted(truth)
    assert decibels(denoised(noisy), truth) < best_blur(noisy, truth) - 3


def test_bright_moving_spots_are_not_taken_for_noise():
    paths = 16 + np.random.default_rng(0).normal(size=(40, 3, 2, 1)).cumsum(0)
    profiles = np.exp(-((paths + np.array([0, 20, 35])[:, None, None] - np.arange(64)) ** 2) / 4)
    truth = 2000 + 20000 * profiles[:, :, 0].transpose(0, 2, 1) @ profiles[:, :, 1]
    noisy = counted(truth)
    assert decibels(denoised(noisy), truth) < decibels(noisy, truth) - 3


def test_stretches_and_tiles_on_two_threads_cost_little(usual, monkeypatch):
    monkeypatch.setattr(series, "_LONGEST_STRETCH", 70)
    monkeypatch.setattr(tiles, "_LARGEST_SIDE", 24)
    monkeypatch.setattr("scotopic.tasks.restore.movie.stacks.IN_MEMORY", 1)
    with torch_threads(2):
        result = denoised(NOISY)
        assert torch.get_num_threads() == 2
    assert decibels(usual, TRUTH) < decibels(result, TRUTH) < decibels(usual, TRUTH) + 2
    steps = np.square(np.diff(result - TRUTH, axis=0)).mean((1, 2))
    assert steps[59] < 3 * np.median(steps)  # Where the stretches meet.


@pytest.mark.parametrize(
    ("gain", "offset", "dtype"), [(40, -300, "i2"), (1e6, 0, "u4"), (1e-9, 0, "f4"), (1, 6e4, "u2")]
)
def test_the_result_is_in_the_units_of_the_input(usual, gain, offset, dtype):
    result = denoised((gain * NOISY + offset).astype(dtype))
    assert decibels((result - offset) / gain, usual) < decibels(usual, TRUTH) - 15


def test_each_channel_and_depth_is_a_movie_of_its_own():
    short = NOISY[:30]
    volumes = np.stack([short, short[::-1]], 1)
    result = denoised(torch.tensor(np.stack([volumes, 2 * volumes], -1)), "TZYXC")
    torch.testing.assert_close(result[:, 1, ..., 0], torch.tensor(denoised(short[::-1])))
    torch.testing.assert_close(result[:, 0, ..., 1], torch.tensor(denoised(2 * short)))


def test_unnamed_planes_are_a_movie_only_if_they_are_alike(usual, caplog):
    caplog.set_level("INFO")
    np.testing.assert_array_equal(denoised(NOISY, None), usual)
    assert "taken for a time series" in caplog.text
    scenes = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(16, 64, 64)), (0, 2, 2))
    unrelated = counted(10 * np.exp(3 * scenes))
    stack = array_stack(unrelated, "", "QYX")
    assert time_axis(stack, lambda index: torch.tensor(unrelated[index])) is None


@pytest.mark.parametrize(
    ("where", "value"),
    [
        (np.s_[:, :, :5], np.nan),
        (np.s_[30:70, :4], np.nan),
        (np.s_[:, -4:], -50),
        (np.s_[:, 15, 15], 200),
        (np.s_[7, 15, 15], 3000),
        (np.s_[50], 255),
        (np.s_[50], 0),
        (np.s_[50], np.inf),
        (np.s_[50], counted(50 * TRUTH[50]).clip(max=255)),
    ],
    ids=lambda given: "flash" if isinstance(given, np.ndarray) else str(given),
)
def test_a_fault_keeps_its_values_and_spares_the_other_pixels(usual, where, value):
    movie, sound = NOISY.copy(), np.ones(NOISY.shape, bool)
    movie[where], sound[where] = value, False
    result, width = denoised(movie, uncertainty=True)
    np.testing.assert_array_equal(result[where], movie[where])
    np.testing.assert_array_equal(np.isnan(width), ~sound)
    assert decibels(result[sound], TRUTH[sound]) < decibels(usual[sound], TRUTH[sound]) + 0.5


@pytest.mark.parametrize(
    "where",
    [np.s_[:, np.random.default_rng(0).random((32, 32)) < 0.1], np.s_[..., ::8], np.s_[::2]],
)
def test_scattered_gaps_do_not_stop_the_denoising(where):
    movie = NOISY.copy()
    movie[where] = np.nan
    sound = ~np.isnan(movie)
    assert decibels(denoised(movie)[sound], TRUTH[sound]) < best_blur(NOISY, TRUTH) - 1


def test_single_photons_are_not_taken_for_signals():
    truth = np.tile(calcium(0.01), (1, 2, 2))
    result = denoised(noisy := counted(truth))
    assert result.max() < 0.5
    assert decibels(result, truth) < best_blur(noisy, truth) - 1


@pytest.mark.parametrize("shape", [(120, 32, 1), (120, 1, 32)])
def test_banding_is_removed(shape):
    banded = NOISY + np.random.default_rng(1).normal(0, 2, shape)
    assert decibels(denoised(banded), TRUTH) < best_blur(banded, TRUTH) - 2


@pytest.mark.parametrize(("offset", "read_noise"), [(0, 0), (-200, 0), (100, 6), (500, 12)])
def test_read_noise_is_not_taken_for_light(offset, read_noise):
    truth = np.tile(TRUTH, (1, 2, 2))
    movie = (
        offset + 2 * counted(truth) + np.random.default_rng(1).normal(0, read_noise, truth.shape)
    )
    survey = survey_frames(torch.tensor(movie).float().__getitem__, range(120), "small", 1, 0)
    sample = movie_sample("", survey, torch.tensor(offset + 2 * truth))
    assert sample.dark == pytest.approx(offset, abs=0.4 * 2 * float(truth.mean()))


def test_a_bright_movie_is_also_checked_with_faint_transients(tmp_path):
    denoised(counted(100 * TRUTH[:16]), report=tmp_path / "report.html")
    (check,) = json.loads((tmp_path / "report.json").read_text("utf-8"))["checks"]
    assert min(row["over_noise"] for row in check["survival"]) < 2


def test_a_repeated_frame_gets_the_result_of_the_first():
    result = denoised(NOISY[::2].repeat(2, 0))
    np.testing.assert_array_equal(result[::2], result[1::2])
    assert decibels(result[::2], TRUTH[::2]) < best_blur(NOISY[::2], TRUTH[::2]) - 1


def test_bleaching_is_followed():
    truth = 3 * TRUTH * np.exp(-np.arange(120) / 40)[:, None, None]
    result = denoised(noisy := counted(truth))
    np.testing.assert_allclose(result.mean((1, 2)), truth.mean((1, 2)), rtol=0.06)
    assert decibels(result, truth) < best_blur(noisy, truth) - 3


def test_two_frames_are_enough():
    assert decibels(denoised(NOISY[:2]), TRUTH[:2]) < decibels(NOISY[:2], TRUTH[:2]) - 6


@pytest.mark.parametrize("value", [0, 7, np.nan])
def test_a_constant_movie_is_unchanged(value, caplog, tmp_path):
    caplog.set_level("INFO")
    movie = np.full((20, 16, 16), value, np.float32)
    np.testing.assert_array_equal(denoised(movie, report=tmp_path / "report.html"), movie)
    assert "is unchanged" in caplog.text


def test_the_report_says_when_frames_share_their_noise(tmp_path):
    denoised(ndimage.uniform_filter1d(NOISY[:40], 3, 0), report=tmp_path / "report.html")
    assert "share their noise" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("movie", "options", "message"),
    [
        (NOISY[:, :7], {}, "too small"),
        (NOISY[:8] * 1e17, {}, "Scale the movie"),
        (NOISY * 1j, {}, "real numbers"),
        (NOISY[0], {}, "TYX"),
        (NOISY, {"out": "out.tif"}, "neither out"),
        (NOISY, {"report": "report.pdf"}, "must end in .html"),
        ([1, 2], {}, "Cannot denoise"),
    ],
)
def test_bad_input_is_refused(movie, options, message):
    with pytest.raises(scotopic.InputError, match=message):
        denoised(movie, **options)
