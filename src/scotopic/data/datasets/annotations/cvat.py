"""Read CVAT's native XML exports, for images and for video."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from xml.etree.ElementTree import Element

from scotopic.data.context import LoadContext
from scotopic.data.datasets.annotations.rows import Row, is_set, table_of
from scotopic.data.datasets.annotations.xml_files import number_in, read_xml
from scotopic.data.datasets.manifests import geometry
from scotopic.data.datasets.manifests.geometry import Corners
from scotopic.data.datasets.manifests.paths import Finder
from scotopic.data.datasets.manifests.table import Table
from scotopic.data.io.walk import subfolders
from scotopic.data.names import split_named_in
from scotopic.errors import InputError

FORM = "CVAT's XML"

_ROOT = re.compile(r"<annotations>\s*<(version|meta|image|track)\b")
_CUBOID = [
    f"{axis}{end}{side}{face}" for face in "12" for side in "lr" for end in "tb" for axis in "xy"
]


def is_cvat(ends: str) -> bool:
    """Return whether a file is CVAT's XML, given the text of its start and end."""
    return bool(_ROOT.search(ends))


def read_cvat(path: Path, context: LoadContext) -> Table:
    """Read CVAT's XML export into a table with a row for each shape.

    A track in a video gets a row for each frame in which it is visible. An image without shapes
    gets a row for each of its tags, or one row without a label if it has no tags either.
    """
    document, export_folder = read_xml(path, context), path.parent
    images = export_folder / "images" if (export_folder / "images").is_dir() else export_folder
    rows = [*_image_rows(document, path), *_track_rows(document, path, images)]
    subsets = {row.columns.get("subset", "") for row in rows}
    folders = {name for name in subsets if name and (images / name).is_dir()}
    has_splits = any(map(split_named_in, subsets))
    for index, row in enumerate(rows):
        subset = (columns := dict(row.columns)).pop("subset", "")
        if has_splits:
            columns["split"] = split_named_in(subset) or "train"
        name = f"{subset}/{row.path}" if subset in folders else row.path
        rows[index] = row._replace(path=name, columns=columns)
    return table_of(FORM, path, rows, context, [images, export_folder, *subfolders(images)])


def _image_rows(document: Element, path: Path) -> Iterator[Row]:
    """Yield the rows for the shapes and tags of each `<image>` element."""
    for image in document.iterfind("image"):
        name, place = image.get("name", ""), f"image {image.get('id', ''):.40}"
        size = _size(image.get("width"), image.get("height"))
        columns = {"subset": image.get("subset", "")}
        shapes = [shape for shape in image if shape.tag != "tag"]
        for number, shape in enumerate(shapes or image.findall("tag"), 1):
            where, label = f"{place}, {shape.tag:.40} {number}", shape.get("label", "")
            if shape.tag == "tag":
                yield Row(where, name, label, columns=columns)
            elif not is_set(shape.get("outside")):
                box = _checked_box(shape, path, where)
                yield Row(where, name, label, box, size, _attributes(shape) | columns)
        if not len(image):
            yield Row(place, name, columns=columns, empty=True)


def _track_rows(document: Element, path: Path, images: Path) -> Iterator[Row]:
    """Yield a row for each visible frame of each track, and for each frame without objects.

    The export has already interpolated between key frames. `images` is the folder of the frames.
    """
    tracks, sizes = document.findall("track"), document.findall("meta//original_size")
    if not tracks:
        return
    size = _size(*map(sizes[0].findtext, ("width", "height"))) if len(sizes) == 1 else None
    find, marked = Finder(images), set[tuple[str, str]]()
    for track in tracks:
        subset, track_id = track.get("subset", ""), track.get("id", "")
        # CVAT also writes a shape that belongs to no track as a track, of one visible frame.
        shapes = [shape for shape in track if not is_set(shape.get("outside"))]
        for shape in shapes:
            frame = f"frame_{shape.get('frame', ''):0>6.20}"
            place = f"track {track_id:.40}, {frame}"
            frame_path = find(os.path.join(subset, frame))  # noqa: PTH118
            name = Path(frame_path).name if frame_path else f"{frame}.png"
            marked.add((subset, name))
            box, columns = _checked_box(shape, path, place), _attributes(shape) | {"subset": subset}
            tracked = track_id if len(shapes) > 1 else ""
            yield Row(place, name, track.get("label", ""), box, size, columns, track=tracked)
    for subset in sorted({subset for subset, _ in marked}):
        for file in sorted((images / subset).glob("frame_[0-9]*")):
            if (subset, file.name) not in marked:
                yield Row(file.stem, file.name, columns={"subset": subset}, empty=True)


def _size(width: str | None, height: str | None) -> tuple[float, float] | None:
    """Parse an image's width and height, or return None if either is missing or invalid."""
    try:
        return float(width or ""), float(height or "")
    except ValueError:
        return None


def _attributes(shape: Element) -> dict[str, str]:
    """Return a shape's custom attributes and its `occluded` flag, as metadata columns."""
    named = {item.get("name", ""): item.text or "" for item in shape.iterfind("attribute")}
    return named | {"occluded": shape.get("occluded", "0")}


def _checked_box(shape: Element, path: Path, place: str) -> Corners:
    """Return the bounding box of `shape`, or raise an error that names its `place` in `path`."""
    try:
        return _box(shape)
    except (KeyError, ValueError):
        raise InputError(
            f"{path}, {place}: its coordinates are missing, or are not all numbers. "
            "Correct them, or export it again."
        ) from None


def _box(shape: Element) -> Corners:
    """Return the axis-aligned bounding box of any of CVAT's shapes."""
    values, rotation = shape.attrib, number_in(shape.get("rotation", "0"))
    if shape.tag == "box":
        box = geometry.bounding_box(_numbers(values, "xtl", "ytl", "xbr", "ybr"))
        return geometry.around_rotated(box, rotation)
    if shape.tag == "ellipse":
        x, y, across, down = _numbers(values, "cx", "cy", "rx", "ry")
        return geometry.around_ellipse(x, y, across, down, rotation)
    if shape.tag == "mask":
        left, top, width, height = _numbers(values, "left", "top", "width", "height")
        return geometry.bounding_box((left, top, left + width, top + height))
    if shape.tag == "cuboid":
        return geometry.bounding_box(_numbers(values, *_CUBOID))
    if shape.tag == "skeleton":
        joints = (joint for joint in shape.iterfind("points") if not is_set(joint.get("outside")))
        return geometry.bounding_box([edge for joint in joints for edge in _box(joint)] or (0, 0))
    return geometry.bounding_box(list(map(float, re.split("[,;]", values["points"]))))


def _numbers(values: Mapping[str, str], *names: str) -> list[float]:
    """Parse the XML attributes `names` as numbers."""
    return [number_in(values[name]) for name in names]
