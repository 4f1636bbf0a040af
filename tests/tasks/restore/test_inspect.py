"""`inspect` of stacks without targets."""

import numpy as np
import pytest
import tifffile

import scotopic

from helpers import cells

RNG = np.random.default_rng(0)
TEXTURED = 4 * cells(1, 64)[0] * np.exp(0.35 * RNG.normal(size=(64, 64)))
COUNTS = RNG.poisson(TEXTURED, (100, 64, 64))
BLEACHING = RNG.poisson(TEXTURED * np.linspace(9, 2, 100)[:, None, None])
CAMERA = (100 + 4 * COUNTS + RNG.normal(0, 5, COUNTS.shape)).round()


def inspected(folder, frames, **options):
    tifffile.imwrite(folder / "a.tif", frames.astype("u2"), imagej=True, metadata={"axes": "TYX"})
    return scotopic.inspect(folder / "a.tif", white_level=1000, **options)


@pytest.mark.parametrize(
    ("frames", "gain"),
    [(COUNTS, 1), (BLEACHING, 1), (CAMERA, 4), (CAMERA * (np.arange(64) > 11), 4)],
    ids=["counts", "bleaching", "read noise", "zero border"],
)
def test_a_fixed_texture_is_not_taken_for_noise(tmp_path, frames, gain):
    found = inspected(tmp_path, frames)
    assert 1000 * found["noise"]["gain"] == pytest.approx(gain, rel=0.06)
    assert found["depths"] == {"16-bit images": 100}


def test_the_fit_over_time_is_drawn(tmp_path):
    found = inspected(tmp_path, COUNTS, figure=tmp_path / "fit.svg")
    assert "between consecutive frames" in found["noise"]["summary"]
    assert (tmp_path / "fit.svg").exists()


@pytest.mark.parametrize("frames", [0 * COUNTS[:8], COUNTS[:1].repeat(8, 0), COUNTS[:8, :5, :5]])
def test_frames_that_show_no_noise_over_time_get_no_such_fit(tmp_path, frames):
    assert "consecutive" not in inspected(tmp_path, frames)["noise"]["summary"]
