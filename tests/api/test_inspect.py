import json
import shutil
from pathlib import Path

import imagecodecs
import numpy as np
import pytest

import scotopic
from scotopic.cli import main

from helpers import CLASSES, pairs, pictures, write_folders, write_manifest, write_pairs

IMAGES, LABELS = pictures(10)


def test_sound_data_is_described_and_has_no_problems(tmp_path):
    images = IMAGES.astype(np.uint16) * 16
    inspection = scotopic.inspect(write_manifest(tmp_path, images, LABELS, group=list("xxy") * 10))
    assert (inspection["classes"], inspection["splits"], inspection["problems"]) == (
        list(CLASSES),
        {"train": 30},
        [],
    )
    assert inspection["groups"] == {"train": {"x": 20, "y": 10}}
    assert (inspection["sizes"], inspection["depths"]) == ({"12x9": 30}, {"16-bit": 30})
    assert inspection["brightness"]["median"] == pytest.approx(
        np.median(images.mean((1, 2, 3))) / 4095
    )


@pytest.fixture
def faulty(tmp_path):
    write_folders(tmp_path / "train", IMAGES[:22], LABELS[:22])
    write_folders(tmp_path / "test", *pictures(1, seed=5), ("bottom", "middle", "stranger"))
    (tmp_path / "train/empty").mkdir()
    (tmp_path / "train/top/notes.txt").touch()
    (tmp_path / "train/top/cut.png").write_bytes(imagecodecs.png_encode(IMAGES[0])[:99])
    shutil.copy(tmp_path / "train/bottom/000.png", tmp_path / "test/bottom/copy.png")
    shutil.copy(tmp_path / "train/bottom/001.png", tmp_path / "train/middle/copy.png")
    return tmp_path


def test_every_problem_is_listed_with_its_remedy_and_the_status_is_zero(faulty, capsys):
    assert main(["inspect", str(faulty), "--json"]) == 0
    inspection = json.loads(capsys.readouterr().out)
    assert inspection["splits"] == {"train": 24, "test": 4}
    problems = {problem["kind"]: problem for problem in inspection["problems"]}
    mentions = {"unreadable": "cut.png", "duplicates": "copy.png", "rare class": "top (3)"}
    mentions |= {"empty class": "empty", "unknown class": "stranger", "absent class": "top"}
    mentions |= {"ignored": "1 .txt", "conflict": "001.png"}
    assert problems.keys() == mentions.keys()
    assert all(
        word in problems[kind]["message"] and problems[kind]["remedy"]
        for kind, word in mentions.items()
    )


def test_people_get_a_table_and_the_problems(faulty, capsys):
    assert main(["inspect", str(faulty)]) == 0
    out = capsys.readouterr().out
    assert out.startswith("28 images in 5 classes, read as class folders.")
    assert ["middle", "11", "1"] in [line.split() for line in out.splitlines()]
    assert "8 problems:" in out


def test_data_with_no_readable_image_is_still_listed(tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "a/1.png").touch()
    kinds = [problem["kind"] for problem in scotopic.inspect(tmp_path)["problems"]]
    assert kinds == ["one class", "rare class", "unreadable"]


def test_pairs_are_not_taken_for_two_classes(tmp_path, capsys):
    write_pairs(tmp_path, *pairs(6))
    (tmp_path / "target/0.png").unlink()
    (tmp_path / "target/1.png").write_bytes(b"cut")
    inspection = scotopic.inspect(tmp_path)
    assert (inspection["task"], inspection["classes"], inspection["splits"]) == (
        "restore",
        [],
        {"train": 4},
    )
    assert inspection["depths"] == {"8-bit inputs": 4, "8-bit targets": 4}
    faults = {problem["kind"]: Path(*problem["files"]).name for problem in inspection["problems"]}
    assert faults == {"unpaired": "0.png", "unreadable": "1.png"}
    assert main(["inspect", str(tmp_path)]) == 0
    printed = capsys.readouterr().out
    assert "4 pairs to restore" in printed
    assert f"Cannot read {tmp_path / 'target/1.png'}" in printed


def test_pairs_of_which_none_can_be_used_are_still_listed(tmp_path):
    write_pairs(tmp_path, pairs(2)[0], pairs(2, size=(8, 8))[1])
    inspection = scotopic.inspect(tmp_path)
    assert inspection["splits"] == {"train": 0}
    assert ["pixel for pixel" in problem["message"] for problem in inspection["problems"]] == [
        True,
        True,
    ]
