import json

import pytest

from scotopic import InputError

CAT = {"label": "cat", "points": [[12, 10], [4, 2]], "shape_type": "rectangle"}
DOG = {"label": "dog", "points": [[24, 14], [24, 10]], "shape_type": "circle"}


def document(image, *shapes, **flags):
    size = {"imageHeight": 20, "imageWidth": 40}
    return {"version": "5.4.1", "flags": flags, "shapes": shapes, "imagePath": image, **size}


def test_shapes_become_crops_and_folders_are_no_classes(scene):
    scene.frames("north/a.png", "south/b.png")
    polygon = {"label": "cat", "points": [[4, 2], [12, 5], [6, 10]]}
    scene.write("north/a.json", document("a.png", CAT, DOG, CAT | {"label": "__ignore__"}))
    scene.write("south/b.json", document("..\\old\\name.png", polygon))
    assert scene.crops() == {"train": [scene.CAT, scene.DOG, scene.CAT]}
    assert scene.crops("north/a.json") == {"train": [scene.CAT, scene.DOG]}


def test_a_line_gives_its_box_and_a_point_is_left_out(scene):
    scene.frames("a.png")
    point = {"label": "eye", "points": [[5, 5]], "shape_type": "point"}
    scene.write("a.json", document("a.png", CAT | {"shape_type": "line"}, point))
    assert scene.crops() == {"train": [scene.CAT]}


def test_flags_label_whole_images(scene):
    scene.frames("images/a.png", "images/b.png")
    scene.write("labels/a.json", document("../images/a.png", cat=True, dog=False))
    scene.write("labels/b.json", document("../images/b.png", cat=False, dog=True))
    assert [crop[:2] for crop in scene.crops()["train"]] == [("cat", (20, 40)), ("dog", (20, 40))]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (json.dumps(document("b.png", CAT))[:-30], "b.json is cut short"),
        (document("b.png", CAT | {"points": []}), r"b.json, shapes\[0\].points"),
    ],
)
def test_a_bad_file_is_named(scene, content, message):
    scene.frames("a.png", "b.png")
    scene.write("a.json", document("a.png", CAT))
    scene.write("b.json", content)
    with pytest.raises(InputError, match=message):
        scene.splits()
