"""A run begun before format 3 reads its own data by the old rules, and other data by the new."""

import csv
import json
import re
import shutil
from unittest.mock import patch

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image

import scotopic
from scotopic.runs.config import read_record
from scotopic.runs.legacy.reading import reading_as
from scotopic.training.progress import Progress

from helpers import QUICK, UNTRIED, pictures, read_splits, weights_of, write_video

OPTIONS = QUICK | UNTRIED | {"epochs": 3, "image_size": 12, "corruption": "none", "select": "last"}
OBJECTS, EMPTY = 40, 8
TURNED = (12, 8, 20, 24)


def write_export(folder, seed):
    """Write a COCO export with boxes rotated by 90 degrees, and some images without a box."""
    folder.mkdir()
    generator, images = np.random.default_rng(seed), []
    for number in range(OBJECTS + EMPTY):
        pixels = generator.integers(0, 150, (32, 32), np.uint8) + np.uint8(number % 2 * 100)
        Image.fromarray(pixels).save(folder / f"{number}.png")
        images.append({"id": number, "file_name": f"{number}.png"})
    box = {"bbox": [8, 12, 16, 8], "attributes": {"rotation": 90}}
    annotations = [{"image_id": n, "category_id": "ab"[n % 2], **box} for n in range(OBJECTS)]
    (folder / "labels.json").write_text(json.dumps({"images": images, "annotations": annotations}))
    return folder


def train_an_epoch(data, out, **options):
    stopping = patch.object(Progress, "finish_epoch", side_effect=KeyboardInterrupt)
    with stopping, pytest.raises(KeyboardInterrupt):
        scotopic.train(data, out, **options)


def mark_as_format_2(run):
    text = re.sub(r"(?m)^first_format.*\n", "", (run / "config.toml").read_text("utf-8"))
    (run / "config.toml").write_text(re.sub(r"^format = \d+", "format = 2", text), "utf-8")


def rows_in(table):
    with table.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def files_in(run, *splits):
    rows = (row for row in rows_in(run / "splits.csv") if row["split"] in splits)
    return {re.search(r"(\d+)\.png", row["path"])[1] for row in rows}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("earlier")
    write_export(root / "own", 0)
    write_export(root / "new", 1)
    with reading_as(2):
        scotopic.train(root / "own", root / "run", **OPTIONS)
        train_an_epoch(root / "own", root / "stopped", **OPTIONS)
    mark_as_format_2(root / "run")
    mark_as_format_2(root / "stopped")
    return root


def test_a_run_resumes_twice_and_then_knows_its_data_away_from_its_folder(root, tmp_path):
    run = shutil.copytree(root / "stopped", tmp_path / "run")
    train_an_epoch(root / "own", run, resume=True)
    resumed = scotopic.train(root / "own", run, resume=True)
    torch.testing.assert_close(weights_of(resumed), weights_of(root / "run"))
    model = shutil.copy(run / "model.safetensors", tmp_path)
    scores = scotopic.evaluate(model, root / "own", tmp_path / "scores")
    assert scores["data"]["splits"]["test"] == len(files_in(run, "test"))


def test_its_own_data_gives_its_own_scores(root, tmp_path):
    before = scotopic.Run(root / "run").results["test"]["groups"]
    now = scotopic.evaluate(root / "run", root / "own", tmp_path)["test"]["groups"]
    for group, scores in before.items():
        for key in ("count", "value", "loss"):
            assert now[group][key] == pytest.approx(scores[key], rel=1e-3)


def test_new_data_is_scored_on_the_turned_boxes_without_its_empty_images(root, tmp_path):
    with (table := tmp_path / "upright.csv").open("w", newline="") as file:
        rows = [(root / f"new/{n}.png", "ab"[n % 2], *TURNED) for n in range(OBJECTS)]
        csv.writer(file).writerows([("path", "label", "xmin", "ymin", "xmax", "ymax"), *rows])
    actual = scotopic.evaluate(root / "run", root / "new", tmp_path / "export")
    expected = scotopic.evaluate(root / "run", table, tmp_path / "table")
    assert actual["test"]["groups"] == expected["test"]["groups"]
    assert f"Left out {EMPTY} images without a label" in str(actual["notes"])


def test_training_images_are_not_scored_once_their_boxes_have_turned(root, tmp_path):
    data = shutil.copytree(root / "own", tmp_path / "data")
    shutil.copy(root / "new/0.png", data)
    scores = scotopic.evaluate(root / "run", data, tmp_path / "scores")
    assert scores["data"]["splits"]["test"] == len(files_in(root / "run", "test") | {"0"})


@pytest.mark.parametrize("name", ["own", "new"])
def test_predict_and_review_take_the_turned_boxes_and_no_others(root, tmp_path, name):
    rows = scotopic.predict(root / "run", [root / name])
    assert [tuple(row[3]) for row in rows] == [TURNED] * OBJECTS
    scotopic.review(root / "run", root / name, tmp_path)
    sides = ("xmin", "ymin", "xmax", "ymax")
    boxes = [tuple(float(row[side]) for side in sides) for row in rows_in(tmp_path / "review.csv")]
    assert boxes == [TURNED] * OBJECTS


def test_a_review_of_a_table_with_rotations_is_not_turned_again(root, tmp_path):
    rows = (f"{root}/new/{n}.png,{'ab'[n % 2]},8,12,24,20,90" for n in range(OBJECTS))
    header = "path,label,xtl,ytl,xbr,ybr,rotation"
    (table := tmp_path / "labels.csv").write_text("\n".join([header, *rows]))
    scotopic.review(root / "run", table, tmp_path / "review")
    rows = scotopic.predict(root / "run", [tmp_path / "review/review.csv"])
    assert {tuple(row[3]) for row in rows} == {TURNED}


def test_its_config_trains_by_the_present_rules(root, tmp_path):
    run = scotopic.train(root / "own", tmp_path, config=root / "run/config.toml", epochs=1)
    assert list(run.results["data"]["classes"]) == ["a", "b", "empty"]
    assert read_record(tmp_path / "config.toml").first_format > 2


@pytest.mark.parametrize("option", ["weights", "teacher"])
def test_a_run_that_builds_on_it_is_not_tested_on_its_training_images(root, tmp_path, option):
    options = OPTIONS | {option: str(root / "run"), "epochs": 1, "empty_class": "none"}
    for split, name in (("train", "new"), ("test", "own")):
        shutil.copytree(root / name, tmp_path / "data" / split)
    run = scotopic.train(tmp_path / "data", tmp_path / "run", **options)
    assert files_in(run.folder, "test") == files_in(root / "run", "test")


def test_a_comparison_keeps_its_reading_for_all_but_a_new_test_set(root, tmp_path):
    out, options = tmp_path / "comparison", OPTIONS | {"epochs": 1, "methods": ["erm"]}
    with reading_as(2), patch("scotopic.studies.compare.plan.FORMAT", 2):
        scotopic.compare(root / "own", out, seeds=[0], **options)
    plan = json.loads((out / "plan.json").read_text("utf-8"))
    del plan["first_format"], plan["test_formats"]
    (out / "plan.json").write_text(json.dumps(plan), "utf-8")
    scotopic.compare(root / "own", out, seeds=[1], resume=True)
    (config := tmp_path / "more.toml").write_text(f"[tests.new]\ndata = '{root / 'new'}'")
    scotopic.compare(root / "own", out, config=config, resume=True)
    first, second = sorted(out.glob("runs/erm/seed-?"))
    assert files_in(first, "train") == files_in(second, "train")
    expected = scotopic.evaluate(second, root / "new", tmp_path / "scores")["test"]["groups"]
    actual = scotopic.Run(out / "tests/new/erm/seed-1").results["test"]["groups"]
    assert [scores["loss"] for scores in actual.values()] == [
        scores["loss"] for scores in expected.values()
    ]


def test_a_lone_test_folder_was_trained_on(root, tmp_path):
    (tmp_path / "test").mkdir()
    names = ["0.png", "1.png", "test/2.png", "test/3.png"]
    for number, name in enumerate(names):
        shutil.copy(root / f"own/{number}.png", tmp_path / name)
    rows = (f"{name},{'ab'[number % 2]}" for number, name in enumerate(names))
    (table := tmp_path / "labels.csv").write_text("\n".join(["path,label", *rows]))
    assert list(read_splits(table)) == ["train", "test"]
    with reading_as(2):
        assert list(read_splits(table)) == ["train"]


def test_a_restorer_finds_its_held_out_pairs_beside_a_lone_test_folder(tmp_path):
    clean = np.random.default_rng(0).integers(0, 200, (20, 16, 16), np.uint8)
    rows = ["input,target"]
    for number, image in enumerate(clean):
        (folder := tmp_path / ("test" if number < 10 else "site")).mkdir(exist_ok=True)
        Image.fromarray(image // 2).save(folder / f"{number}.png")
        Image.fromarray(image).save(folder / f"{number}-clean.png")
        rows.append(f"{folder.name}/{number}.png,{folder.name}/{number}-clean.png")
    (table := tmp_path / "pairs.csv").write_text("\n".join(rows))
    with reading_as(2):
        options = QUICK | {"task": "restore", "patch_size": 16, "epochs": 1}
        run = scotopic.train(table, tmp_path / "run", **options)
    scores = scotopic.evaluate(run.folder, table, tmp_path / "scores")
    assert scores["data"]["splits"]["test"] == run.results["data"]["splits"]["test"]


def test_a_restorer_keeps_its_files_and_their_own_axes(tmp_path):
    (data := tmp_path / "data").mkdir()
    planes = np.random.default_rng(0).poisson(40, (2, 12, 32, 32)).astype(np.uint16)
    tifffile.imwrite(data / "a.tif", planes[0].reshape(2, 6, 32, 32), metadata={"axes": "TZYX"})
    np.save(data / "b.npy", planes[1])
    (data / "notes.h5").touch()
    options = {
        "task": "restore",
        "noisy": False,
        "axes": "TYX",
        "epoch_patches": 16,
        "patch_size": 32,
    }
    with reading_as(2):
        train_an_epoch(data, tmp_path / "run", epochs=2, progress=False, **options)
    mark_as_format_2(tmp_path / "run")
    run = scotopic.train(data, tmp_path / "run", resume=True, progress=False)
    scores = scotopic.evaluate(run, data, tmp_path / "scores")
    assert scores["data"]["splits"]["test"] == run.results["data"]["splits"]["test"]


def test_clips_that_give_other_pixels_now_are_not_taken_for_new_ones(tmp_path):
    def write_clips(seed):
        for n, frames in enumerate(pictures(6, (16, 16), seed=seed)[0].reshape(9, 2, 16, 16, 3)):
            write_video(tmp_path / f"data/{n // 3}/{n}.mp4", frames)

    write_clips(0)
    with reading_as(2):
        scotopic.train(tmp_path / "data", tmp_path / "run", **OPTIONS | {"epochs": 1})
    mark_as_format_2(tmp_path / "run")
    write_clips(1)
    with pytest.raises(scotopic.InputError, match="misread some videos"):
        scotopic.evaluate(tmp_path / "run", tmp_path / "data", tmp_path / "scores")
