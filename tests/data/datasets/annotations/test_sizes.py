import numpy as np
import pytest
from PIL import Image, ImageOps

from scotopic import InputError

HEADER = "path,label,width,height,xmin,ymin,xmax,ymax\n"


def tagged(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    return exif


@pytest.mark.parametrize("cells", ["400,200,40,20,120,100", "20,10,2,1,6,5", "8,8,4,2,12,10"])
def test_a_box_follows_its_resized_image_and_its_own_size_is_not_the_images(scene, cells):
    scene.frames("a.png")
    scene.write("a.csv", f"{HEADER}a.png,cat,{cells}")
    assert scene.crops() == {"train": [scene.CAT]}


def test_coco_and_voc_state_the_size_too(scene):
    scene.frames("coco/a.png", "voc/a.png")
    image = {"id": 1, "file_name": "a.png", "width": 80, "height": 40}
    annotation = {"image_id": 1, "category_id": "cat", "bbox": [8, 4, 16, 16]}
    scene.write("coco/a.json", {"images": [image], "annotations": [annotation]})
    box = "<bndbox><xmin>9</xmin><ymin>5</ymin><xmax>24</xmax><ymax>20</ymax></bndbox>"
    size = "<size><width>80</width><height>40</height></size>"
    scene.write(
        "voc/a.xml", f"<annotation>{size}<object><name>cat</name>{box}</object></annotation>"
    )
    assert scene.crops("coco") == scene.crops("voc") == {"train": [scene.CAT]}


def test_other_proportions_are_refused_or_skipped(scene):
    scene.frames("a.png", "b.png")
    scene.write("a.csv", f"{HEADER}a.png,cat,40,20,4,2,12,10\nb.png,cat,20,40,4,2,12,10")
    with pytest.raises(InputError, match="row 3: .* drawn on 20×40 pixels.*b.png has 40×20"):
        scene.crops()
    assert scene.crops(skip_unreadable=True) == {"train": [scene.CAT]}


@pytest.mark.parametrize("orientation", range(1, 9))
def test_boxes_on_the_stored_pixels_are_turned_with_them(scene, orientation):
    scene.frames("a.png", exif=tagged(orientation))
    scene.frames("b.png", exif=tagged(6))
    scene.write("a.csv", f"{HEADER}a.png,cat,40,20,4,2,12,10\nb.png,dog,80,40,40,20,56,36")
    assert scene.crops() == {"train": [scene.CAT, scene.DOG]}


@pytest.mark.parametrize("size", ["40,20", "20,40"])
def test_boxes_on_the_upright_picture_stay_whichever_size_is_noted(scene, size):
    scene.frames("a.png", pixels=np.rot90(scene.pixels), exif=tagged(6))
    with Image.open(scene.root / "a.png") as image:
        assert (np.asarray(ImageOps.exif_transpose(image)) == scene.pixels).all()
    scene.write("a.csv", f"{HEADER}a.png,cat,{size},4,2,12,10\na.png,dog,{size},20,10,28,18")
    assert scene.crops() == {"train": [scene.CAT, scene.DOG]}


@pytest.mark.parametrize(("start", "message"), [(30, "may be in per cent"), (190, "larger ones")])
def test_boxes_that_cannot_well_be_pixels_of_these_images_are_refused(scene, start, message):
    scene.frames("a.png", pixels=np.zeros((200, 200), np.uint8))
    rows = [f"a.png,cat,{start + n},20,40,40\n" for n in range(5)]
    scene.write("a.csv", "".join(["path,label,x,y,w,h\n", *rows]))
    with pytest.raises(InputError, match=message):
        scene.splits()
    assert len(scene.splits(box_columns=["x", "y", "w", "h"])["train"]) == 5
