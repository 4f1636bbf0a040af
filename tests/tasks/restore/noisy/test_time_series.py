"""Time series in `train` and `predict`."""

import numpy as np
import pytest
import tifffile

import scotopic

from movies import calcium, counted, kept

TRUTH = calcium()
MOVIE = counted(TRUTH).astype(np.uint8)


def train(folder, **options):
    tifffile.imwrite(folder / "movie.tif", MOVIE, imagej=True, metadata={"axes": "TYX"})
    quick = {"epochs": 1, "epoch_patches": 8, "progress": False}
    return scotopic.train(folder / "movie.tif", folder / "run", task="restore", **quick | options)


def test_a_denoiser_filters_time_series_and_reports_what_survives(tmp_path):
    run = train(tmp_path)
    result = scotopic.predict(run, MOVIE, axes="TYX")
    np.testing.assert_allclose(result, scotopic.denoise(MOVIE, axes="TYX"), rtol=1e-5)
    np.testing.assert_array_equal(scotopic.predict(run, MOVIE, axes="QYX"), result)
    assert not np.allclose(scotopic.predict(run, MOVIE, axes="ZYX"), result, atol=0.1)
    reported = run.results["time_series"]["survival"][0]["kept"]
    assert reported == pytest.approx(kept(result, TRUTH), abs=0.2)
    assert f"keeps {reported:.0%}" in (tmp_path / "run/report.html").read_text("utf-8")


@pytest.mark.parametrize("options", [{"movie_filter": False}, {"repeats": True}])
def test_the_network_takes_time_series_on_request(tmp_path, options):
    run, frames = train(tmp_path, **options), MOVIE[:8]
    assert "time_series" not in run.results
    np.testing.assert_array_equal(*(scotopic.predict(run, frames, axes=x) for x in ("TYX", "ZYX")))


def test_the_filter_is_refused_where_it_would_not_apply(tmp_path):
    with pytest.raises(scotopic.InputError, match="--movie-filter is for noisy images"):
        train(tmp_path, movie_filter=True, noisy=False)
