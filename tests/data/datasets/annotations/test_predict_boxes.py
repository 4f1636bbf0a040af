import csv
import json
import shutil
from dataclasses import asdict

import numpy as np
import pytest
from PIL import Image
from safetensors.torch import save_file

import scotopic
from scotopic.cli import main
from scotopic.data.datasets.annotations.cropping import cropping_of
from scotopic.runs.tensors import read_tensors, write_tensors

from helpers import CLASSES, pictures, read_splits

BOXES = [(16 * n + 2, 8 * n, 16 * n + 14, 8 * n + 9) for n in range(3)]


@pytest.fixture
def root(tmp_path):
    """Write a 64×32 frame with one object of each class, its boxes, and the objects as crops."""
    frame = np.zeros((32, 64, 3), np.uint8)
    for folder in ("data/images", "data/labels", "crops"):
        (tmp_path / folder).mkdir(parents=True)
    for n, (crop, box) in enumerate(zip(pictures(1, seed=5)[0], BOXES, strict=True)):
        frame[box[1] : box[3], box[0] : box[2]] = crop
        Image.fromarray(crop).save(tmp_path / f"crops/{n}.png")
    Image.fromarray(frame).save(tmp_path / "data/images/a.png")
    lines = (f"0 {(x + 6) / 64} {(y + 4.5) / 32} {12 / 64} {9 / 32}\n" for x, y, *_ in BOXES)
    (tmp_path / "data/labels/a.txt").write_text("".join(lines))
    rows = (f"data/images/a.png,{','.join(map(str, box))}\n" for box in BOXES)
    (tmp_path / "boxes.csv").write_text("".join(["file,x1,y1,x2,y2\n", *rows]))
    image = {"id": 1, "file_name": "data/images/a.png"}
    marks = [{"image_id": 1, "bbox": [x, y, 12, 9]} for x, y, *_ in BOXES]
    (tmp_path / "coco.json").write_text(json.dumps({"images": [image], "annotations": marks}))
    return tmp_path


@pytest.fixture
def crop_model(trained, root):
    """Return a copy of the trained model that claims to have been trained on these boxes."""
    path = shutil.copy(trained.folder / "model.safetensors", root / "crops.safetensors")
    weights, document = read_tensors(path, "")
    cropping = cropping_of(read_splits(root / "data")["train"])
    write_tensors(path, weights, {**document, "cropping": asdict(cropping)})
    return path


@pytest.mark.parametrize("name", ["boxes.csv", "coco.json", "data"])
def test_each_box_gets_the_answer_of_its_crop(crop_model, root, name):
    rows = scotopic.predict(crop_model, root / name, root / "out/p.csv")
    wanted = scotopic.predict(crop_model, root / "crops")
    assert [row.label for row in rows] == [label for _, label, _ in wanted] == list(CLASSES)
    assert [row.confidence for row in rows] == pytest.approx([row.confidence for row in wanted])
    assert [row.box for row in rows] == BOXES
    with (root / "out/p.csv").open(newline="") as file:
        header, *written = csv.reader(file)
    assert header == ["path", "label", "confidence", "xmin", "ymin", "xmax", "ymax"]
    assert [tuple(map(int, row[3:])) for row in written] == BOXES


def test_a_model_of_crops_refuses_whole_frames_unless_told(crop_model, root, capsys):
    words = ["predict", str(crop_model), str(root / "data/images"), "--out", str(root / "p.csv")]
    assert main(words) == 2
    assert "a.png looks like a whole frame" in " ".join(capsys.readouterr().err.split())
    assert not (root / "p.csv").exists()
    assert main([*words, "--box-columns", "none"]) == 0


def test_a_smaller_copy_of_a_frame_is_a_frame_too(crop_model, root):
    Image.new("RGB", (32, 16)).save(root / "crops/small.png")
    with pytest.raises(scotopic.InputError, match="(?s)small.png looks like.*other 3 rows"):
        scotopic.predict(crop_model, root / "crops", root / "p.csv")


def test_another_model_takes_a_folders_images_whole_and_a_files_boxes(trained, root):
    assert [len(row) for row in scotopic.predict(trained, root / "data")] == [3]
    assert [row.box for row in scotopic.predict(trained, root / "boxes.csv")] == BOXES


def test_a_table_without_boxes_lists_files_and_a_missing_one_is_named(trained, root):
    (root / "list.csv").write_text("shot\n0.png\ngone.png\n")
    options = {"path_column": "shot", "image_root": root / "crops"}
    with pytest.raises(scotopic.InputError, match=r"(?s)gone.png \(row 3 of list.csv.*other 1"):
        scotopic.predict(trained, root / "list.csv", root / "p.csv", **options)


def test_a_model_of_format_1_learns_of_its_boxes_from_its_table(trained, root):
    rows = (f"data/images/a.png,{n},{','.join(map(str, box))}\n" for n, box in enumerate(BOXES))
    (root / "old.csv").write_text("".join(["file,label,x1,y1,x2,y2\n", *rows]))
    run = shutil.copytree(trained.folder, root / "run")
    config = (run / "config.toml").read_text("utf-8")
    source = f'data = "{(root / "old.csv").as_posix()}"'
    (run / "config.toml").write_text(config.replace('data = ""', source), "utf-8")
    weights, document = read_tensors(trained.folder / "model.safetensors", "")
    save_file(
        weights, run / "model.safetensors", {"scotopic": json.dumps(document | {"format": 1})}
    )
    assert [row.label for row in scotopic.predict(run, root / "crops")] == list(CLASSES)
    with pytest.raises(scotopic.InputError, match="a.png looks like a whole frame"):
        scotopic.predict(run, root / "data/images/a.png")
