import pytest

from scotopic import InputError
from scotopic.runs.legacy.reading import reading_as


def thing(name, *box, inner=""):
    sides = zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True)
    corners = "".join(f"<{side}>{value}</{side}>" for side, value in sides)
    return f"<object><name>{name}</name>{inner}<bndbox>{corners}</bndbox></object>"


HEAD = thing("head", 1, 1, 2, 2).replace("object", "part")
CAT, DOG = thing("cat", 5, 3, 12, 10, inner=HEAD), thing("dog", 21.0, 11, 28, 18)


def voc(objects, name="old name.jpg"):
    size = "<size><width>40</width><height>20</height></size>"
    return f"<annotation><filename>{name}</filename>{size}{objects}</annotation>"


def test_image_sets_give_the_splits_and_pixels_count_from_one(scene):
    for name, objects in {"a": CAT + DOG, "b": DOG, "c": CAT, "d": CAT}.items():
        scene.frames(f"VOC/JPEGImages/{name}.jpg", f"VOC/SegmentationClass/{name}.png")
        scene.write(f"VOC/Annotations/{name}.xml", voc(objects))
    for name, listed in {"train": "a", "val": "b", "trainval": "a\nb", "test": "c\n"}.items():
        scene.write(f"VOC/ImageSets/Main/{name}.txt", listed)
    wanted = {"train": [scene.CAT, scene.DOG], "val": [scene.DOG], "test": [scene.CAT]}
    assert scene.crops() == scene.crops("VOC") == scene.crops("VOC/Annotations") == wanted
    assert scene.noted("1 files that ImageSets/Main does not list")


@pytest.mark.parametrize(
    ("folders", "splits"),
    [(("train", "valid"), ["train", "val"]), (("north", "south"), ["train", "train"])],
)
def test_xml_beside_the_pictures_gives_the_classes(scene, folders, splits):
    wanted = {}
    for folder, split, objects, crop in zip(
        folders, splits, (CAT, DOG), (scene.CAT, scene.DOG), strict=True
    ):
        scene.frames(f"{folder}/a.png")
        scene.write(f"{folder}/a.xml", voc(objects, "a.png"))
        wanted.setdefault(split, []).append(crop)
    assert scene.crops() == wanted


def attributes(**values):
    pairs = (f"<name>{name}</name><value>{value}</value>" for name, value in values.items())
    return f"<attributes>{''.join(f'<attribute>{pair}</attribute>' for pair in pairs)}</attributes>"


def test_cvat_rotates_boxes_counts_from_zero_and_names_its_subsets(scene):
    turned = thing("cat", 14, 9, 26, 11, inner=attributes(rotation=90.0))
    gone = thing("dog", 1, 1, 5, 5, inner=attributes(rotation=0.0, outside=True))
    for name, subset in {"north/a": "Train", "south/a": "Validation"}.items():
        scene.frames(f"JPEGImages/{name}.png")
        scene.write(f"Annotations/{name}.xml", voc(turned + gone, f"{name}.png"))
        scene.write(f"ImageSets/Main/{subset}.txt", name)
    assert scene.boxes() == [(19, 4, 21, 16)]
    assert list(scene.splits()) == ["train", "val"]
    with reading_as(2):
        assert scene.boxes() == [(13, 8, 26, 11), (0, 0, 5, 5)] * 2


def test_cvats_labelme_xml_has_polygons_and_rotations(scene):
    corners = ((14, 9), (26, 9), (26, 11), (14, 11))
    polygon = "".join(f"<pt><x>{x}</x><y>{y}</y></pt>" for x, y in corners)
    scene.frames("a.png")
    scene.write(
        "a.xml",
        "<annotation><source><sourceAnnotation>Datumaro</sourceAnnotation></source><object>"
        f"<name>cat</name><deleted>0</deleted><type>bounding_box</type><polygon>{polygon}</polygon>"
        "<attributes>age=old, rotation=90.0</attributes></object></annotation>",
    )
    assert scene.boxes() == [(19, 4, 21, 16)]


def test_a_zero_shows_that_the_tool_counts_from_zero(scene):
    scene.frames("a.png")
    scene.write("notes.xml", voc(thing("cat", 4, 2, 12, 10) + thing("dog", 0, 0, 2, 2), "a.png"))
    assert scene.crops() == {"train": [scene.CAT, ("dog", (2, 2), {0})]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (voc(CAT)[:-20], r"b.xml is cut short or damaged \(.*line 1"),
        ("", "b.xml is cut short"),
        ('<!DOCTYPE a [<!ENTITY e "cat">]>' + voc(CAT.replace("cat", "&e;")), "XML entities"),
        (voc(CAT + thing("dog", 1, 2, "", 4)), "b.xml, object 2: its bndbox"),
        (voc(CAT), r"old name.jpg \(.*b.xml, object 1\)"),
        ("<dataset><image/></dataset>", "b.xml is not Pascal VOC"),
    ],
    ids=range(6),
)
def test_a_fault_is_named_with_its_place(scene, content, message):
    scene.frames("a.png")
    scene.write("a.xml", voc(CAT))
    scene.write("b.xml", content)
    with pytest.raises(InputError, match=message):
        scene.crops()
