"""Read YOLO labels: a text file for each image, with a line for each object.

The text file is in a `labels/` folder, or beside the image.
"""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from scotopic.data.context import LoadContext
from scotopic.data.datasets.annotations.rows import Row, table_of
from scotopic.data.datasets.annotations.yolo_config import Config, located, read_config
from scotopic.data.datasets.annotations.yolo_lines import LineFormat
from scotopic.data.datasets.manifests.files import read_text
from scotopic.data.datasets.manifests.geometry import bounding_box
from scotopic.data.datasets.manifests.table import Table, quoted
from scotopic.data.io.walk import files_under, is_image
from scotopic.errors import InputError

FORM = "YOLO"

_LINE = re.compile(r"\d+(\.0*)?([ \t]+-?[\d.]+(e-?\d+)?){4,}\s")
_IMAGES = re.compile(r"(?i)(.*[/\\]|)(images|jpegimages)([/\\].*)")
# Roboflow's oriented boxes for YOLOv5: four corners in pixels, the class's name and a difficulty.
_ORIENTED_FOLDER = "labelTxt"
_ORIENTED_LINE = re.compile(r"\s*((?:-?[\d.]+(?:e-?\d+)?\s+){8})(\S.*?)\s+\d\s*")


def is_yolo(ends: str) -> bool:
    """Return whether a file's text, `ends`, starts with a line of YOLO labels."""
    return bool(_LINE.match(ends[:200] + "\n") or _ORIENTED_LINE.match(ends[:400]))


def label_files(image: str) -> list[str]:
    """Return the paths at which the label file of `image` may be, the likeliest first."""
    beside = image.rpartition(".")[0] + ".txt"
    folder, name = os.path.split(beside)
    below = os.path.join(folder, "labels", name)  # noqa: PTH118 (where Ultralytics saves results)
    if not (match := _IMAGES.fullmatch(beside)):
        return [beside, below]
    labels = "Labels" if match[2] == "Images" else "labels"
    return [match[1] + labels + match[3], beside, below, match[1] + _ORIENTED_FOLDER + match[3]]


def read_yolo(path: Path, context: LoadContext) -> Table:
    """Read a YOLO dataset into a table with a row for each labelled object.

    An image without objects also gets a row, which has no label. `path` is the dataset's folder, or
    its YAML file.
    """
    root = path if path.is_dir() else path.parent
    existing_labels = filter(None, map(_label_file, _images_in(root)))
    config = read_config(
        path, next(existing_labels, path).parent if path.is_dir() else root, context
    )
    splits: dict[str, str] = {}
    orphans = []
    for split, sources in (config.splits or {"": [root]}).items():
        for source in sources:
            images = (
                _images_in(source) if source.is_dir() else _listed_images(source, root, context)
            )
            for image in images:  # An image that is listed for training is never tested on.
                splits.setdefault(image, split)
            orphans += [(file, split) for file in _label_files_of(source)]
    used = {file for image in splits for file in label_files(image)}
    missing = {_image_of(file): (file, split) for file, split in orphans if file not in used}
    files = {image: _label_file(image) for image in splits}
    for image, (orphan, split) in missing.items():
        files[image], splits[image] = Path(orphan), split
    lines = {file: read_text(file, context).splitlines() for file in files.values() if file}
    numbers = (line.split()[1:] for file in lines for line in lines[file])
    line_format = LineFormat.of(numbers, config.keypoints)
    # An image without a label file counts as background if the YAML file puts it in a split, or if
    # other images in its folder have label files.
    rows, annotated = [], {Path(image).parent for image, file in files.items() if file}
    for image, file in files.items():
        name, split = os.path.relpath(image, root), splits[image]
        columns = {"split": split} if split else {}
        objects = list(_objects(file, lines[file], root, config, line_format)) if file else []
        if not objects and image not in missing:
            empty = bool(split) or Path(image).parent in annotated
            rows.append(Row(name, name, columns=columns, empty=empty))
        rows += [row._replace(path=name, columns=columns) for row in objects]
    return table_of(FORM, path, rows, context, [root])


def _label_file(image: str) -> Path | None:
    """Return the label file of `image`, or None if it has none."""
    return next(filter(Path.is_file, map(Path, label_files(image))), None)


def _images_in(folder: Path) -> Iterator[str]:
    """Yield the path of each image or video under `folder`, at any depth."""
    return filter(is_image, files_under(folder))


def _listed_images(file: Path, root: Path, context: LoadContext) -> Iterator[str]:
    """Yield the image paths that a text `file`, such as `train.txt`, lists one on each line."""
    for line in filter(None, map(str.strip, read_text(file, context).splitlines())):
        yield str(located(line, file.parent) or located(line, root) or root / line)


def _label_files_of(folder: Path) -> Iterable[str]:
    """Return the text files in the `labels` folders that belong to the images in `folder`."""
    labels_folder = Path(label_files(str(folder / "any.png"))[0]).parent
    files = files_under(labels_folder) if folder.is_dir() and labels_folder.is_dir() else ()
    return (
        file
        for file in files
        if file.endswith(".txt")
        and not file.endswith("classes.txt")
        and (labels_folder != folder or "labels" in Path(file).relative_to(folder).parts)
    )


def _image_of(file: str) -> str:
    """Return the path that the missing image of a label `file` would have, for reporting it."""
    return re.sub(r"(.*[/\\]|^)labels([/\\].*)\.txt", r"\1images\2.jpg", file)


def _objects(
    file: Path, lines: Iterable[str], root: Path, config: Config, line_format: LineFormat
) -> Iterator[Row]:
    """Yield a row for each of the `lines` of a label file. The caller fills in the image's path."""
    name = os.path.relpath(file, root)
    for number, line in enumerate(lines, 1):
        if not (words := line.split()):
            continue
        try:
            if _ORIENTED_FOLDER in file.parts and (match := _ORIENTED_LINE.fullmatch(line)):
                label, box, track = match[2], bounding_box(list(map(float, match[1].split()))), ""
            else:
                label, (box, track) = _label(words[0], config), line_format.read(words[1:])
        except ValueError as error:
            raise InputError(f"{file}, line {number}: {quoted(line)} {error}") from None
        yield Row(f"{name}, line {number}", "", label, box, track=track)


def _label(word: str, config: Config) -> str:
    """Return the class name for the class number `word`, or the number if no names are known."""
    if not (match := re.fullmatch(r"0*([0-9]+)(\.0*)?", word[:20])):
        raise ValueError("does not start with a YOLO class's number. Correct it.")
    if config.names and match[1] not in config.names:
        raise ValueError(
            f"has the class {match[1]}, which has no name. Add it to the list of class names, or "
            "raise nc in the YAML file."
        )
    return config.names.get(match[1], match[1])
