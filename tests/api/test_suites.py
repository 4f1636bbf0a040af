"""Tests of runs with several corruptions."""

import tomllib

import numpy as np
import pytest
import torch

import scotopic
from scotopic import InputError
from scotopic.options.corruptions import EXTRA, STANDARD
from scotopic.options.train import TrainOptions
from scotopic.training.image_batches import TrainingSet

from helpers import QUICK, arrays, assert_identical, pictures, split_of, weights_of

TWO = ("contrast", "gaussian_noise")
GROUPS = ["0", *(f"{name}/{severity}" for name in TWO for severity in range(1, 6))]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return scotopic.train(arrays(), tmp_path_factory.mktemp("two"), corruption=list(TWO), **QUICK)


def test_the_groups_are_corruptions_by_severities(run):
    assert list(run.results["test"]["groups"]) == GROUPS
    assert list(run.history[0]["val"]["groups"]) == GROUPS
    assert run.results["data"]["training_groups"] == GROUPS


def test_the_config_repeats_the_run(run, tmp_path):
    assert tomllib.loads((run.folder / "config.toml").read_text())["corruption"] == list(TWO)
    again = scotopic.train(arrays(), tmp_path, config=run.folder / "config.toml", progress=False)
    assert_identical(weights_of(again), weights_of(run))
    scotopic.train(arrays(), tmp_path, resume=True, corruption="contrast,gaussian_noise")


@pytest.mark.parametrize("mode", [{"degrade": True}, {"mix": "poisson"}])
def test_each_training_image_has_the_corruption_that_its_group_names(mode):
    pixels = np.tile(np.array([64, 192], np.uint8), (600, 1, 8, 4))
    options = TrainOptions(method="erm", corruption=TWO, ladder="imagenet", flip=False, **mode)
    data = TrainingSet(split_of(pixels, np.arange(600) % 2, ["a", "b"]), options)
    seen = set()
    for batch in data.batches(1):
        for image, group in zip(batch.views[0], batch.groups.tolist(), strict=True):
            name, _, severity = GROUPS[group].partition("/")
            seen.add(name)
            if name == "gaussian_noise":
                assert len(image.unique()) > 10
            else:
                factor = (0.4, 0.3, 0.2, 0.1, 0.05)[int(severity) - 1] if severity else 1
                assert float(image.max() - image.min()) == pytest.approx(factor * 128 / 255, 1e-4)
    assert seen == {"0", *TWO}


def test_degrading_keeps_a_frozen_images_corruption():
    images, labels = pictures(100)
    split = split_of(images.transpose(0, 3, 1, 2), labels, ["a", "b", "c"])
    options = {"method": "erm", "corruption": TWO, "ladder": "imagenet", "mix": "poisson"}
    frozen, degraded = (
        torch.cat([batch.groups for batch in TrainingSet(split, TrainOptions(**given)).batches(1)])
        for given in (options, options | {"degrade": True})
    )
    contrast, noise = (frozen >= 1) & (frozen <= 5), frozen > 5
    assert degraded[contrast].equal(frozen[contrast])  # Contrast cannot be degraded further.
    assert (degraded[noise] >= frozen[noise]).all()
    assert (degraded[noise] > frozen[noise]).any()


def test_the_means_keep_the_standard_fifteen_apart_and_mark_the_unseen(run, tmp_path):
    test = scotopic.evaluate(run, arrays(), tmp_path, corruption="all")["test"]
    table = test["corruptions"]
    assert list(table["each"]) == [*STANDARD, *EXTRA]
    assert {name for name, row in table["each"].items() if row["seen"]} == set(TWO)
    for title, names in (("standard", STANDARD), ("extra", EXTRA)):
        cells = [test["groups"][f"{name}/{n}"]["value"] for name in names for n in range(1, 6)]
        assert table["means"][title]["error"] == pytest.approx(1 - np.mean(cells))
    page = (tmp_path / "report.html").read_text()
    assert page.count('class="unseen"') == 17 + 1
    assert "over the 15 standard corruptions" in page


def test_a_corruption_scores_the_same_alone_and_among_others(run, tmp_path):
    alone = scotopic.evaluate(run, arrays(), tmp_path, corruption="gaussian_noise")["test"]
    assert alone["groups"]["4"] == run.results["test"]["groups"]["gaussian_noise/4"]


def test_training_on_images_as_given_sees_no_corruption(tmp_path):
    run = scotopic.train(arrays(), tmp_path, method="erm", **QUICK)
    assert not run.results["test"]["corruptions"]["each"]["night"]["seen"]
    assert "Training never saw" in (tmp_path / "report.html").read_text()


def test_a_set_drops_what_needs_colour_and_a_name_is_refused(tmp_path):
    grey, options = pictures(10, channels=1), QUICK | {"epochs": 1}
    with pytest.raises(InputError, match="saturate needs colour"):
        scotopic.train(grey, tmp_path, corruption=["all", "saturate"], **options)
    results = scotopic.train(grey, tmp_path, corruption="all", **options).results
    assert len(results["test"]["corruptions"]["each"]) == 18
    assert any("saturate cannot take" in note for note in results["notes"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"corruption": ["snow", "fogg"]}, "Did you mean fog"),
        ({"corruption": ["snow", "none"]}, "stands alone"),
        ({"corruption": []}, "at least one"),
        ({"corruption": 3}, "one name, or a list"),
        ({"read_noise": 2}, "Add --corruption sensor"),
        ({"corruption": "sensor", "photons": [9, 8]}, "five numbers"),
        ({"corruption": "sensor", "photons": [1, 2, 3, 4, 5]}, "must fall"),
        ({"corruption": scotopic.Sensor(), "gain": 0.1}, "set by the Sensor too"),
    ],
)
def test_bad_options_are_refused_before_the_data_is_read(options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        scotopic.train(tmp_path / "absent", tmp_path / "run", **options)
