"""Passing the gain that `inspect` reports must reproduce the camera that `inspect` measured."""

import csv

import imagecodecs
import numpy as np
import pytest

import scotopic
from scotopic.cli import main

from helpers import QUICK, UNTRIED, arrays

PHOTONS, READ_NOISE = 400, 6
OPTIONS = QUICK | UNTRIED | {"epochs": 1, "corruption": "sensor"}
LIGHT = np.geomspace(0.03, 0.7, 24)[:, None, None] * np.ones((64, 96))


@pytest.fixture(scope="module")
def frames(tmp_path_factory):
    rng, root = np.random.default_rng(0), tmp_path_factory.mktemp("frames")
    electrons = rng.poisson(LIGHT * PHOTONS) + rng.normal(0, READ_NOISE, LIGHT.shape)
    for index, frame in enumerate((electrons / PHOTONS).clip(0, 1) * 65535):
        (folder := root / "ab"[index % 2]).mkdir(exist_ok=True)
        imagecodecs.imwrite(folder / f"{index}.png", frame.round().astype(np.uint16))
    return root


@pytest.fixture(scope="module")
def gain(frames):
    return float(f"{scotopic.inspect(frames)['noise']['gain']:.3g}")


def assert_is_the_camera(options, averaged=1):
    assert options["encoding"] == "linear"
    assert options["gain"] == pytest.approx(1 / PHOTONS / averaged, rel=0.06)
    assert options["read_noise"] == pytest.approx(READ_NOISE * averaged**0.5, rel=0.15)


def test_corrupt_gives_the_variance_of_that_camera_in_less_light(frames, gain, tmp_path):
    flags = f"--corruption sensor --gain {gain} --severity 1".split()
    assert main(["corrupt", str(frames), str(tmp_path / "out"), *flags]) == 0
    for index in (15, 21):
        light, photons = LIGHT[index, 0, 0], PHOTONS / 2
        variance = scotopic.read_image(tmp_path / f"out/b/{index}.png").var().item()
        assert variance == pytest.approx((light * photons + READ_NOISE**2) / photons**2, rel=0.08)
    with (tmp_path / "out/manifest.csv").open(newline="", encoding="utf-8") as file:
        assert {row["encoding"] for row in csv.DictReader(file)} == {"linear"}


def test_train_takes_the_rest_of_the_camera_from_the_frames(frames, gain, tmp_path):
    options = scotopic.train(frames, tmp_path, gain=gain, **OPTIONS).results["options"]
    assert options["gain"] == gain
    assert_is_the_camera(options)


def test_evaluate_keeps_the_runs_camera_only_at_its_gain(frames, gain, tmp_path):
    other = scotopic.train(arrays(), tmp_path / "other", gain=0.02, **OPTIONS)
    assert other.results["options"]["encoding"] == "srgb"
    images = np.stack([imagecodecs.imread(file) for file in frames.glob("*/*.png")])
    data = {"test": (images, ["top", "middle"] * 12)}
    results = scotopic.evaluate(other, data, tmp_path / "a", gain=gain, white_level=65535)
    assert results["options"]["encoding"] == "linear"
    own_run = scotopic.train(frames, tmp_path / "own", **OPTIONS)
    assert_is_the_camera(scotopic.evaluate(own_run, frames, tmp_path / "b", gain=gain)["options"])


def test_the_cameras_gain_is_converted_for_resized_images_only_once(frames, gain, tmp_path):
    options = OPTIONS | {"image_size": "24x16"}
    resized_gain = scotopic.train(frames, tmp_path / "auto", **options).results["options"]["gain"]
    for name, given in (("camera", gain), ("resized", resized_gain)):
        run = scotopic.train(frames, tmp_path / name, gain=given, **options)
        assert_is_the_camera(run.results["options"], averaged=gain / resized_gain)
        scotopic.train(frames, run.folder, gain=given, resume=True, **options)


def test_without_an_estimate_the_depth_gives_the_encoding(tmp_path):
    def encoding(change):
        data = {k: change(v) if k.startswith("x") else v for k, v in arrays().items()}
        run = scotopic.train(data, tmp_path, gain=0.001, overwrite=True, **OPTIONS)
        return run.results["options"]["encoding"]

    assert encoding(lambda images: images) == "srgb"
    assert encoding(lambda images: images[..., 0].astype(np.uint16) * 3) == "linear"
    with pytest.raises(scotopic.InputError, match="Add --encoding linear or"):
        encoding(lambda images: images.astype(np.uint16) * 3)
