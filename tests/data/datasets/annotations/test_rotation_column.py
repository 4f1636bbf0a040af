"""A table that was flattened from CVAT's or Label Studio's export keeps its rotations."""

import pytest

from scotopic.errors import InputError
from scotopic.runs.legacy.reading import reading_as

CVAT = "xtl,ytl,xbr,ybr,rotation"
LABEL_STUDIO = "x,y,width,height,rotation,original_width,original_height"


def write(scene, header, *rows):
    scene.frames("a.png")
    scene.write(
        "labels.csv", "\n".join([f"path,label,{header}", *(f"a.png,cat,{r}" for r in rows)])
    )


@pytest.mark.parametrize(
    ("header", "row", "box"),
    [
        (CVAT, "14,9,26,11,90", (19, 4, 21, 16)),
        (CVAT, "14,9,26,11,", (14, 9, 26, 11)),
        (CVAT, "14,9,26,11,portrait", (14, 9, 26, 11)),
        (f"{CVAT},width,height", "14,9,26,11,90,12,2", (19, 4, 21, 16)),
        (f"{CVAT},width,height", "28,18,52,22,90,80,40", (19, 4, 21, 16)),
        ("xmin,ymin,xmax,ymax,rotation", ".35,.45,.65,.55,90", (0.475, 0.2, 0.525, 0.8)),
        (LABEL_STUDIO, "30,10,20,20,90,40,20", (0.2, 0.1, 0.3, 0.5)),
    ],
)
def test_the_crop_is_the_upright_box_around_the_turned_one(scene, header, row, box):
    write(scene, header, row)
    assert scene.boxes() == [pytest.approx(box)]


def test_a_rotation_that_is_no_number_is_refused(scene):
    write(scene, CVAT, "14,9,26,11,90", "1,1,5,5,left")
    with pytest.raises(InputError, match="row 3.*'left' is not a number of degrees"):
        scene.boxes()


def test_a_stored_run_keeps_its_crops(scene):
    write(scene, "xmin,ymin,xmax,ymax,rotation", "14,9,26,11,90")
    with reading_as(2):
        assert scene.boxes() == [(14, 9, 26, 11)]
        write(scene, CVAT, "14,9,26,11,90")
        assert scene.crops()["train"][0][1] == (20, 40)
