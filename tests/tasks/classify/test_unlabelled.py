import re

import numpy as np
import pytest
import torch
from PIL import Image

import scotopic
from scotopic.corruptions.base import Corrupter
from scotopic.corruptions.night import less_light
from scotopic.corruptions.streams import Streams
from scotopic.errors import InputError
from scotopic.pipeline.night_camera import fitted_camera
from scotopic.planning.user_options import overridden
from scotopic.tasks.classify.self_training import surest_of_each_class

from helpers import (
    CLASSES,
    QUICK,
    UNTRIED,
    assert_identical,
    cells,
    pictures,
    plan,
    split_of,
    weights_of,
    write_folders,
    write_manifest,
)

OPTIONS = QUICK | UNTRIED | {"epochs": 5}


@pytest.mark.parametrize("camera", [(0.1, 0.002, 0.0), (0.3, 0.016, 1.0)])
def test_the_fit_finds_the_camera_that_made_the_frames(camera):
    scenes = torch.from_numpy(cells(3 * 200, 32)).float().view(200, 3, 32, 32)
    ids = torch.arange(100)
    dark = Corrupter(less_light(camera), "cifar")(scenes[100:], ids * 0 + 3, Streams.of(ids, 5))
    day, night = (
        split_of(images.numpy(), np.arange(len(images)) % 2, ["a", "b"])
        for images in (scenes[:100], torch.cat([dark, 0 * dark, scenes[100:]]))
    )
    (light, noise, grey), count = fitted_camera(day, night)
    assert (light, grey, count) == pytest.approx((camera[0], camera[2], 100), rel=0.15, abs=0.02)
    assert noise == pytest.approx(camera[1], rel=0.45)
    assert fitted_camera(day, day) is None


def test_each_class_gives_its_surest_frames_unless_all_are_doubtful():
    confidences = torch.tensor([0.99, 0.98, 0.97, 0.96, 0.7, 0.6, 0.4, 0.3, 0.0, 0.9])
    guesses = torch.tensor([0, 0, 0, 0, 1, 1, 2, 2, 3, 3])
    chosen = surest_of_each_class(confidences, guesses, 0.5)
    assert chosen.nonzero()[:, 0].tolist() == [0, 1, 4, 9]


def test_a_probe_learns_from_the_frames_and_keeps_its_backbone(tiny_dinov2, tmp_path):
    night, truth = pictures(12, seed=2)
    frames = write_folders(tmp_path / "frames", night // 4, truth)
    options = {"model": "dinov2", "night_camera": (0.25, 0.002, 0), "progress": False}
    plain = weights_of(scotopic.train(pictures(), tmp_path / "plain", **options))
    run = scotopic.train(pictures(), tmp_path / "run", unlabelled=frames, **options)
    changed = {name for name, value in weights_of(run).items() if not value.equal(plain[name])}
    assert {name for name in changed if name.startswith("network.")} == {
        "network.head.weight",
        "network.head.bias",
    }
    assert (
        np.mean([row.label for row in scotopic.predict(run, night // 4)] == truth.astype(str)) > 0.9
    )


def test_a_run_fits_its_night_leaves_out_test_images_and_resumes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    test, labels = pictures(8, (16, 16), seed=1)
    write_folders(tmp_path / "data/train", *pictures(50, (16, 16)))
    write_folders(tmp_path / "data/test", test, labels)
    night, truth = pictures(12, (16, 16), seed=2)
    write_folders(tmp_path / "frames", night // 8, truth)
    write_folders(tmp_path / "frames", [test[0], test[9] // 2], [0, 0], ["copies"])
    run = scotopic.train("data", "run", unlabelled="frames", **OPTIONS)
    notes = " ".join(run.results["notes"])
    assert "Left out 2 unlabelled frames that are copies of test images" in notes
    assert re.search(r"learnt from the surest \d+ of 36 unlabelled frames", notes)
    assert run.results["options"]["night_camera"][0] == pytest.approx(1 / 8, abs=0.01)
    scores = scotopic.evaluate(run, "data", "scores")["test"]
    assert scores["groups"] == run.results["test"]["groups"]
    with pytest.raises(InputError, match="seen"):
        scotopic.evaluate(run, write_folders(tmp_path / "again", night // 8, truth), "seen")
    weights = weights_of(run)
    (run.folder / "results.json").unlink()
    assert_identical(
        weights_of(scotopic.train("data", "run", resume=True, unlabelled="frames")), weights
    )
    Image.fromarray(night[0]).save("frames/new.png")
    with pytest.raises(InputError, match="other data.*unlabelled"):
        scotopic.train("data", "run", resume=True)


def test_frames_of_nothing_or_of_other_things_leave_the_model_as_it_was(calibrated, tmp_path):
    noise = np.random.default_rng(0).integers(0, 255, (20, 16, 16, 3), np.uint8)
    flat = [np.full((16, 16, 3), value, np.uint8) for value in range(0, 256, 15)]
    frames = [*noise, *noise // 12, *flat, *pictures(8, (16, 16))[0].swapaxes(1, 2)]
    write_folders(tmp_path / "frames", frames, [0] * len(frames))
    photos = calibrated.folder.with_name("photos")
    run = scotopic.train(photos, tmp_path / "run", unlabelled=tmp_path / "frames", **OPTIONS)
    assert_identical(weights_of(run), weights_of(calibrated))


def test_rows_without_a_label_are_unlabelled_frames_unless_they_are_held_out(tmp_path):
    images, labels = pictures(30, (16, 16))
    table = write_manifest(tmp_path, images, labels, split=["train", "train", "test"] * 30)
    lines = table.read_text().splitlines()
    lines[1:7] = (line.replace(CLASSES[0], "") for line in lines[1:7])
    table.write_text("\n".join(lines))
    results = scotopic.train(table, tmp_path / "run", **QUICK | UNTRIED).results
    notes = " ".join(results["notes"])
    assert "4 rows have no label, so they count as unlabelled frames: row 2 of labels.csv" in notes
    assert "2 rows have no label, and are not scored" in notes
    assert sum(results["data"]["splits"].values()) == 84


@pytest.mark.parametrize(
    ("name", "message"), [("absent", "does not exist"), ("broken.png", "--skip-unreadable")]
)
def test_unlabelled_files_that_cannot_be_used_stop_the_run(name, message, calibrated, tmp_path):
    (tmp_path / "broken.png").write_bytes(b"\x89PNG")
    photos = calibrated.folder.with_name("photos")
    with pytest.raises(InputError, match=message):
        scotopic.train(photos, tmp_path / "run", unlabelled=tmp_path / name, **OPTIONS)
    assert not (tmp_path / "run").exists()


def test_unlabelled_frames_of_held_out_patients_are_left_out(tmp_path):
    images, labels = pictures(40, (16, 16))
    table = write_manifest(tmp_path, images, labels, patient=np.arange(120) // 4)
    lines = table.read_text().splitlines()
    lines[1::4] = (re.sub(",[a-z]+,", ",,", line) for line in lines[1::4])
    table.write_text("\n".join(lines))
    planned = plan(table, UNTRIED)
    patients = [set(dataset.columns["patient"]) for dataset in (planned.unlabelled, planned.train)]
    assert patients[0] == patients[1]
    assert len(patients[0]) < 30


def test_whole_frames_are_no_unlabelled_crops(tmp_path):
    images, labels = pictures(12, (64, 64))
    box = {"xmin": [0] * 36, "ymin": [0] * 36, "xmax": [16] * 36, "ymax": [16] * 36}
    table = write_manifest(tmp_path, images, labels, **box)
    with pytest.raises(InputError, match="looks like a whole frame.*give --unlabelled a table"):
        scotopic.train(table, tmp_path / "run", unlabelled=tmp_path / "files", **OPTIONS)


def test_other_frames_replace_the_camera_of_a_config():
    stored = {"night_camera": (0.3, 0.01, 0), "unlabelled": ("old",)}
    assert overridden(stored, {"unlabelled": ("new",)}) == {"unlabelled": ("new",)}
