import pytest

from scotopic import InputError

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
    ],
)
def test_polygons_confidences_and_keypoints_give_the_box(scene, line, config):
    write(scene, "{}", line)
    scene.write("data.yaml", NAMES + config)
    assert scene.crops() == {"train": [scene.CAT]}


def test_names_stay_as_spelt_and_without_any_the_numbers_serve(scene):
    write(scene, "{}", CAT + DOG)
    write(scene, "{}", "", "background")
    assert scene.splits()["train"].classes == ("0", "1")
    assert scene.noted("1 images without a label")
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
    ],
    ids=range(9),
)
def test_a_fault_is_named_with_its_place(scene, name, content, message):
    write(scene, "{}", CAT)
    scene.write("data.yaml", NAMES)
    scene.write(name, content)
    with pytest.raises(InputError, match=message):
        scene.crops()
