"""Pascal VOC: an XML file for each image, beside it or in `Annotations/`."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path, PureWindowsPath
from xml.etree.ElementTree import Element

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import ParseError, fromstring

from scotopic.data.context import LoadContext
from scotopic.data.datasets.annotations.rows import CORNERS, Row, around, note_left_out, table_of
from scotopic.data.datasets.manifests.files import read_text
from scotopic.data.datasets.manifests.paths import Finder
from scotopic.data.datasets.manifests.table import Table
from scotopic.data.io.walk import is_image
from scotopic.errors import InputError

FORM = "Pascal VOC"

_XML_FOLDER = re.compile("ann.*|xmls?|jsons?|labels?|voc", re.IGNORECASE)
_IMAGE_FOLDERS = ("JPEGImages", "images", "imgs", "img", "")


def is_voc(ends: str) -> bool:
    return "<annotation" in ends


def read_voc(path: Path, files: Sequence[Path], context: LoadContext) -> Table:
    """`path` is a folder that holds the XML `files`, or the only one."""
    root, rows, unlisted = path if path.is_dir() else path.parent, [], []
    find, lists = Finder(root), cache(partial(_image_sets, context=context))
    for file in files:
        element, place = _parsed(file, context), os.path.relpath(file, root)
        image = image_for(file, element.findtext("filename", ""), find)
        splits = lists(file.absolute().parent.parent / "ImageSets/Main")
        split = splits.get(file.stem, "" if "train" in splits.values() else "train")
        if not split:
            unlisted.append(place)
            continue
        for row in _objects(element, file, place, image):
            rows.append(row._replace(columns={"split": split, **row.columns}) if splits else row)
    note_left_out("files that ImageSets/Main does not list", unlisted, path, context)
    # The format counts pixels from 1, with both edges inside. Some tools count from 0 instead.
    if all(min(row.box) >= 1 for row in rows if row.box):
        rows = [
            row._replace(box=(box[0] - 1, box[1] - 1, box[2], box[3])) if (box := row.box) else row
            for row in rows
        ]
    return table_of(FORM, path, rows, context, [root])


def _parsed(file: Path, context: LoadContext) -> Element:
    try:
        element = fromstring(read_text(file, context).lstrip())
    except DefusedXmlException:
        raise InputError(
            f"{file} declares XML entities, which are not read. Remove them."
        ) from None
    except ParseError as error:
        raise InputError(f"{file} is cut short or damaged ({error}). Export it again.") from None
    if element.tag != "annotation":
        raise InputError(f"{file} is not {FORM}. Export the labels as that, or as COCO or YOLO.")
    return element


def image_for(file: Path, written: str, find: Finder) -> str:
    """The image of the file's own name comes first, since renaming leaves `written` stale."""
    stated = PureWindowsPath(written.strip()).name
    own = stated if Path(stated).stem == file.stem and is_image(stated) else file.stem
    folders = list(_image_folders(file.absolute().parent))
    names = dict.fromkeys(filter(None, (own, file.stem, stated)))
    tried = (find(str(folder / name)) for name in names for folder in folders)
    found = next(filter(is_image, filter(None, tried)), None)
    return os.path.relpath(found, find.root) if found else stated or own


def _image_folders(folder: Path) -> Iterator[Path]:
    yield from (folder / name for name in reversed(_IMAGE_FOLDERS))
    for parent in (folder, *folder.parents):
        if _XML_FOLDER.fullmatch(parent.name):
            yield from (
                parent.parent / name / folder.relative_to(parent) for name in _IMAGE_FOLDERS
            )
            return


def _objects(element: Element, file: Path, place: str, image: str) -> Iterator[Row]:
    objects = element.findall("object")
    if not objects:
        yield Row(place, image)
    for number, one in enumerate(objects, 1):
        try:
            width, height = (float(element.findtext(f"size/{n}") or 0) for n in ("width", "height"))
            corners = [one.findtext(f"bndbox/{name}", "") for name in CORNERS]
            box = around([float(corner.replace(",", ".")) for corner in corners])
        except ValueError:
            raise InputError(
                f"{file}, object {number}: its bndbox and the image's size are not all numbers. "
                "Correct them, or export it again."
            ) from None
        flags = {name: one.findtext(name, "0").strip() for name in ("difficult", "truncated")}
        label = one.findtext("name", "")
        yield Row(f"{place}, object {number}", image, label, box, (width, height), flags)


def _image_sets(folder: Path, context: LoadContext) -> dict[str, str]:
    """The split of each image that the lists name. Of two splits, the earlier counts."""
    splits: dict[str, str] = {}
    lists = {"train": "train", "val": "val", "trainval": "train", "test": "test"}
    for name, split in lists.items():
        if (file := folder / f"{name}.txt").is_file():
            for line in filter(None, map(str.strip, read_text(file, context).splitlines())):
                splits.setdefault(PureWindowsPath(line).stem if is_image(line) else line, split)
    return splits
