"""Frames serve as each other's targets only with `--repeats`."""

import numpy as np
import pytest
import tifffile
import torch

import scotopic
from scotopic.tasks.restore.noisy.repeats import REPEAT
from scotopic.tasks.restore.planning import plan

from helpers import cells

SCENES = 12 * cells(12, 80)


def photons(scenes):
    return np.random.default_rng(0).poisson(scenes).astype(np.uint8)


@pytest.mark.parametrize("axes", [{}, {"axes": "TYX"}])
def test_frames_of_a_still_scene_are_no_repeats_by_default(axes):
    assert REPEAT not in plan(photons([SCENES[0]] * 9), axes).train.columns


def test_the_files_of_a_folder_are_one_set_and_stay_in_one_split(tmp_path):
    for index, frame in enumerate(photons(5 * SCENES.repeat(3, 0))):
        (tmp_path / f"{index // 3}").mkdir(exist_ok=True)
        tifffile.imwrite(tmp_path / f"{index // 3}/{index}.tif", frame)
    found = plan(tmp_path, {"repeats": True})
    splits = found.train, found.val.split, found.test.split
    sets = [np.unique(split.columns[REPEAT], return_counts=True) for split in splits]
    assert [count for _, counts in sets for count in counts] == [3] * 12
    assert "erase" not in " ".join(found.notes)


def test_a_volume_repeats_along_time():
    train = plan(photons([SCENES[:2]] * 3), {"axes": "TZYX", "repeats": True}).train
    names = train.columns[REPEAT][train.rows.argsort()].reshape(3, 2)
    assert (names == names[0]).all()
    assert names[0, 0] != names[0, 1]


def test_the_target_is_the_mean_of_the_other_frames():
    options = {"repeats": True, "flip": False, "patch_size": 80}
    workload = plan(photons([SCENES[0]] * 9), options).workload()
    workload.new_model(resuming=False)
    targets = next(workload.batches(1)).targets[:, 0]
    unit = targets.mean((1, 2), keepdim=True) / SCENES[0].mean()
    errors = (targets / unit - torch.tensor(SCENES[0])).square().mean((1, 2)) / SCENES[0].mean()
    assert errors.min() == pytest.approx(1 / 8, rel=0.15)


def test_different_scenes_that_are_called_repeats_are_warned_of():
    assert "learns to erase" in " ".join(plan(photons(5 * SCENES), {"repeats": True}).notes)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (photons(SCENES[:1]), {}, "needs several frames"),
        (photons(SCENES), {"noisy": False}, "is for noisy images"),
        ((photons(SCENES), photons(SCENES[::-1])), {}, "is for noisy images"),
    ],
)
def test_data_without_repeats_is_refused(data, options, message):
    with pytest.raises(scotopic.InputError, match=message):
        plan(data, options | {"repeats": True})


def test_a_run_on_repeats_has_no_test_images_among_them(tmp_path):
    frames = photons([SCENES[0]] * 12)
    options = {"task": "restore", "epochs": 1, "epoch_patches": 8, "progress": False}
    run = scotopic.train(frames, tmp_path / "run", repeats=True, **options)
    assert run.results["data"]["tested_on"] == "training images"
    with pytest.raises(scotopic.InputError, match="has seen all"):
        scotopic.evaluate(run, frames, tmp_path / "scores")
