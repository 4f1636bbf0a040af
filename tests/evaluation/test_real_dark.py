"""The report tells real dark frames from simulated ones."""

import csv
import re
import shutil

import numpy as np
import pytest
from PIL import Image

import scotopic
from scotopic.data.conditions.darkness import dark_frames, night_frames
from scotopic.data.datasets.groups import scoring_columns
from scotopic.evaluation.eval_set import FULL_TEST
from scotopic.reports.headline import headline_sentence
from scotopic.runs.legacy.reading import reading_as

from helpers import CLASSES, QUICK, UNTRIED, arrays, pictures, read_splits, split_of, write_folders


@pytest.fixture(scope="module")
def day_and_night(tmp_path_factory):
    root = tmp_path_factory.mktemp("sets")
    write_folders(root / "train", *pictures())
    write_folders(root / "test_day", *pictures(12, seed=1))
    images, labels = pictures(11, seed=2)
    labels[:3] = 1
    write_folders(root / "test_night", images // 8, labels)
    return root


def test_two_test_folders_are_scored_by_name_and_the_dark_one_leads(day_and_night, tmp_path):
    run = scotopic.train(day_and_night, tmp_path / "run", **QUICK | {"epochs": 8})
    test = run.results["test"]
    assert {name: score["count"] for name, score in test["groups"].items()} == {
        "test_day": 36,
        "test_night": 33,
    }
    assert test["light"]["dark"]["value"] == pytest.approx(30 / 33)
    assert headline_sentence(run.results) == "Accuracy is 91% at night and 100% by day."
    forecast = test["light"]["forecast"]
    assert (forecast["severity"], forecast["count"]) == (4, 36)
    assert forecast["value"] == test["simulated"]["4"]["value"]
    assert "Simulated severity 4 is the closest" in (run.folder / "report.html").read_text("utf-8")
    again = scotopic.evaluate(run.folder, day_and_night, tmp_path / "again")
    assert again["test"]["light"] == test["light"]


def test_the_training_folder_alone_points_to_those_beside_it(day_and_night):
    contents = scotopic.inspect(day_and_night / "train")
    assert list(contents["splits"]) == ["train"]
    assert "To test on test_day, test_night beside" in " ".join(contents["notes"])


def test_dark_frames_within_one_test_split_lead_too(trained, tmp_path):
    images, labels = pictures(24, seed=1)
    images[::2] //= 8
    data = images, np.take(CLASSES, labels)
    results = scotopic.evaluate(trained.folder, data, tmp_path, corruption="night")
    assert re.fullmatch(r"Accuracy is \d+% at night and \d+% by day.", headline_sentence(results))
    test = results["test"]
    assert {group["count"] for group in test["groups"].values()} == {36}
    assert test["groups"]["0"]["value"] == test["light"]["lit"]["value"]
    assert (test["light"]["dark"]["count"], test["as_given"]["count"]) == (36, 72)
    with (tmp_path / "predictions.csv").open(newline="", encoding="utf-8") as file:
        darkened = [bool(row["simulated_5"]) for row in csv.DictReader(file)]
    assert darkened == [False, True] * 36
    assert results["test"]["light"]["forecast"]["count"] == 36


def test_a_test_set_of_night_frames_alone_is_not_darkened(calibrated, tmp_path):
    images, labels = pictures(10, (16, 16), seed=1)
    results = scotopic.evaluate(calibrated, (images // 8, np.take(CLASSES, labels)), tmp_path)
    assert list(results["test"]["groups"]) == ["all"]
    assert headline_sentence(results).endswith("at night. The test images have no day frames.")
    assert results["test"]["trust"]["light"] == {"dark": results["test"]["trust"]["as_given"]}
    assert "<th>night frames</th>" in (tmp_path / "report.html").read_text("utf-8")


def test_infrared_frames_alone_are_night_for_a_model_that_trained_in_colour(calibrated, tmp_path):
    images, labels = pictures(10, (16, 16), channels=1, seed=1)
    data = images.repeat(3, 3), np.take(CLASSES, labels)
    night = scotopic.evaluate(calibrated, data, tmp_path)["test"]["light"]["dark"]
    assert (night["count"], night["infrared"]) == (30, 30)


def day_and_night_arrays(day, night):
    """Return data whose test split has that many day and night frames in each class."""
    images, labels = pictures(day + night, seed=1)
    images[np.arange(len(images)) % (day + night) < night] //= 8
    return arrays() | {"x_test": images, "y_test": labels}


PRETRAINED = QUICK | {"model": "dinov2", "exposure": "gain", "calibrate": False, "epochs": 1}


@pytest.mark.usefixtures("tiny_dinov2")
def test_a_pretrained_network_skips_the_simulation_if_it_has_real_night_frames(tmp_path):
    data = day_and_night_arrays(10, 10)
    run = scotopic.train(data, tmp_path / "run", **PRETRAINED)
    assert list(run.results["test"]["groups"]) == ["all"]
    assert "at night and" in headline_sentence(run.results)
    evaluated = scotopic.evaluate(run, data, tmp_path / "scores")["test"]
    assert list(evaluated["groups"]) == [*"012345"]
    assert evaluated["light"]["dark"] == run.results["test"]["light"]["dark"]


@pytest.mark.usefixtures("tiny_dinov2")
@pytest.mark.parametrize(("in_a_study", "simulated"), [(False, 100), (True, 210)])
def test_otherwise_it_simulates_on_a_sample_of_the_day_frames(tmp_path, in_a_study, simulated):
    token = FULL_TEST.set(in_a_study)
    try:
        results = scotopic.train(day_and_night_arrays(70, 2), tmp_path, **PRETRAINED).results
    finally:
        FULL_TEST.reset(token)
    assert [group["count"] for group in results["test"]["groups"].values()] == [simulated] * 6
    assert results["test"]["as_given"]["count"] == 216
    assert headline_sentence(results).startswith("The night score is a forecast: too few")


def test_a_network_from_scratch_simulates_on_every_day_frame(tmp_path):
    run = scotopic.train(day_and_night_arrays(10, 10), tmp_path, **QUICK | UNTRIED)
    assert [group["count"] for group in run.results["test"]["groups"].values()] == [30] * 6


def test_without_any_the_first_words_call_it_a_forecast(trained):
    assert "<h1>The night score is a forecast: none of" in (
        trained.folder / "report.html"
    ).read_text("utf-8")


def test_a_ladder_selects_shot_noise_for_a_night_run_too(tmp_path):
    run = scotopic.train(arrays(), tmp_path / "run", **QUICK | {"epochs": 1})
    results = scotopic.evaluate(run.folder, arrays(), tmp_path / "scores", ladder="imagenet")
    assert (run.results["options"]["corruption"], results["options"]["corruption"]) == (
        "night",
        "shot_noise",
    )


def test_a_bright_speck_on_black_is_no_dark_frame():
    pixels = np.zeros((3, 1, 10, 10), np.uint8)
    pixels[0, 0, 4:6, 4:6], pixels[1] = 250, 10
    assert dark_frames(split_of(pixels, [0, 0, 0], ["a"])).tolist() == [False, True, True]


@pytest.mark.parametrize("inner", ["test", "test/test", "test/unknown"])
def test_an_unlabelled_test_folder_is_left_aside(day_and_night, tmp_path, inner):
    shutil.copytree(day_and_night / "train", tmp_path / "train")
    (tmp_path / inner).mkdir(parents=True)
    Image.fromarray(pictures()[0][0]).save(tmp_path / inner / "1.png")
    assert list(read_splits(tmp_path)) == ["train"]
    assert "run scotopic predict on it" in " ".join(scotopic.inspect(tmp_path)["notes"])


@pytest.fixture(scope="module")
def lit_nights(tmp_path_factory):
    """Return data whose night frames are bright and whose day frames are dark."""
    root = tmp_path_factory.mktemp("lit")
    write_folders(root / "train", *pictures())
    images, labels = pictures(4, seed=1)
    write_folders(root / "test_day", images // 8, labels)
    write_folders(root / "test_night", *pictures(5, seed=2))
    return root


@pytest.mark.parametrize("column", ["split folder", "folder"])
def test_a_review_keeps_the_day_and_night_folders(trained, lit_nights, tmp_path, column):
    scotopic.review(trained.folder, lit_nights, tmp_path / "review")
    table = tmp_path / "review/review.csv"
    table.write_text(table.read_text("utf-8").replace("split folder", column), "utf-8")
    run = scotopic.train(table, tmp_path / "run", **QUICK | UNTRIED)
    of_folders, of_table = (
        scotopic.evaluate(run.folder, data, tmp_path / name)["test"]
        for name, data in (("a", lit_nights), ("b", table))
    )
    assert (of_folders["light"]["dark"]["count"], of_folders["light"]["lit"]["count"]) == (15, 12)
    for test in (run.results["test"], of_table):
        assert (test["light"], test["groups"]) == (of_folders["light"], of_folders["groups"])


def test_repeated_reviews_keep_a_single_night_folder(trained, lit_nights, tmp_path):
    data = shutil.copytree(lit_nights, tmp_path / "data", ignore=shutil.ignore_patterns("test_day"))
    for name in ("first", "second"):
        scotopic.review(trained.folder, data, tmp_path / name)
        splits = read_splits(data := tmp_path / name / "review.csv")
        assert night_frames(splits["test"]).all()
        assert not night_frames(splits["train"]).any()
        assert scoring_columns(splits["test"], ()) == ()


@pytest.mark.parametrize(
    ("name", "columns", "folder", "first_format", "night"),
    [
        ("labels.csv", "suggestion,issue", "test_night", 3, True),
        ("labels.csv", "suggestion,issue", "test_night", 2, False),
        ("labels.csv", "suggestion,issue", "night_test", 3, False),  # The files lie elsewhere.
        ("labels.csv", "camera,site", "test_night", 3, False),
        ("night_survey.csv", "camera,site", "", 3, False),
        ("test_night.csv", "camera,site", "", 3, True),
    ],
)
def test_only_a_split_folder_makes_the_rows_of_a_table_night_frames(
    lit_nights, tmp_path, name, columns, folder, first_format, night
):
    rows = [
        f"{file},{file.parent.name},test,,,{folder}" for file in lit_nights.glob("test_night/*/*")
    ]
    (tmp_path / name).write_text("\n".join([f"path,label,split,{columns},folder", *rows]), "utf-8")
    with reading_as(first_format):
        test = read_splits(tmp_path / name)["test"]
    assert night_frames(test).tolist() == [night] * 15
    assert set(test.columns["folder"]) == {folder}


def test_a_folder_given_as_unlabelled_is_not_called_ignored(trained, lit_nights, tmp_path, caplog):
    data = shutil.copytree(lit_nights, tmp_path / "data")
    for seed, name in enumerate(("spare", "tune_night"), 7):
        write_folders(data / name, *pictures(2, seed=seed))
    unlabelled = [data / "tune_night"]
    scotopic.train(data, tmp_path / "run", unlabelled=unlabelled, **QUICK | UNTRIED)
    scotopic.review(trained.folder, data, tmp_path / "review", unlabelled=unlabelled)
    assert re.findall("that are not splits: (.*?)[.]", caplog.text) == ["spare", "spare"]
