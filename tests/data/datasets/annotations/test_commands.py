import pytest
from PIL import Image

import scotopic
from scotopic import InputError
from scotopic.cli import main

from helpers import QUICK, UNTRIED

LINES = "0 0.2 0.3 0.2 0.4\n1 0.6 0.7 0.2 0.4\n"


def yolo(scene, count):
    for n in range(count):
        scene.frames(f"data/images/{n}.png", pixels=scene.pixels + n)
        scene.write(f"data/labels/{n}.txt", LINES)
    scene.write("data/classes.txt", "cat\ndog")
    return scene.root / "data"


def test_a_run_on_boxes_takes_boxes_and_crops_but_no_frames(scene):
    data = yolo(scene, 12)
    run = scotopic.train(data, scene.root / "run", **QUICK | UNTRIED | {"epochs": 1})
    assert [row.box for row in scotopic.predict(run, data)] == [
        (4, 2, 12, 10),
        (20, 10, 28, 18),
    ] * 12
    Image.new("L", (8, 8)).save(scene.root / "crop.png")
    assert len(scotopic.predict(run, scene.root / "crop.png")) == 1
    with pytest.raises(InputError, match="trained on crops"):
        scotopic.predict(run, data / "images")


def test_corrupted_copies_keep_their_boxes_and_labels(scene):
    assert main(["corrupt", str(yolo(scene, 1)), str(scene.root / "dark"), "--severity", "0"]) == 0
    assert scene.crops("dark") == {"train": [scene.CAT, scene.DOG]}


def test_inspect_names_a_damaged_export_beside_its_images(scene):
    scene.frames("a.png")
    scene.write("a.xml", "<annotation><obj")
    with pytest.raises(InputError, match="a.xml is cut short"):
        scotopic.inspect(scene.root)
