"""`review.csv`: every image of a review as a manifest, with the rows to look at first."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from scotopic.data.annotations.rows import CORNERS
from scotopic.data.formats.decode import ImageFile
from scotopic.data.groups import column_names
from scotopic.data.images import FileImages
from scotopic.data.manifests.columns import is_reserved
from scotopic.data.manifests.sizes import frames_of, in_pixels
from scotopic.data.names import column_key
from scotopic.options.data import FOLDER
from scotopic.tasks.classify.review.findings import UNLABELLED, Item, Review

# These would compete with the table's own columns, or rescale its boxes.
_REPLACED = re.compile(
    "issue|suggestion|(bbox|box|boundingbox|image|img|original)?"
    "([xywh]|[xy](min|max|[012])|left|top|right|bottom|width|height)?"
)


def rows_of(review: Review, folder: Path) -> list[dict[str, str]]:
    """Paths start at `folder`. Data without splits of its own gets none, and is cut as before."""
    items = list(_in_order(review))
    parts = {item.part for item, _ in items} - {UNLABELLED}
    boxed = any((file := _file(item)) and file.box for item, _ in items)
    rows = []
    for item, issue in items:
        row = {"path": _path(item, folder), "label": item.label}
        row |= {"suggestion": item.suggestion * bool(issue or not item.label), "issue": issue}
        if parts != {"train"}:
            row["split"] = "train" if item.part == UNLABELLED else item.part
        for name in column_names(item.split):
            if not is_reserved(name) and not _REPLACED.fullmatch(column_key(name)):
                row["folder" if name == FOLDER else name] = item.split.columns[name][item.place]
        rows.append(row | (_box(item) if boxed else {}))
    names = dict.fromkeys(name for row in rows for name in row)
    return [{name: str(row.get(name, "")) for name in names} for row in rows]


def _in_order(review: Review) -> Iterator[tuple[Item, str]]:
    issues = {item.key: (item, "label this") for item in review.to_label}
    issues |= {item.key: (item, "check the label") for item in review.labelled[: review.suspects]}
    for number, copies in enumerate(review.copies, 1):
        for item in copies:
            issues.setdefault(item.key, (item, f"near copy, set {number}"))
    yield from issues.values()
    yield from ((one, "") for one in review.labelled + review.unlabelled if one.key not in issues)


def _file(item: Item) -> ImageFile | None:
    images = item.split.store.images
    return images.files[item.split.rows[item.place]] if isinstance(images, FileImages) else None


def _path(item: Item, folder: Path) -> str:
    if not (file := _file(item)):
        return item.name
    path = Path(file.path).parent.resolve() / Path(file.path).name
    with suppress(ValueError):  # On Windows, it may be on another drive.
        path = Path(os.path.relpath(path, folder.resolve()))
    return file._replace(path=path.as_posix()).name


def _box(item: Item) -> dict[str, str]:
    if not (file := _file(item)) or not file.box:
        return {}
    images = item.split.store.images
    assert isinstance(images, FileImages)
    box = file.box
    if box.relative:
        box = in_pixels(box, frames_of([file.path], images.axes)[file.path])
    return {name: f"{side:.10g}" for name, side in zip(CORNERS, box[:4], strict=True)}
