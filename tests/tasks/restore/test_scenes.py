import numpy as np
import pytest
import tifffile

import scotopic
from scotopic.tasks.restore.planning import plan as plan_pairs

from helpers import cells, pairs, write_pairs

FRAMES = pairs(40, (8, 8))[0]
STARTS = np.arange(40).reshape(10, 4)[:, :3].ravel()


def prepared(data, **options):
    return plan_pairs(data, options, progress=False)


def write_stacks(root, stacks):
    for side in ("input", "target"):
        (root / side).mkdir(parents=True)
        for number, stack in enumerate(stacks):
            file = root / side / f"{number}.tif"
            tifffile.imwrite(file, stack, imagej=True, metadata={"axes": "ZYX"})
    return root


@pytest.mark.parametrize(
    "data",
    [(FRAMES[STARTS], FRAMES[STARTS + 1]), (FRAMES[STARTS], FRAMES[STARTS // 4 * 4 + 3])],
    ids=["frames in a row", "exposures of one target"],
)
@pytest.mark.parametrize("seed", range(3))
def test_pairs_that_share_a_frame_stay_in_one_split(data, seed):
    found = prepared(data, seed=seed)
    splits = found.train, found.val.split, found.test.split
    assert list(map(len, splits)) == [24, 3, 3]
    assert sum(len(np.unique(split.both_facts()["digest"])) for split in splits) == 40


def test_one_chain_of_frames_is_cut_with_a_note():
    notes = prepared((FRAMES[:-1], FRAMES[1:])).notes
    assert any("duplicates" in note and "test scores too high" in note for note in notes)


def test_a_long_chain_beside_two_strays_says_how_little_is_held_out():
    starts = np.array([*range(35), 36, 38])
    assert any(
        "has only 1" in note for note in prepared((FRAMES[starts], FRAMES[starts + 1])).notes
    )


def test_stacks_that_begin_with_a_blank_plane_are_told_apart(tmp_path):
    stacks = FRAMES.reshape(8, 5, 8, 8).copy()
    stacks[:, 0] = 0
    found = prepared(write_stacks(tmp_path, stacks))
    assert (len(found.val.split), len(found.test.split)) == (5, 5)
    assert not any("duplicates" in note for note in found.notes)


def test_a_split_may_hold_one_of_the_folders(tmp_path):
    for split, folder, start in (("train", "a", 0), ("train", "b", 4), ("test", "a", 8)):
        root = write_pairs(tmp_path / "new", FRAMES[start : start + 4], FRAMES[start + 20 :][:4])
        for side in ("input", "target"):
            (tmp_path / "data" / split / side).mkdir(parents=True, exist_ok=True)
            (root / side).rename(tmp_path / "data" / split / side / folder)
    assert prepared(tmp_path / "data", group=("folder",)).test.groups.names == ("a",)


def test_planes_share_an_interval_where_the_column_to_split_by_is_absent(tmp_path):
    data = {"train": (FRAMES[:9], FRAMES[9:18], np.arange(9) // 3)}
    options = {"task": "restore", "epochs": 1, "progress": False}
    run = scotopic.train(data, tmp_path / "run", split_by="group", group="none", **options)
    stacks = write_stacks(tmp_path / "stacks", [FRAMES[20:30] // 2])
    scores = scotopic.evaluate(run, stacks, tmp_path / "out")["test"]["groups"]["all"]
    assert (scores["low"], scores["high"]) == (0, 100)  # One stack says nothing of the spread.


@pytest.mark.parametrize(("scenes", "shared"), [(2, "training scenes"), (12, None)])
def test_a_score_on_scenes_that_trained_says_so(scenes, shared):
    targets = np.tile(cells(scenes, 32), (24 // scenes, 1, 1)).astype(np.float32)
    inputs = np.random.default_rng(0).normal(targets, 0.1).astype(np.float32)
    assert prepared((inputs, targets)).description.get("tested_on") == shared


def test_validation_does_not_take_a_whole_kind_of_picture_from_training():
    rng = np.random.default_rng(0)
    kinds = rng.uniform(40, 200, (4, 8, 8)).repeat(4, 1).repeat(4, 2)
    targets = (kinds.repeat(20, 0) + rng.normal(0, 2, (80, 32, 32))).astype(np.uint8)
    inputs = (targets + rng.normal(0, 2, targets.shape)).astype(np.uint8)
    found = prepared({"train": (inputs[:60], targets[:60]), "test": (inputs[60:], targets[60:])})
    assert len(found.train) > 45
    assert any("no set is lost to training" in str(note) for note in found.notes)
