"""YOLO: for each image a text file, in `labels/` or beside it, with a line for each object."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from scotopic.data.context import LoadContext
from scotopic.data.datasets.annotations.rows import Corners, Row, around, clipped, table_of
from scotopic.data.datasets.annotations.yolo_config import Config, located, read_config
from scotopic.data.datasets.manifests.files import read_text
from scotopic.data.datasets.manifests.table import Table, quoted
from scotopic.data.io.walk import files_under, is_image
from scotopic.errors import InputError

FORM = "YOLO"

_LINE = re.compile(r"\d+(\.0*)?([ \t]+-?[\d.]+(e-?\d+)?){4,}\s")
_IMAGES = re.compile(r"(?i)(.*[/\\]|)(images|jpegimages)([/\\].*)")
_OVERSHOOT = 0.5  # Of a side. A box may leave the image, but larger numbers are not shares.


def is_yolo(ends: str) -> bool:
    return bool(_LINE.match(ends[:200] + "\n"))


def label_files(image: str) -> list[str]:
    """Where the labels of `image` may be."""
    beside = image.rpartition(".")[0] + ".txt"
    if not (match := _IMAGES.fullmatch(beside)):
        return [beside]
    return [f"{match[1]}{'Labels' if match[2] == 'Images' else 'labels'}{match[3]}", beside]


def read_yolo(path: Path, context: LoadContext) -> Table:
    """`path` is the data's folder, or its YAML file."""
    root = path if path.is_dir() else path.parent
    found = (one for file in _images_in(root) for one in label_files(file) if Path(one).is_file())
    config = read_config(path, Path(next(found, path)).parent if path.is_dir() else root, context)
    splits: dict[str, str] = {}
    orphans = []
    for split, sources in (config.splits or {"": [root]}).items():
        for source in sources:
            images = _images_in(source) if source.is_dir() else _listed(source, root, context)
            for image in images:  # An image that is listed for training is never tested on.
                splits.setdefault(image, split)
            orphans += [(file, split) for file in _label_files_of(source)]
    rows, used = [], {file for image in splits for file in label_files(image)}
    missing = {_image_of(file): (file, split) for file, split in orphans if file not in used}
    for image, split in (splits | {name: split for name, (_, split) in missing.items()}).items():
        files = [missing[image][0]] if image in missing else label_files(image)
        file = next((Path(one) for one in files if Path(one).is_file()), None)
        name, columns = os.path.relpath(image, root), {"split": split} if split else {}
        objects = list(_objects(file, root, config, context)) if file else []
        if not objects and image not in missing:
            rows.append(Row(name, name, columns=columns))
        rows += [Row(place, name, label, box, None, columns) for place, label, box in objects]
    return table_of(FORM, path, rows, context, [root])


def _images_in(folder: Path) -> Iterator[str]:
    return filter(is_image, files_under(folder))


def _listed(file: Path, root: Path, context: LoadContext) -> Iterator[str]:
    for line in filter(None, map(str.strip, read_text(file, context).splitlines())):
        yield str(located(line, file.parent) or located(line, root) or root / line)


def _label_files_of(folder: Path) -> Iterable[str]:
    """The text files in the `labels` folders that belong to the images in `folder`."""
    twin = Path(label_files(str(folder / "any.png"))[0]).parent
    files = files_under(twin) if folder.is_dir() and twin.is_dir() else ()
    return (
        file
        for file in files
        if file.endswith(".txt")
        and not file.endswith("classes.txt")
        and (twin != folder or "labels" in Path(file).relative_to(folder).parts)
    )


def _image_of(file: str) -> str:
    """A name for the image that a label file lacks."""
    return re.sub(r"(.*[/\\]|^)labels([/\\].*)\.txt", r"\1images\2.jpg", file)


def _objects(
    file: Path, root: Path, config: Config, context: LoadContext
) -> Iterator[tuple[str, str, Corners]]:
    name = os.path.relpath(file, root)
    for number, line in enumerate(read_text(file, context).splitlines(), 1):
        if not (words := line.split()):
            continue
        try:
            label, box = _label(words[0], config), _box(words[1:], config)
        except ValueError as error:
            raise InputError(f"{file}, line {number}: {quoted(line)} {error}") from None
        yield f"{name}, line {number}", label, box


def _label(word: str, config: Config) -> str:
    if not (match := re.fullmatch(r"0*([0-9]+)(\.0*)?", word[:20])):
        raise ValueError("does not start with a YOLO class's number. Correct it.")
    if config.names and match[1] not in config.names:
        raise ValueError(f"has the class {match[1]}, which has no name. Add it to the names.")
    return config.names.get(match[1], match[1])


def _box(words: list[str], config: Config) -> Corners:
    """From a centre and a size, perhaps with a confidence or keypoints after; or a polygon."""
    try:
        numbers = list(map(float, words))
        if len(numbers) in (4, 5) or config.keypoints:
            x, y, width, height = numbers[:4]
            numbers = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
        box = around(numbers)
    except ValueError:
        raise ValueError("is no YOLO box or polygon. Correct it, or export it again.") from None
    if min(box) < -_OVERSHOOT or max(box) > 1 + _OVERSHOOT:
        raise ValueError("is not in shares of the image, as YOLO's are. Divide by its size.")
    return clipped(box)
