import pytest

from scotopic import InputError

from helpers import labels_of

COPIES = [f"a_png.rf.{n:032x}.png" for n in range(3)]


def classes(scene, folder, *marks):
    """Write images and a `_classes.csv` into `folder`, with one row for each of `marks`."""
    scene.frames(*(f"{folder}/{name}" for name in COPIES))
    rows = [f"{name}, {cells}" for name, cells in zip(COPIES, marks, strict=False)]
    scene.write(f"{folder}/_classes.csv", "\n".join(["filename, early, late, Unlabeled", *rows]))


def test_a_column_for_each_class_gives_the_labels(scene):
    classes(scene, "train", "0, 1, 0", "1, 0, 0", "0, 0, 1")
    classes(scene, "valid", "0, 1, 0")
    splits = scene.splits()
    found = {name: labels_of(split) for name, split in splits.items()}
    assert found == {"train": ["late", "early"], "val": ["late"]}
    assert splits["train"].columns["scene"].tolist() == ["train/a_png"] * 2


@pytest.mark.parametrize(
    ("marks", "message"),
    [("1, 1, 0", "row 3: .* has the labels early, late"), ("1, 0", "row 3: each class needs")],
)
def test_two_classes_and_a_row_cut_short_are_refused(scene, marks, message):
    classes(scene, "train", "0, 1, 0", marks)
    with pytest.raises(InputError, match=message):
        scene.splits()


@pytest.mark.parametrize(
    "content",
    [
        "filename,width,height,class,xmin,ymin,xmax,ymax\n\n"
        "a.png,40,20,cat,4,2,12,10\na.png,40,20,dog,20,10,28,18\n",
        "a.png,4,2,12,10,cat\na.png,20,10,28,18,dog\n",
    ],
    ids=["tensorflow", "retinanet"],
)
def test_annotations_in_each_split_become_crops(scene, content):
    for folder in ("train", "test"):
        scene.frames(f"{folder}/a.png")
        scene.write(f"{folder}/_annotations.csv", content)
    assert scene.crops() == {"train": [scene.CAT, scene.DOG], "test": [scene.CAT, scene.DOG]}


def test_masks_are_refused_by_name(scene):
    scene.write("train/_classes.csv", "Pixel Value, Class\n0, background\n1, road")
    with pytest.raises(InputError, match="segmentation masks"):
        scene.splits()
