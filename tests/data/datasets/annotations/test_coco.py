import json

import numpy as np
import pytest

import scotopic
from scotopic import InputError
from scotopic.runs.legacy.reading import reading_as

from helpers import UNTRIED, labels_of, plan

CATEGORIES = [{"id": 0, "name": "pets"}, {"id": 1, "name": "cat"}, {"id": 7, "name": "dog"}]
CAT = {"id": 1, "image_id": 5, "category_id": 1, "bbox": [4, 2, 8, 8]}
DOG = {"id": 2, "image_id": 5.0, "category_id": "7", "bbox": [20.0, 10, 8, 8]}


def coco(*annotations, name="a.png", more=()):
    images = [{"id": 5, "file_name": name, "width": 40, "height": 20}, *more]
    return {"images": images, "annotations": annotations or [CAT, DOG], "categories": CATEGORIES}


def test_boxes_become_crops_and_an_unused_category_is_no_class(scene):
    scene.frames("images/a.png")
    scene.write("labels.json", coco())
    assert scene.crops() == scene.crops("labels.json") == {"train": [scene.CAT, scene.DOG]}
    assert scene.splits()["train"].classes == ("cat", "dog")


@pytest.mark.parametrize(
    ("file", "folder"),
    [
        ("{}/_annotations.coco.json", "{}"),
        ("annotations/instances_{}2017.json", "{}2017"),
        ("annotations/instances_{}.json", "images/{}"),
        ("{}.json", "{}"),
        ("{}/labels.json", "{}/data"),
    ],
)
def test_each_split_has_its_own_file_and_folder(scene, file, folder):
    scene.frames(folder.format("train") + "/a.png")
    scene.frames(folder.format("val") + "/a.png", pixels=scene.pixels // 2)
    scene.write(file.format("train"), coco())
    scene.write(file.format("val"), coco(DOG))
    assert scene.crops() == {"train": [scene.CAT, scene.DOG], "val": [("dog", (8, 8), {100})]}


def test_captions_and_keypoints_beside_the_instances_are_passed_over(scene):
    scene.frames("train2017/a.png")
    scene.write("annotations/instances_train2017.json", coco())
    scene.write("annotations/person_keypoints_train2017.json", coco(CAT))
    assert scene.crops() == {"train": [scene.CAT, scene.DOG]}
    scene.write("annotations/instances_train2014.json", coco())
    with pytest.raises(InputError, match="several annotation files.*train2014"):
        scene.crops()


def test_a_polygon_gives_its_box_and_what_shows_no_object_is_counted(scene):
    scene.frames("a.png")
    polygon = CAT | {"bbox": [], "segmentation": [[4, 2, 12, 5, 6, 10]]}
    others = (DOG | {"iscrowd": 1}, DOG | {"bbox": [3, 3, 5, 0]}, DOG | {"ignore": 1})
    scene.write("a.json", coco(polygon, *others))
    assert scene.crops() == {"train": [scene.CAT]}
    assert all(map(scene.noted, ["1 crowds", "1 boxes without area", "1 objects marked ignore"]))


DOG_MASK = {"size": [20, 40], "counts": [410, *[8, 12] * 7, 8, 242]}


@pytest.mark.parametrize(
    "fields",
    [
        {"bbox": [], "segmentation": DOG_MASK},
        {"bbox": [], "segmentation": DOG_MASK | {"counts": "j<8<0000000000000V7"}},
        {"bbox": [], "keypoints": [20, 18, 2, 0, 0, 0, 28, 10, 1]},
        {"iscrowd": 1, "segmentation": DOG_MASK, "attributes": {"occluded": False}},
        {"segmentation": [[24, 10, 28, 14, 24, 18, 20, 14]], "attributes": {"rotation": 45.0}},
        {"attributes": {"rotation": None, "track_id": [1]}},
        {"attributes": ["furry"]},
    ],
    ids=["mask", "compressed", "keypoints", "CVAT's mask", "rotated polygon", "odd", "list"],
)
def test_every_shape_gives_its_box(scene, fields):
    scene.frames("a.png")
    crowd = CAT | {"iscrowd": 1, "segmentation": DOG_MASK}
    outside = CAT | {"attributes": {"outside": True}}
    scene.write("a.json", coco(DOG | fields, crowd, outside))
    assert scene.crops() == {"train": [scene.DOG]}


@pytest.mark.parametrize(
    ("rotation", "box"),
    [(90.0, (19, 4, 21, 16)), ("270", (19, 4, 21, 16)), (30, (14.304, 6.134, 25.696, 13.866))],
)
def test_cvats_rotation_turns_a_box_about_its_centre(scene, rotation, box):
    scene.frames("images/default/a.png")
    turned = CAT | {"bbox": [14, 9, 12, 2], "attributes": {"rotation": rotation}}
    scene.write("annotations/instances_default.json", coco(turned))
    assert scene.boxes() == [pytest.approx(box, abs=1e-3)]
    with reading_as(2):
        assert scene.boxes() == [(14, 9, 26, 11)]


def test_label_studios_keypoints_are_no_object(scene):
    scene.frames("a.png")
    points = DOG | {"keypoints": [20, 10, 2, 28, 18, 2], "num_keypoints": 2}
    info = {"info": {"contributor": "Label Studio"}}
    scene.write("result.json", coco(CAT, points) | info)
    assert scene.crops() == {"train": [scene.CAT]}
    assert scene.noted("Left out 1 sets of keypoints")
    with reading_as(2):
        assert scene.crops() == {"train": [scene.CAT, scene.DOG]}
    scene.write("result.json", coco(points) | info)
    with pytest.raises(InputError, match="only Label Studio's keypoints"):
        scene.crops()


def camera_traps(scene, count, *boxes):
    images = [
        {
            "id": f"i{n}",
            "file_name": f"site{n % 2}/{n}.png",
            "location": n % 2,
            "seq_id": f"s{n // 3}",
        }
        | {"datetime": "2020-01-02 03:04:05"}
        for n in range(count)
    ]
    scene.frames(*(image["file_name"] for image in images))
    annotations = [
        {"image_id": f"i{n}", "category_id": n // 3 % 2} | box
        for n in range(count)
        for box in boxes or [{}]
    ]
    categories = [{"id": 0, "name": "empty"}, {"id": 1, "name": "deer"}]
    return {"images": images, "annotations": annotations, "categories": categories}


def test_camera_traps_label_whole_frames_and_their_sites_are_no_classes(scene):
    scene.write("labels.json", camera_traps(scene, 4))
    split = scene.splits()["train"]
    assert (labels_of(split), split.shape) == (["empty"] * 3 + ["deer"], (1, 20, 40))
    assert split.columns["seq_id"].tolist() == ["s0", "s0", "s0", "s1"]
    assert split.columns["location"].tolist() == ["0", "1", "0", "1"]
    assert split.columns["datetime"][0] == "2020-01-02 03:04:05"
    assert scotopic.inspect(scene.root)["classes"] == ["deer", "empty"]
    assert scene.splits(label_column="none")["train"].classes == ("site0", "site1")


@pytest.mark.parametrize("bursts", [True, False])
def test_crops_of_one_frame_or_one_burst_stay_in_one_split(scene, bursts):
    document = camera_traps(scene, 60, {"bbox": CAT["bbox"]}, {"bbox": DOG["bbox"]})
    for n, image in enumerate(document["images"]):
        noise = np.random.default_rng(n).integers(0, 255, (20, 40), np.uint8)
        scene.frames(image["file_name"], pixels=noise)
    scene.write("a.json", document)
    made = plan(scene.root, UNTRIED | {"keep_together": bursts})
    splits = (made.train, made.val.split, made.test.split)
    units = [set(split.columns["seq_id" if bursts else "path"]) for split in splits]
    assert sum(map(len, units)) == (20 if bursts else 60)


def test_splits_that_reuse_file_names_share_no_image(scene):
    for split in ("train", "val"):
        scene.frames(f"{split}/a.png")
        scene.write(f"{split}/_annotations.coco.json", coco())
    units = [split.columns["path"][0] for split in scene.splits().values()]
    assert units == ["a.png", "val/a.png"]


def test_a_frame_with_two_species_is_refused_or_skipped(scene):
    document = camera_traps(scene, 4)
    document["annotations"] += [{"id": "x", "image_id": "i0", "category_id": 1}]
    scene.write("labels.json", document)
    with pytest.raises(InputError, match="annotation x: .*0.png has the labels empty, deer"):
        scene.splits()
    assert labels_of(scene.splits(skip_unreadable=True)["train"]) == ["empty", "empty", "deer"]


def test_without_boxes_an_image_counts_once(scene):
    scene.frames("a.png")
    scene.write("a.json", coco(CAT, DOG | {"category_id": 1}))
    assert scene.crops(box_columns="none") == {"train": [("cat", (20, 40), {0, 100, 200})]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (json.dumps(coco(), indent=1)[:-99], r"a.json is cut short or damaged \(.*line \d+"),
        (coco(CAT | {"image_id": 9}), "a.json, annotation 1: no image has the id '9'"),
        (coco(CAT | {"category_id": 9}), "annotation 1: no category has the id '9'"),
        (coco(CAT, DOG | {"bbox": [1, 2]}), r"a.json, annotations\[1\].bbox.*not COCO"),
        (coco(name="no.png"), "None of the files.*annotation 1 names 'no.png'"),
        (
            coco(CAT, DOG | {"image_id": 6}, more=[{"id": 6, "file_name": "n" * 9999}]),
            "annotation 2.* is too long to be a path",
        ),
        (
            coco(CAT, DOG | {"image_id": 6}, more=[{"id": 6, "file_name": "no.png"}]),
            r"no.png \(a.json, annotation 2\)",
        ),
        (coco() | {"annotations": []}, "labels no image"),
        ({"images": [{"file": "a.png", "detections": []}] * 999}, "MegaDetector's output"),
        (coco(CAT | {"attributes": {"rotation": "n/a"}}), "annotation 1: its attribute rotation"),
    ],
    ids=range(10),
)
def test_a_fault_gets_a_short_message_with_its_place(scene, content, message):
    scene.frames("a.png")
    with pytest.raises(InputError, match=message) as caught:
        scene.crops(scene.write("a.json", content))
    assert len(str(caught.value)) < 600


def test_a_file_cut_short_does_not_leave_the_folders_as_classes(scene):
    scene.write("labels.json", json.dumps(camera_traps(scene, 4))[:150])
    with pytest.raises(InputError, match="labels.json is cut short"):
        scene.splits()


def test_the_size_limit_holds(scene, monkeypatch):
    scene.write("labels.json", coco())
    monkeypatch.setenv("SCOTOPIC_MAX_MANIFEST_BYTES", "100")
    with pytest.raises(InputError, match="SCOTOPIC_MAX_MANIFEST_BYTES"):
        scene.splits()
