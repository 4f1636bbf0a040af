import csv
import io
import json

import pytest

from scotopic import InputError

from helpers import labels_of

SIZE = {"original_width": 40, "original_height": 20}
CAT = {"x": 10, "y": 10, "width": 20, "height": 40, "rotation": 0, "rectanglelabels": ["cat"]}
DOG = {"points": [[50, 50], [70, 60], [60, 90]], "polygonlabels": ["dog"]}
UPLOAD = "/data/upload/1/0a1b2c3d-my_photo.png"


def export(scene, form, *tasks):
    """Write a Label Studio export in the format `form`, and return its path.

    Each task is a pair of an image's address and the values of each field.
    """
    full, short = [], []
    for number, (image, fields) in enumerate(tasks, 1):
        result = [{"from_name": n, "value": v, **SIZE} for n in fields for v in fields[n]]
        skipped = {"was_cancelled": True, "result": [{"value": {"choices": ["wrong"]}}]}
        annotations = [{"result": result}, skipped]
        full.append({"id": number, "annotations": annotations, "data": {"image": image}})
        short.append({"annotation_id": number, "annotator": 1, "id": number, "image": image})
        for name, values in fields.items():
            whole = values[0] if len(values[0].get("choices", ())) != 1 else values[0]["choices"][0]
            short[-1][name] = whole if [*values[0]] == ["choices"] else [v | SIZE for v in values]
    if form != "csv":
        return scene.write("project.json", full if form == "json" else short)
    writer = csv.DictWriter(text := io.StringIO(), {name: 0 for record in short for name in record})
    writer.writeheader()
    for record in short:
        writer.writerow({k: v if isinstance(v, str) else json.dumps(v) for k, v in record.items()})
    return scene.write("project.csv", text.getvalue())


forms = pytest.mark.parametrize("form", ["json", "json-min", "csv"])


@forms
def test_regions_in_per_cent_become_crops(scene, form):
    scene.frames("north/my photo.png", "south/b.png")
    path = export(scene, form, (UPLOAD, {"tag": [CAT, DOG]}))
    assert scene.crops() == scene.crops(path) == {"train": [scene.CAT, scene.DOG]}


@forms
def test_an_annotation_without_regions_is_an_empty_image(scene, form):
    scene.frames("my_photo.png", "b.png")
    export(scene, form, (UPLOAD, {"tag": [CAT]}), ("/data/upload/1/b.png", {}))
    assert labels_of(scene.splits()["train"]) == ["cat", "empty"]


@pytest.mark.parametrize("annotations", [[], [{"was_cancelled": True}], [{"skipped": True}]])
def test_a_task_that_nobody_has_annotated_is_not_empty(scene, annotations):
    scene.frames("my_photo.png", "b.png")
    tasks = json.loads(export(scene, "json", (UPLOAD, {"tag": [CAT]})).read_text())
    waiting = {"id": 2, "data": {"image": "/data/upload/1/b.png"}, "annotations": annotations}
    scene.write("project.json", [*tasks, waiting])
    assert scene.crops() == {"train": [scene.CAT]}


def brush(mask):
    """Encode a mask as Label Studio does, with one run for each pixel."""
    bits = f"{4 * mask.size:032b}00111" + "0010" * 4
    bits += "".join(f"100011{255 * painted:08b}" for painted in mask.ravel().tolist())
    return [int(bits[start : start + 8].ljust(8, "0"), 2) for start in range(0, len(bits), 8)]


@forms
def test_a_brush_gives_its_box_and_keypoints_are_passed_over(scene, form):
    scene.frames("my_photo.png")
    painted = {"format": "rle", "rle": brush(scene.pixels == 200), "brushlabels": ["dog"]}
    eye = {"x": 60, "y": 60, "width": 0.3, "keypointlabels": ["eye"]}
    export(scene, form, (UPLOAD, {"tag": [CAT, painted], "parts": [eye]}))
    assert scene.crops() == {"train": [scene.CAT, scene.DOG]}
    export(scene, form, (UPLOAD, {"parts": [eye]}))
    with pytest.raises(InputError, match="keypoints.* give no box"):
        scene.splits()
    export(scene, form, (UPLOAD, {"tag": [painted | {"rle": painted["rle"][:99]}]}))
    with pytest.raises(InputError, match="the mask is cut short"):
        scene.splits()


@forms
def test_a_choice_labels_the_whole_image(scene, form):
    scene.frames("my_photo.png")
    export(scene, form, (UPLOAD, {"quality": [{"choices": ["good"]}]}))
    assert scene.crops() == {"train": [("good", (20, 40), {0, 100, 200})]}


@forms
def test_two_fields_or_two_choices_are_not_guessed_between(scene, form):
    scene.frames("my_photo.png")
    fields = {"quality": [{"choices": ["good"]}], "sky": [{"choices": ["rain", "fog"]}]}
    export(scene, form, (UPLOAD, fields))
    with pytest.raises(InputError, match="quality, sky, and any could be the label"):
        scene.splits()
    with pytest.raises(InputError, match="has the labels rain, fog"):
        scene.splits(label_column="sky")
    assert labels_of(scene.splits(label_column="quality")["train"]) == ["good"]


def test_a_turned_rectangle_and_an_ellipse_give_the_boxes_around_them(scene):
    scene.frames("my_photo.png")
    ellipse = {"x": 60, "y": 70, "radiusX": 10, "radiusY": 20, "ellipselabels": ["dog"]}
    ellipse["rotation"] = 45  # In pixels it is a circle, so its box stays the same.
    export(scene, "json", (UPLOAD, {"tag": [CAT | {"x": 30, "rotation": 90}, ellipse]}))
    assert scene.crops() == {"train": [scene.CAT, scene.DOG]}


@pytest.mark.parametrize(
    ("address", "file", "root"),
    [
        (UPLOAD, "media/upload/1/0a1b2c3d-my_photo.png", None),
        (UPLOAD, "media/upload/1/0a1b2c3d-my_photo.png", "media"),
        (UPLOAD, "media/upload/1/0a1b2c3d-my_photo.png", "media/upload/1"),
        ("/data/local-files/?d=home/me/site%20a/1.png", "site a/1.png", None),
        ("/data/local-files/?d=site%20a%5C1.png", "store/site a/1.png", None),
        ("s3://bucket/site/1.png", "site/1.png", None),
    ],
)
def test_its_addresses_lead_to_the_files(scene, address, file, root):
    scene.frames(file)
    scene.frames("other/1.png", pixels=scene.pixels * 0)
    path = export(scene, "csv", (address, {"tag": [CAT]}))
    options = {"image_root": scene.root / root} if root else {}
    assert scene.crops(path, **options) == {"train": [scene.CAT]}


def test_two_uploads_of_one_name_do_not_share_a_file(scene):
    scene.frames("my_photo.png")
    export(scene, "json", (UPLOAD, {"tag": [CAT]}), (UPLOAD.replace("0a", "ff"), {"tag": [DOG]}))
    with pytest.raises(InputError, match="task 1, task 2: two files share the name"):
        scene.splits()


@forms
def test_a_file_cut_short_gets_a_short_message(scene, form):
    scene.frames("a/my_photo.png", "b/b.png")
    path = export(scene, form, *[(UPLOAD, {"tag": [CAT, DOG] * 20})] * 9)
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(InputError, match=r"project\.\w+.*(row|line) \d") as caught:
        scene.splits()
    assert len(str(caught.value)) < 400


def test_a_manifest_made_from_the_export_is_read_by_its_own_paths(scene):
    scene.frames("dark.png")
    scene.write(
        "manifest.csv", f"path,label,image,annotation_id,annotator\ndark.png,a,{UPLOAD},1,1"
    )
    assert labels_of(scene.splits()["train"]) == ["a"]
