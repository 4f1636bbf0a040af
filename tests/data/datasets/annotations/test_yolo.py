import numpy as np
import pytest

from scotopic import InputError
from scotopic.data.datasets.annotations.yolo_lines import LineFormat

from helpers import labels_of

CAT, DOG = "0 0.2 0.3 0.2 0.4\n", "1 0.6 0.7 0.2 0.4\n"
NAMES = "names: [cat, dog]\n"


def write(scene, folder, lines, name="a"):
    scene.frames(f"{folder}/{name}.png".replace("{}", "images"))
    scene.write(f"{folder}/{name}.txt".replace("{}", "labels"), lines)


@pytest.mark.parametrize(
    ("folders", "name", "config"),
    [
        (("train/{}", "valid/{}"), "data.yaml", NAMES),
        (("{}/train", "{}/val"), "classes.txt", "cat\r\ndog\r\n"),
        (("train", "val"), "obj.names", "cat\ndog"),
        (
            ("train/{}", "valid/{}"),
            "data.yaml",
            f"train: ../train/images\nval: ../valid/images\ntest: ../test/images\n{NAMES}",
        ),
        (
            ("{}/one", "{}/two"),
            "pets.yml",
            "path: C:\\pets\ntrain: [images/one]\nval: images/two\nnames:\n  1: dog\n  0: cat",
        ),
    ],
)
def test_both_folder_orders_give_crops_and_splits(scene, folders, name, config):
    write(scene, folders[0], CAT + "\n" + DOG)
    write(scene, folders[1], DOG)
    scene.write(name, config)
    wanted = {"train": [scene.CAT, scene.DOG], "val": [scene.DOG]}
    assert scene.crops() == wanted
    assert not name.endswith("ml") or scene.crops(name) == wanted


def test_lists_of_images_give_the_splits_and_none_is_in_two(scene):
    write(scene, "{}", CAT, "a")
    write(scene, "{}", DOG, "b")
    scene.write("train.txt", "./images/a.png\n")
    scene.write("val.txt", "/elsewhere/images/a.png\n/elsewhere/images/b.png\n")
    scene.write("data.yaml", f"train: train.txt\nval: val.txt\n{NAMES}")
    assert scene.crops() == {"train": [scene.CAT], "val": [scene.DOG]}


def test_one_splits_folder_finds_the_names_above_it(scene):
    write(scene, "train/{}", CAT)
    write(scene, "test/{}", DOG)
    scene.write("data.yaml", f"train: train/images\ntest: test/images\n{NAMES}")
    assert scene.crops("test") == {"train": [scene.DOG]}


@pytest.mark.parametrize(
    ("line", "config"),
    [
        ("0 0.1 0.1 0.3 0.25 0.15 0.5", ""),
        ("0.0 0.2 0.3 0.2 0.4 0.93", ""),
        ("0 0.2 0.3 0.2 0.4 0.9 0.9 2 0.1 0.1 2", "kpt_shape: [2, 3]"),
        ("0 0.2 0.3 0.2 0.4 0.9 0.9 0.1 0.1 0.93 4", "kpt_shape: [2, 2]"),
        ("0 0.2 0.3 0.2 0.4 0.15 0.2 2 0 0 0", ""),
        ("0 0.2 0.3 0.2 0.4 " + "0.15 0.2 0.98 0.25 0.4 0.03 " * 8 + "0.93", ""),
        ("0 0.2 0.3 0.2 0.4 0.93 7", ""),
        ("0 0.2 0.3 0.2 0.4 0.93 1", ""),
        ("0 0.2 0.3 0.2 0.4 7", ""),
        ("0 0.1 0.1 0.3 0.25 0.15 0.5 0.93", ""),
        ("0 0.1 0.1 0.3 0.25 0.15 0.5 0.93 12", ""),
        ("0 0.2 0.1 0.3 0.3 0.2 0.5 0.1 0.3", ""),
        ("0 0.2 0.1 0.3 0.3 0.2 0.5 0.1 0.3 0.93", ""),
        ("0 0.2 0.1 0.3 0.3 0.2 0.5 0.1 0.3 0.93 2", ""),
        ("0 0.2 0.1 0.3 0.3 0.2 0.5 0.1 0.3 0.93 1\n" * 2, ""),
    ],
)
def test_polygons_confidences_and_keypoints_give_the_box(scene, line, config):
    write(scene, "{}", line)
    scene.write("data.yaml", NAMES + config)
    assert scene.crops() == {"train": [scene.CAT]}


@pytest.mark.parametrize(
    ("lines", "box"),
    [
        ("0 0.1 0.1 0.3 0.25 0.15 1", (0.1, 0.1, 0.3, 1)),  # As a box, it would leave the image.
        ("0 0.5 0.5 0.3 0.25 0.4 1.0", (0.3, 0.25, 0.5, 1)),
        ("0 0.5 0.5 0.3 0.25 0.4 1\n1 0.1 0.1 0.3 0.25 0.15 0.5", (0.3, 0.25, 0.5, 1)),
        ("0 0.5 0.5 0.3 0.25 0.4 1\n1 0.1 0.1 0.1 0.1 0.15 2", (0.35, 0.375, 0.65, 0.625)),
    ],
)
def test_a_final_one_is_a_corner_or_an_id_as_the_other_numbers_show(scene, lines, box):
    write(scene, "{}", lines)
    assert scene.boxes()[0] == pytest.approx(box)


@pytest.mark.parametrize("corners", range(3, 30))
@pytest.mark.parametrize("ending", ["", " 0.9"])
def test_polygons_of_equal_length_are_not_taken_for_poses(corners, ending):
    angles = np.linspace(0, 2 * np.pi, corners, endpoint=False)
    points = 0.5 + 0.2 * np.stack([np.cos(angles), np.sin(angles)], 1)
    words = (" ".join(map(str, points.ravel())) + ending).split()
    box, _ = LineFormat.of([words] * 3, None).read(words)
    assert box == pytest.approx((*points.min(0), *points.max(0)))


def test_a_track_is_one_source_within_its_video(scene):
    for name in ("north_1", "north_2", "south_1"):
        scene.frames(f"{name}.png")
        scene.write(f"labels/{name}.txt", f"{CAT.strip()} 0.9 1\n{DOG.strip()} 0.8 2")
    tracks = scene.splits()["train"].columns["track_id"]
    assert np.unique(tracks, return_inverse=True)[1].tolist() == [0, 1, 0, 1, 2, 3]


@pytest.mark.parametrize("name", ["data.yaml", "pets.yaml"])
@pytest.mark.parametrize("keys", [("train", "validation"), ("train", "Validation")])
def test_a_count_of_classes_gives_ultralytics_names(scene, name, keys):
    write(scene, "{}/one", CAT + DOG)
    write(scene, "{}/two", DOG)
    scene.write(name, f"{keys[0]}: images/one\n{keys[1]}: images/two\nnc: 2\n")
    scene.write("network.yaml", "nc: 80\nbackbone: []")
    found = {split: labels_of(images) for split, images in scene.splits().items()}
    assert found == {"train": ["class_0", "class_1"], "val": ["class_1"]}
    scene.write("classes.txt", "cat\ndog")
    assert scene.crops()["val"] == [scene.DOG]


def test_roboflows_oriented_boxes_are_in_pixels(scene):
    scene.frames("train/images/a.png")
    scene.write("train/labelTxt/a.txt", "8 2 12 6 8 10 4 6 cat 0\n20 10 28 10 28 18 20 18 dog 0")
    assert scene.crops() == {"train": [scene.CAT, scene.DOG]}


def test_names_stay_as_spelt_and_without_any_the_numbers_serve(scene):
    write(scene, "{}", CAT + DOG)
    assert scene.splits()["train"].classes == ("0", "1")
    scene.write("data.yaml", "names: [no, 007]")
    assert scene.splits()["train"].classes == ("007", "no")


def test_captions_beside_the_images_leave_class_folders_alone(scene):
    write(scene, "cat", "1 cat on a mat")
    write(scene, "dog", "a dog")
    assert scene.splits()["train"].classes == ("cat", "dog")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("labels/a.txt", CAT + "1 0.5 0.5 0.", "a.txt, line 2: '1 0.5 0.5 0.' is no YOLO box"),
        ("labels/a.txt", "0 8 6 8 8", "line 1: .* not in shares"),
        ("labels/a.txt", "2" + CAT[1:], "line 1: .* class 2, which has no name"),
        ("labels/a.txt", CAT + "x" * 9999, "line 2: 'x{80}'... does not start"),
        ("labels/gone.txt", CAT, r"images.gone.jpg \(.*labels.gone.txt, line 1\)"),
        ("data.yaml", "names: [cat, d", "data.yaml, line 1: this is cut short"),
        ("data.yaml", "names: !!python/object/apply:print [1]", "not plain YAML"),
        ("data.yaml", NAMES + "a: &a [1]\nb: [" + "*a, " * 99 + "]", "too many YAML aliases"),
        ("data.yaml", NAMES + "train: train/images", "train is 'train/images', which is missing"),
        ("data.yaml", "nc: many", "neither names nor counts"),
        ("labels/a.txt", "0 0.2 0.1 0.3 0.3 0.2 0.5 0.93 1", "line 1: .* either in a corner"),
    ],
    ids=range(11),
)
def test_a_fault_is_named_with_its_place(scene, name, content, message):
    write(scene, "{}", CAT)
    scene.write("data.yaml", NAMES)
    scene.write(name, content)
    with pytest.raises(InputError, match=message):
        scene.crops()
