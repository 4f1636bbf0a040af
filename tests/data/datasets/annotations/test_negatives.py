"""Images in which an export marks no object form a class of their own."""

from pathlib import Path

import numpy as np
import pytest

import scotopic
from scotopic.data.datasets.annotations.cropping import Cropping
from scotopic.data.inputs.files import Failures, files_to_label
from scotopic.data.inputs.unlabelled import unlabelled_rows
from scotopic.runs.legacy.reading import reading_as

from helpers import QUICK, UNTRIED, labels_of, load_context

CAT_LINE = "0 0.2 0.3 0.2 0.4"
CAT = {"image_id": "a", "category_id": "cat", "bbox": [4, 2, 8, 8]}
EMPTY = ("empty", (8, 8), {0})
COPY = f"b_png.rf.{0:032x}.png"


def coco(*annotations, **size):
    images = [{"id": name, "file_name": f"{name}.png", **size} for name in "ab"]
    return {"images": images, "annotations": annotations}


def labelme(name, *shapes):
    return {"shapes": shapes, "imagePath": name}


VOC_CAT = "<name>cat</name><bndbox><xmin>5</xmin><ymin>3</ymin><xmax>12</xmax><ymax>10</ymax>"
EXPORTS = {
    "YOLO, empty file": {"a.txt": CAT_LINE, "b.txt": "", "classes.txt": "cat"},
    "YOLO, no file": {"a.txt": CAT_LINE, "classes.txt": "cat"},
    "COCO": {"labels.json": coco(CAT)},
    "COCO, resized": {"labels.json": coco(CAT | {"bbox": [8, 4, 16, 16]}, width=80, height=40)},
    "VOC": {
        "a.xml": f"<annotation><object>{VOC_CAT}</bndbox></object></annotation>",
        "b.xml": "<annotation></annotation>",
    },
    "LabelMe": {
        "a.json": labelme("a.png", {"label": "cat", "points": [[4, 2], [12, 10]]}),
        "b.json": labelme("b.png"),
    },
    "Roboflow": {"_annotations.csv": "a.png,4,2,12,10,cat"},
}


def write(scene, files, background="b.png"):
    scene.frames("a.png")
    scene.frames(background, pixels=scene.pixels * 0)
    for name, content in files.items():
        scene.write(name, content)


@pytest.mark.parametrize("form", EXPORTS)
def test_an_image_without_boxes_is_cropped_like_the_objects(scene, form):
    write(scene, EXPORTS[form], COPY if form == "Roboflow" else "b.png")
    assert scene.crops() == {"train": [scene.CAT, EMPTY]}
    assert scene.crops(empty_class="none") == {"train": [scene.CAT]}
    with reading_as(2):
        assert scene.crops() == {"train": [scene.CAT]}
    whole = scene.crops(empty_class="blank", box_columns="none")
    assert whole["train"][1] == ("blank", (20, 40), {0})


@pytest.mark.parametrize("form", [*EXPORTS, "a detector's table"])
def test_images_to_label_gain_no_box(scene, form):
    table = {"found.csv": "path,xmin,ymin,xmax,ymax\na.png,4,2,12,10\nb.png,,,,"}
    write(scene, EXPORTS.get(form, table), COPY if form == "Roboflow" else "b.png")
    cropping = Cropping([(40, 20)], 200, 64, mixed=False)
    files, _ = files_to_label([scene.root], {}, cropping, load_context(), Failures())
    assert [Path(file.path).name for file in files] == ["a.png"]
    if form in EXPORTS:
        rows = unlabelled_rows([str(scene.root)], {}, cropping, load_context())
        assert [Path(row.file.path).name for row in rows] == ["a.png"]


@pytest.mark.parametrize("form", ["YOLO, no file", "COCO"])
def test_the_crop_is_scaled_to_an_image_of_another_size(scene, form):
    write(scene, EXPORTS[form])
    scene.frames("b.png", pixels=np.zeros((60, 80), np.uint8))
    assert scene.crops()["train"][1] == ("empty", (24, 16), {0})


@pytest.mark.parametrize(
    "fields", [{"iscrowd": 1}, {"ignore": 1}, {"bbox": [3, 3, 0, 0]}, {"category_id": None}]
)
def test_an_image_whose_objects_are_left_out_is_not_empty(scene, fields):
    write(scene, {"labels.json": coco(CAT, CAT | {"image_id": "b"} | fields)})
    assert scene.crops() == {"train": [scene.CAT]}


def test_where_whole_images_are_labelled_one_without_a_label_is_not_empty(scene):
    write(scene, {"labels.json": coco({"image_id": "a", "category_id": "cat"})})
    assert labels_of(scene.splits()["train"]) == ["cat"]


def test_boxes_of_a_class_named_empty_stay_apart(scene):
    write(scene, {"labels.json": coco(CAT | {"category_id": "Empty"})})
    assert labels_of(scene.splits()["train"]) == ["Empty", "background"]


@pytest.mark.parametrize("config", ["", "train: images/train\ntest: images/test\n"])
def test_a_split_without_any_box_has_not_been_annotated(scene, config):
    scene.frames("images/train/a.png", "images/train/b.png", "images/test/c.png")
    scene.write("labels/train/a.txt", CAT_LINE)
    scene.write("labels/test/c.txt", "")
    scene.write("data.yaml", f"{config}names: [cat]")
    found = {name: labels_of(split) for name, split in scene.splits().items()}
    assert found == {"train": ["cat", "empty"]}


@pytest.mark.parametrize("backgrounds", [1, 12])
def test_a_run_learns_the_empty_class(scene, backgrounds):
    generator = np.random.default_rng(0)
    for number in range(12 + backgrounds):
        noise = generator.integers(0, 50, scene.pixels.shape, np.uint8)
        scene.frames(f"data/images/{number}.png", pixels=noise + scene.pixels * (number < 12))
        scene.write(f"data/labels/{number}.txt", CAT_LINE if number < 12 else "")
    data = scene.write("data/classes.txt", "cat").parent
    run = scotopic.train(data, scene.root / "run", **QUICK | UNTRIED | {"epochs": 1})
    assert list(run.results["data"]["classes"]) == ["cat", "empty"]
    assert sum(run.results["data"]["splits"].values()) == 12 + backgrounds
