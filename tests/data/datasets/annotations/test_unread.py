import pytest

from scotopic import InputError

DETECTIONS = {"images": [{"file": "north/a.png", "detections": [{"category": "1", "conf": 0.9}]}]}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("out.json", DETECTIONS, "MegaDetector's output"),
        ("via.json", {"a": {"filename": "a.png", "regions": [{"shape_attributes": {}}]}}, "VIA"),
        ("all.json", [{"image": "a.png", "annotations": [{"coordinates": {}}]}], "Create ML"),
        ("annotations.json", "", "is empty"),
        ("labels.csv", "\n", "is empty"),
        ("project-1-at-2024.json", "[]", "is empty"),
        ("instances.json", {"info": {"year": 1}, "images": [], "annotations": []}, "is empty"),
        ("north/a.xml", "", "is empty"),
        ("labels/a.txt", "", "is empty"),
    ],
)
def test_folders_beside_unread_annotations_are_classes_only_if_asked(scene, name, content, message):
    scene.frames("north/a.png", "south/b.png")
    scene.write(name, content)
    with pytest.raises(InputError, match=f"{name} .*{message}.*--label-column none"):
        scene.splits()
    assert {"north", "south"} <= {*scene.splits(label_column="none")["train"].classes}


def test_megadetectors_file_is_named_for_what_it_is(scene):
    scene.write("out.json", DETECTIONS)
    with pytest.raises(InputError, match="MegaDetector's output"):
        scene.splits("out.json")


def test_other_empty_files_and_sidecars_are_passed_over(scene):
    scene.frames("north/a.png", "south/b.png")
    for name, content in {"north/a.txt": "", "log.json": "", "south/b.json": {"iso": 8}}.items():
        scene.write(name, content)
    assert scene.splits()["train"].classes == ("north", "south")
