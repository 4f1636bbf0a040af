import pytest

from scotopic import InputError

from helpers import labels_of

BOX = 'xtl="4" ytl="2" xbr="12" ybr="10"'
CUBOID = " ".join(
    f'x{end}{side}{face}="{x + 2 * face}" y{end}{side}{face}="{y + 2 * face}"'
    for face in (1, 2)
    for side, x in (("l", 2), ("r", 8))
    for end, y in (("t", 0), ("b", 6))
)
JOINTS = "".join(
    f'<points label="joint" outside="{outside}" points="{point}"/>'
    for point, outside in (("4,2", 0), ("12,10", 0), ("39,19", 1))
)


def write(scene, *parts):
    return scene.write(
        "annotations.xml", f"<annotations><version>1.1</version>{''.join(parts)}</annotations>"
    )


def image(name, shapes="", more=""):
    return f'<image id="0" name="{name}" width="40" height="20" {more}>{shapes}</image>'


@pytest.mark.parametrize(
    ("shape", "box"),
    [
        (f'<box label="cat" {BOX}/>', (4, 2, 12, 10)),
        ('<box label="cat" xtl="14" ytl="9" xbr="26" ybr="11" rotation="90.00"/>', (19, 4, 21, 16)),
        ('<ellipse label="cat" cx="20" cy="10" rx="7" ry="1" rotation="45"/>', (15, 5, 25, 15)),
        ('<polygon label="cat" points="4.00,2.00;12.00,5.00;6.00,10.00"/>', (4, 2, 12, 10)),
        ('<polyline label="cat" points="4,10;12,2"/>', (4, 2, 12, 10)),
        ('<points label="cat" points="4,10;12,2;5,5"/>', (4, 2, 12, 10)),
        ('<mask label="cat" rle="0, 64" left="4" top="2" width="8" height="8"/>', (4, 2, 12, 10)),
        (f'<cuboid label="cat" {CUBOID}/>', (4, 2, 12, 10)),
        (f'<skeleton label="cat">{JOINTS}</skeleton>', (4, 2, 12, 10)),
    ],
    ids=lambda value: value.split()[0][1:] if isinstance(value, str) else "",
)
def test_every_shape_gives_the_upright_box_around_it(scene, shape, box):
    scene.frames("images/a.png")
    path = write(scene, image("a.png", shape + '<tag label="night"/>'))
    assert scene.boxes() == scene.boxes(path) == [pytest.approx(box)]


def test_a_projects_subsets_are_splits_and_tags_label_whole_images(scene):
    scene.frames("images/Train/a.png", "images/Validation/a.png", "images/Train/b.png")
    write(
        scene,
        image("a.png", '<tag label="day"/>', 'subset="Train"'),
        image("b.png", "", 'subset="Train"'),
        image("a.png", '<tag label="night"/>', 'subset="Validation"'),
    )
    found = {name: labels_of(split) for name, split in scene.splits().items()}
    assert found == {"train": ["day"], "val": ["night"]}


def test_a_track_gives_a_crop_for_each_frame_in_which_it_is_visible(scene):
    scene.frames(*(f"images/frame_{frame:06}.PNG" for frame in range(3)))
    boxes = "".join(f'<box frame="{frame}" outside="{frame // 2}" {BOX}/>' for frame in range(3))
    write(scene, f'<track id="0" label="cat">{boxes}</track>')
    assert scene.crops() == {"train": [scene.CAT, scene.CAT, ("empty", (8, 8), {100})]}
    first, second, empty = scene.splits()["train"].columns["track_id"]
    assert first == second != empty


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (image("a.png", '<box label="cat" xtl="4"/>'), "image 0, box 1: its coordinates"),
        (image("a.png")[:-4], "annotations.xml is cut short"),
    ],
)
def test_a_fault_is_named_with_its_place(scene, content, message):
    scene.frames("a.png")
    write(scene, content)
    with pytest.raises(InputError, match=message):
        scene.splits()
