"""Tests of data that could be read in a plausible but wrong way."""

import numpy as np
import pytest

import scotopic
from scotopic import InputError

from helpers import QUICK, pictures, read_splits, write_folders, write_manifest


def listed(root, folders):
    """Write a manifest without a split column, with three images in each of `folders`."""
    for seed, folder in enumerate(folders):
        write_folders(root / folder, *pictures(1, seed=seed))
    rows = [f"{path},{path.parent.name}" for path in sorted(root.rglob("*.png"))]
    (root / "list.csv").write_text("\n".join(["path,label", *rows]))
    return root / "list.csv"


@pytest.mark.parametrize(
    ("folders", "options"),
    [
        (["dev/d/train", "dev/d/test"], {}),
        (["seg_train", "seg_test"], {}),
        (["tr", "te"], {"split_names": ["tr", "none", "te"]}),
    ],
)
def test_paths_give_the_splits(tmp_path, folders, options):
    splits = read_splits(listed(tmp_path, folders), **options)
    assert {name: len(split) for name, split in splits.items()} == {"train": 3, "test": 3}


def test_a_path_outside_the_splits_folders_is_named(tmp_path):
    with pytest.raises(InputError, match="rows 2, 3, 4: the path lies in no split"):
        read_splits(listed(tmp_path, ["train", "test", "extra"]))


def test_a_table_named_train_may_hold_all_splits_and_hides_no_folder(tmp_path):
    write_manifest(tmp_path, *pictures(2), name="train.csv", split=["train", "val"] * 3)
    write_folders(tmp_path / "test", *pictures(1))
    inspection = scotopic.inspect(tmp_path)
    assert inspection["splits"] == {"train": 3, "val": 3}
    assert any("no table lists: test" in problem["message"] for problem in inspection["problems"])


def test_evaluate_keeps_the_runs_columns_unless_they_are_absent(tmp_path):
    images, labels = pictures(10)
    fixed = [f"class {label}" for label in labels]
    data = write_manifest(tmp_path / "a", images, labels, fixed=fixed)
    run = scotopic.train(data, tmp_path / "run", label_column="fixed", **QUICK)
    gap = write_manifest(tmp_path / "b", images, labels, fixed=[""] * len(fixed))
    with pytest.raises(InputError, match="fixed is empty"):
        scotopic.evaluate(run, gap, tmp_path / "gap")
    folders = write_folders(tmp_path / "c", images, labels, sorted(set(fixed)))
    notes = scotopic.evaluate(run, folders, tmp_path / "folders")["notes"]
    assert any("--label-column does not fit" in note for note in notes)


@pytest.mark.parametrize(
    ("names", "given"),
    [("xmin ymin width height", None), ("x y width_px height_px", ""), ("a b c d", "xywh")],
)
def test_a_boxs_size_is_not_taken_for_a_corner(tmp_path, names, given):
    cells = dict(zip(names.split(), ([2] * 3, [1] * 3, [8] * 3, [7] * 3), strict=True))
    table = write_manifest(tmp_path, *pictures(1), **cells)
    option = None if given is None else f"{names} {given}".split()
    assert read_splits(table, box_columns=option)["train"].shape == (3, 7, 8)
    if given:
        with pytest.raises(InputError, match="right edge or its width"):
            read_splits(table, box_columns=names.split())


def test_inspect_notices_slips_in_names():
    images, labels = pictures(2)
    groups = ["Night", "night"] * 3
    data = {
        "train": (images, labels, groups),
        "test": (images.astype(np.uint16) * 16, labels, groups),
    }
    assert "spelling" in {problem["kind"] for problem in scotopic.inspect(data)["problems"]}
    with pytest.raises(InputError, match="no column 'nope'"):
        scotopic.inspect(data, split_by="nope")
