"""Pairs under their usual names, and classes under the same names."""

import imagecodecs
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import scotopic
from scotopic.tasks.registry import with_task
from scotopic.tasks.restore.data.sources import list_pairs

from helpers import load_context


def scenes(seed, count=8):
    smooth = gaussian_filter(np.random.default_rng(seed).normal(size=(count, 24, 32)), (0, 2, 2))
    return (128 + 40 * smooth / smooth.std()).clip(0, 255).astype(np.uint8)


CLEAN = scenes(0)
DARK = np.random.default_rng(1).poisson(CLEAN / 8).astype(np.uint8)


def write(root, pattern, images):
    for index, image in enumerate(images):
        (path := root / pattern.format(index)).parent.mkdir(parents=True, exist_ok=True)
        imagecodecs.imwrite(path, image)


def task_of(root):
    return with_task(root, {}).get("task", "classify")


def listed(root):
    (listing,) = list_pairs(root, load_context())[1].values()
    return [(a.path, b.path) for a, b in zip(listing.inputs, listing.targets, strict=True)]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("low/{}.png", "high/{}.png"),
        ("train/low/{}.png", "train/high/{}.png"),
        ("noisy/train/{}.png", "clean/train/{}.tif"),
        ("noisy/chair_{}_real.png", "clean/chair_{}_mean.png"),
        ("Low/low0069{}.png", "Normal/normal0069{}.png"),
        ("short/{}_00_0.1s.png", "long/{}_00_10s.png"),
        ("raw/{}_iso3200.png", "GT/{}_iso100.png"),
        ("low_light/{}_NOISY_SRGB_1.png", "ground truth/{}_GT_SRGB_1.png"),
        ("avg1/{}.png", "gt/{}.png"),
        ("scene{}/low/a.png", "scene{}/high/a.png"),
        ("chair_{}_real.png", "chair_{}_mean.png"),
    ],
)
def test_usual_names_are_pairs_with_or_without_the_task(tmp_path, first, second):
    write(tmp_path, first, DARK)
    write(tmp_path, second, CLEAN)
    assert task_of(tmp_path) == "restore"
    wanted = [
        tuple(str(tmp_path / pattern.format(n)) for pattern in (first, second)) for n in range(8)
    ]
    assert listed(tmp_path) == wanted


def test_a_restorer_is_trained_on_them(tmp_path):
    write(tmp_path, "data/low/{}.png", DARK)
    write(tmp_path, "data/high/{}.png", CLEAN)
    run = scotopic.train(tmp_path / "data", tmp_path / "run", epochs=1, progress=False)
    assert (run.results["options"]["task"], run.results["data"]["paired"]) == ("restore", True)


def test_several_exposures_share_their_target(tmp_path):
    write(tmp_path, "short/{}_0.1s.png", DARK)
    write(tmp_path, "short/{}_0.04s.png", DARK // 2)
    write(tmp_path, "long/{}_10s.png", CLEAN)
    assert [target for _, target in listed(tmp_path)] == [
        str(tmp_path / f"long/{n // 2}_10s.png") for n in range(16)
    ]


@pytest.mark.parametrize("second", ["high/{}.png", "high/other_{}.png", "high/1{}.png"])
def test_other_scenes_under_those_names_are_classes(tmp_path, second):
    write(tmp_path, "low/{}.png", DARK)
    write(tmp_path, second, scenes(2))
    assert task_of(tmp_path) == "classify"


def test_one_scene_with_and_without_a_defect_is_two_classes(tmp_path):
    write(tmp_path, "normal/{}.png", CLEAN)
    write(tmp_path, "defect/{}.png", CLEAN // 2)
    assert task_of(tmp_path) == "classify"


@pytest.mark.parametrize("doubt", ["one scene", "a third folder"])
def test_what_may_be_either_stops_until_the_task_is_named(tmp_path, doubt):
    rows = [0] * 8 if doubt == "one scene" else range(8)
    write(tmp_path, "low/{}.png", DARK[rows])
    write(tmp_path, "high/{}.png", CLEAN[rows])
    if doubt == "a third folder":
        write(tmp_path, "medium/{}.png", CLEAN // 2)
    with pytest.raises(scotopic.InputError, match="Give --task classify or --task restore"):
        task_of(tmp_path)
    assert with_task(tmp_path, {"task": "classify"}) == {"task": "classify"}
    assert scotopic.inspect(tmp_path)["task"] == "classify"
    assert len(listed(tmp_path)) == 8


def test_pairs_whose_names_give_no_direction_never_pass_for_clean_images(tmp_path):
    write(tmp_path, "high_iso/{}.png", DARK)
    write(tmp_path, "low_iso/{}.png", CLEAN)
    with pytest.raises(scotopic.InputError, match="seem to hold pairs"):
        listed(tmp_path)


def test_sibling_folders_name_both_the_split_and_the_side(tmp_path):
    for split, part in (("train", slice(5)), ("test", slice(5, None))):
        write(tmp_path, f"{split}_low/{{}}.png", DARK[part])
        write(tmp_path, f"{split}_high/{{}}.png", CLEAN[part])
    assert task_of(tmp_path) == "restore"
    found = list_pairs(tmp_path, load_context())[1]
    assert {name: len(listing.targets) for name, listing in found.items()} == {
        "train": 5,
        "test": 3,
    }
    assert found["test"].targets[0].path == str(tmp_path / "test_high/0.png")
