"""Read Pascal VOC labels: an XML file for each image, beside it or in `Annotations/`."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path, PureWindowsPath
from xml.etree.ElementTree import Element

from scotopic.data.context import LoadContext
from scotopic.data.datasets.annotations.cvat import is_cvat
from scotopic.data.datasets.annotations.rows import CORNERS, Row, is_set, note_left_out, table_of
from scotopic.data.datasets.annotations.xml_files import number_in, read_xml
from scotopic.data.datasets.manifests.files import read_text
from scotopic.data.datasets.manifests.geometry import Corners, around_rotated, bounding_box
from scotopic.data.datasets.manifests.paths import Finder
from scotopic.data.datasets.manifests.table import Table
from scotopic.data.earlier_rules import EARLIER_RULES
from scotopic.data.io.walk import files_in, is_image
from scotopic.data.names import SPLIT_NAMES
from scotopic.errors import InputError

FORM = "Pascal VOC"

_XML_FOLDER = re.compile("ann.*|xmls?|jsons?|labels?|voc", re.IGNORECASE)
_IMAGE_FOLDERS = ("JPEGImages", "images", "imgs", "img", "")


def is_voc(ends: str) -> bool:
    """Return whether a file is Pascal VOC's XML, given the text of its start and end."""
    return "<annotation" in ends and not is_cvat(ends)


def read_voc(path: Path, files: Sequence[Path], context: LoadContext) -> Table:
    """Read Pascal VOC's XML `files` into a table with a row for each object.

    `path` is the folder that holds the files, or the single file itself. Splits come from the lists
    in `ImageSets/Main`, if there are any.
    """
    root, rows, unlisted = path if path.is_dir() else path.parent, [], []
    find, lists = Finder(root), cache(partial(_image_sets, context=context))
    from_zero = False
    for file in files:
        element, place = _read_annotation(file, context), os.path.relpath(file, root)
        image = image_for(file, element.findtext("filename", ""), find)
        folder = _annotations_folder(file.absolute())
        splits = lists(folder.parent / "ImageSets/Main")
        name = file.absolute().relative_to(folder).with_suffix("").as_posix()
        split = splits.get(name, "" if "train" in splits.values() else "train")
        if not split:
            unlisted.append(place)
            continue
        from_zero |= _counts_from_zero(element) and not EARLIER_RULES.get()
        for row in _objects(element, file, place, image):
            rows.append(row._replace(columns={"split": split, **row.columns}) if splits else row)
    note_left_out("files that ImageSets/Main does not list", unlisted, path, context)
    # The format counts pixels from 1, with both edges inside. Some tools count from 0 instead.
    if not from_zero and all(min(row.box) >= 1 for row in rows if row.box):
        rows = [
            row._replace(box=(box[0] - 1, box[1] - 1, box[2], box[3])) if (box := row.box) else row
            for row in rows
        ]
    return table_of(FORM, path, rows, context, [root])


def _annotations_folder(file: Path) -> Path:
    """Return the folder to which the names in the split lists are relative, for an XML `file`.

    This is not always the file's own folder, because CVAT mirrors the images' subfolders.
    """
    above = (folder for folder in file.parents if folder.name == "Annotations")
    return file.parent if EARLIER_RULES.get() else next(above, file.parent)


def _read_annotation(file: Path, context: LoadContext) -> Element:
    """Parse an XML file, check that it is a VOC annotation, and return its root element."""
    element = read_xml(file, context)
    if element.tag != "annotation":
        raise InputError(f"{file} is not {FORM}. Export the labels as that, or as COCO or YOLO.")
    return element


def _counts_from_zero(element: Element) -> bool:
    """Return whether CVAT or Label Studio wrote the file, as both count pixels from 0, not 1."""
    return (
        element.find("object/attributes/attribute") is not None
        or element.findtext("source/sourceAnnotation") == "Datumaro"
        or element.findtext("owner/name") == "Label Studio"
    )


def image_for(file: Path, written: str, find: Finder) -> str:
    """Return the path of the image that an annotation `file` describes, relative to `find.root`.

    An image with the same stem as the file is preferred to `written`, the name recorded in the
    file, which goes stale when files are renamed. If no image is found, the expected name is
    returned. `find` resolves file names under the dataset's folder.
    """
    stated = PureWindowsPath(written.strip()).name
    preferred = stated if Path(stated).stem == file.stem and is_image(stated) else file.stem
    folders = list(_image_folders(file.absolute().parent))
    names = dict.fromkeys(filter(None, (preferred, file.stem, stated)))
    tried = (find(str(folder / name)) for name in names for folder in folders)
    image = next(filter(is_image, filter(None, tried)), None)
    return os.path.relpath(image, find.root) if image else stated or preferred


def _image_folders(folder: Path) -> Iterator[Path]:
    """Yield the folders that may hold the images for the annotation files in `folder`."""
    yield from (folder / name for name in reversed(_IMAGE_FOLDERS))
    for parent in (folder, *folder.parents):
        if _XML_FOLDER.fullmatch(parent.name):
            yield from (
                parent.parent / name / folder.relative_to(parent) for name in _IMAGE_FOLDERS
            )
            return


def _objects(element: Element, file: Path, place: str, image: str) -> Iterator[Row]:
    """Yield a row for each object in a VOC annotation, or one row for an image without objects.

    `element` is the root of the XML `file`, `image` is the path of the annotated image, and `place`
    names the file in messages. A deleted or invisible object gets a row without a label.
    """
    objects = element.findall("object")
    if not objects:  # A segmented image has its objects in a mask.
        yield Row(place, image, empty=not is_set(element.findtext("segmented")))
    for number, entry in enumerate(objects, 1):
        where, attributes = (
            f"{place}, object {number}",
            {} if EARLIER_RULES.get() else _attributes(entry),
        )
        if is_set(attributes.get("outside")) or is_set(attributes.get("deleted")):
            yield Row(where, image)
            continue
        try:
            width, height = (float(element.findtext(f"size/{n}") or 0) for n in ("width", "height"))
            box = _box(entry, attributes)
        except ValueError:
            raise InputError(
                f"{file}, object {number}: its bndbox, its rotation and the image's size are not "
                "all numbers. Correct them, or export it again."
            ) from None
        flags = {name: entry.findtext(name, "0").strip() for name in ("difficult", "truncated")}
        label, track = entry.findtext("name", ""), attributes.get("track_id", "")
        yield Row(where, image, label, box, (width, height), flags, track)


def _attributes(entry: Element) -> dict[str, str]:
    """Read an object's attributes, as CVAT writes them in VOC's XML and in LabelMe's."""
    attributes = dict(re.findall(r"(\w+)=([^,]*)", entry.findtext("attributes", "")))
    for attribute in entry.iterfind("attributes/attribute"):
        attributes[attribute.findtext("name", "").strip()] = attribute.findtext("value", "").strip()
    return attributes | {"deleted": entry.findtext("deleted", "")}


def _box(entry: Element, attributes: Mapping[str, str]) -> Corners:
    """Return an object's axis-aligned bounding box.

    In LabelMe's XML, the object has a polygon or the box of a mask instead of a `bndbox`.
    """
    rotation = number_in(attributes.get("rotation") or "0")
    if entry.find("bndbox") is not None:
        numbers = [entry.findtext(f"bndbox/{name}", "") for name in CORNERS]
    else:
        points = entry.iterfind("polygon/pt")
        numbers = [point.findtext(axis, "") for point in points for axis in "xy"]
        numbers = numbers or [entry.findtext(f"segm/box/{name}", "") for name in CORNERS]
        rotation = rotation if entry.findtext("type") == "bounding_box" else 0
    return around_rotated(bounding_box(list(map(number_in, numbers))), rotation)


def _image_sets(folder: Path, context: LoadContext) -> dict[str, str]:
    """Read the split lists in `folder`, and return the split of each image name.

    An image that is in two lists gets the split of the first, in the order train, val, trainval,
    test.
    """
    splits: dict[str, str] = {}
    lists = {"train": "train", "val": "val", "trainval": "train", "test": "test"}
    if folder.is_dir() and not EARLIER_RULES.get():
        stems = (name.removesuffix(".txt") for name in sorted(files_in(folder)))
        lists |= {stem: SPLIT_NAMES[stem.lower()] for stem in stems if stem.lower() in SPLIT_NAMES}
    for name, split in lists.items():
        if (file := folder / f"{name}.txt").is_file():
            for line in filter(None, map(str.strip, read_text(file, context).splitlines())):
                splits.setdefault(PureWindowsPath(line).stem if is_image(line) else line, split)
    return splits
