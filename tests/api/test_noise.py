"""Tests of estimating the noise of a user's frames, and of using it as a run's sensor."""

import tomllib

import imagecodecs
import numpy as np
import pytest
import torch

import scotopic
from scotopic import InputError
from scotopic.data.conditions.original_frames import pixels_averaged

from helpers import QUICK, arrays, everything, read_splits

PHOTONS, READ_NOISE, WHITE = 400, 3, 4095


def exposures(seed, count=24):
    """Simulate a camera's 12-bit frames of brightness ramps, as uint16 [N, 64, 96]."""
    rng = np.random.default_rng(seed)
    light = np.geomspace(0.02, 0.8, count)[:, None, None] * np.linspace(0.8, 1, 96)
    light = np.broadcast_to(light, (count, 64, 96))
    electrons = rng.poisson(light * PHOTONS) + rng.normal(0, READ_NOISE, light.shape)
    return (np.clip(electrons / PHOTONS, 0, 1) * WHITE).round().astype(np.uint16)


def write_frames(folder, frames, classes=("a", "b")):
    for index, frame in enumerate(frames):
        (inner := folder / classes[index % len(classes)]).mkdir(parents=True, exist_ok=True)
        imagecodecs.imwrite(inner / f"{index}.png", frame)
    return folder


@pytest.fixture(scope="module")
def frames(tmp_path_factory):
    return write_frames(tmp_path_factory.mktemp("frames"), exposures(0))


def assert_is_the_camera(noise):
    assert noise["gain"] == pytest.approx(1 / PHOTONS, rel=0.05)
    assert noise["read_noise"] == pytest.approx(READ_NOISE, rel=0.1)


def test_inspect_estimates_relative_to_the_white_level_and_before_resizing(frames, tmp_path):
    inspection = scotopic.inspect(frames, image_size=16, figure=tmp_path / "fit.svg")
    assert_is_the_camera(inspection["noise"])
    assert "<svg" in (tmp_path / "fit.svg").read_text()


def test_inspect_takes_pairs_and_frames_without_labels(tmp_path):
    first, second = (write_frames(tmp_path / str(n), exposures(n), [""]) for n in (1, 2))
    assert_is_the_camera(scotopic.inspect(first, pairs=second)["noise"])
    assert "do not differ" in scotopic.inspect(first, pairs=first)["noise"]["problem"]
    (second / "3.png").unlink()
    with pytest.raises(InputError, match=r"3\.png does not exist"):
        scotopic.inspect(first, pairs=second)


def test_without_an_estimate_there_is_no_number_and_no_figure(tmp_path):
    flat = torch.full((4, 1, 128, 128), 0.5)
    estimate = scotopic.estimate_noise(flat, figure=tmp_path / "fit.png")
    assert estimate.gain is None
    assert not list(tmp_path.iterdir())
    with pytest.raises(InputError, match=r"Name an \.svg"):
        scotopic.estimate_noise(flat, figure=tmp_path / "fit.txt")


def test_a_run_records_its_estimate_and_evaluate_repeats_it(frames, tmp_path):
    run = scotopic.train(frames, tmp_path / "run", corruption="sensor", model="small", **QUICK)
    config = tomllib.loads((run.folder / "config.toml").read_text())
    assert_is_the_camera(config)
    assert (config["stops"], config["encoding"]) == ([1, 2, 3, 4, 5], "linear")
    again = scotopic.evaluate(run, frames, tmp_path / "again")
    assert again["test"]["groups"] == run.results["test"]["groups"]
    other = scotopic.evaluate(run, frames, tmp_path / "other", photons=[50, 40, 30, 20, 10])
    assert "stops" not in other["options"]
    assert other["options"]["gain"] == config["gain"]
    snow = scotopic.evaluate(run, frames, tmp_path / "snow", corruption="snow")
    assert "gain" not in snow["options"]


@pytest.mark.parametrize("size", ["32x16", "48x64", "96x64"])
def test_the_sensor_has_the_noise_that_resized_frames_keep(size):
    first, second = (
        read_splits((exposures(seed), np.arange(24) % 2), image_size=size)["train"]
        for seed in (1, 2)
    )
    kept = (everything(first) - everything(second)).var()
    whole = ((exposures(1) / 65535) - (exposures(2) / 65535)).var()
    assert pixels_averaged(first) == pytest.approx(whole / float(kept), rel=0.06)


def test_frames_that_show_no_noise_count_as_clean_unless_stops_need_it(tmp_path):
    options = QUICK | {"epochs": 1, "corruption": "sensor"}
    with pytest.raises(InputError, match="--stops count down"):
        scotopic.train(arrays(), tmp_path, stops=[1, 2, 3, 4, 5], **options)
    results = scotopic.train(arrays(), tmp_path, **options).results
    assert (results["options"]["gain"], results["options"]["photons"][4]) == (0, 25)
    assert any("free of noise" in note for note in results["notes"])


def test_a_sensor_object_is_stored_as_options(tmp_path):
    sensor = scotopic.Sensor(photons=(90, 70, 50, 30, 10), row_noise=1, bits=12)
    run = scotopic.train(arrays(), tmp_path, corruption=[sensor, "fog"], **QUICK | {"epochs": 1})
    options = run.results["options"]
    assert (options["row_noise"], options["sensor_bits"], options["gain"]) == (1, 12, 0)
    assert "sensor/5" in run.results["test"]["groups"]


def test_a_stored_gain_is_not_carried_to_another_size(frames, tmp_path):
    options = {"corruption": "sensor", "image_size": "24x16", **QUICK, "epochs": 1}
    run = scotopic.train(frames, tmp_path / "run", **options)
    again = {"config": run.folder / "config.toml", "image_size": "96x64", "progress": False}
    with pytest.raises(InputError, match="--gain auto"):
        scotopic.train(frames, tmp_path / "other", **again)
    assert run.results["options"]["gain"] < 1 / PHOTONS / 16
    other = scotopic.train(frames, tmp_path / "other", gain="auto", **again)
    assert_is_the_camera(other.results["options"])


def test_the_figure_replaces_no_frame_and_no_file_unasked(frames, tmp_path):
    with pytest.raises(InputError, match="among the images"):
        scotopic.inspect(frames, figure=frames / "a/0.png", overwrite=True)
    (tmp_path / "fit.svg").touch()
    with pytest.raises(InputError, match="Add --overwrite"):
        scotopic.inspect(frames, figure=tmp_path / "fit.svg")
