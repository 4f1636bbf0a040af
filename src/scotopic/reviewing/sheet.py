"""Build `review.csv`: a manifest of all reviewed images, with those to check at the top."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from scotopic.data.conditions.darkness import mentions_day_or_night, split_folders
from scotopic.data.datasets.annotations.rows import CORNERS
from scotopic.data.datasets.groups import column_names
from scotopic.data.datasets.layouts.listing import Unlabelled
from scotopic.data.datasets.manifests.columns import is_reserved
from scotopic.data.datasets.manifests.sizes import in_pixels, read_frame_sizes
from scotopic.data.io.formats.decode import ImageFile
from scotopic.data.io.images import FileImages
from scotopic.data.names import column_key
from scotopic.options.data import FOLDER, DataOptions
from scotopic.reviewing.findings import UNLABELLED, Item, Review

# Columns with these names would be read as another box, or would rescale or rotate the table's own.
_BOX_COLUMN = re.compile(
    "bbox|box|boundingbox|rotation|(bbox|box|image|img|original)?"
    "([xywh]|[xy](min|max|tl|br|[012])|left|top|right|bottom|width|height)"
)


class _Line(NamedTuple):
    """One row of the table, before its path and its box are formatted."""

    file: ImageFile | str  # A string names a position in an array.
    split: str
    cells: Mapping[str, str]
    label: str = ""
    suggestion: str = ""
    issue: str = ""


def rows_of(
    review: Review, unlabelled: Sequence[Unlabelled], folder: Path, options: DataOptions
) -> list[dict[str, str]]:
    """Return the rows of `review.csv`, with paths relative to `folder`.

    The data's own `unlabelled` rows are all kept, even those that the review did not examine.
    """
    lines = [_line(item, issue) for item, issue in items_in_order(review)]
    listed = {line.file for line in lines}
    lines += [_Line(*row) for row in unlabelled if row.cells and row.file not in listed]
    boxed = any(isinstance(line.file, ImageFile) and line.file.box for line in lines)
    names = dict.fromkeys(name for line in lines for name in line.cells)
    kept = {name: new for name in names if (new := _kept_as(name, options, boxed=boxed))}
    return [
        {"path": _path(line.file, folder), "label": line.label, "suggestion": line.suggestion}
        | {"issue": line.issue, "split": line.split}
        | {new: str(line.cells.get(name, "")) for name, new in kept.items()}
        | (_box(line.file, options.axes) if boxed else {})
        for line in lines
    ]


def _kept_as(name: str, options: DataOptions, *, boxed: bool) -> str | None:
    """Return the name under which the data's column `name` is copied to `review.csv`.

    Returns None if one of the table's own columns replaces it. A column that could be mistaken for
    one of those is renamed.
    """
    key, competes = column_key(name), False
    for option in ("path_column", "label_column", "split_column"):
        given, reserved = getattr(options, option), is_reserved(name, option)
        if (key == column_key(given)) if given else reserved:
            return None
        competes |= reserved
    if key in ("issue", "suggestion") or key in map(column_key, CORNERS if boxed else ()):
        return None
    named_box = key in map(column_key, options.box_columns or ())
    competes |= bool(boxed or options.box_columns) and bool(named_box or _BOX_COLUMN.fullmatch(key))
    return f"given {name}" if competes else name


def items_in_order(review: Review) -> Iterator[tuple[Item, str]]:
    """Yield each reviewed image with the text of its `issue` column, in the order of the table.

    Frames to label come first, then doubtful labels, then near copies. The rest have an empty
    issue.
    """
    issues = {item.key: (item, "label this") for item in review.to_label}
    issues |= {item.key: (item, "check the label") for item in review.labelled[: review.suspects]}
    for number, copies in enumerate(review.copies, 1):
        for item in copies:
            issues.setdefault(item.key, (item, f"near copy, set {number}"))
    yield from issues.values()
    everything = review.labelled + review.unlabelled
    yield from ((item, "") for item in everything if item.key not in issues)


def _line(item: Item, issue: str) -> _Line:
    """Build the table's row for `item`. A labelled image gets a suggestion only with an `issue`."""
    split, images = item.split, item.split.store.images
    cells = {name: split.columns[name][item.place] for name in column_names(split)}
    if mentions_day_or_night(folder := split_folders(split)[item.place]):
        cells[FOLDER] = folder
    return _Line(
        images.files[split.rows[item.place]] if isinstance(images, FileImages) else item.name,
        "train" if item.part == UNLABELLED else item.part,
        cells,
        item.label,
        item.suggestion if issue or not item.label else "",
        issue,
    )


def _path(file: ImageFile | str, folder: Path) -> str:
    """Return the path of `file` relative to `folder`, with forward slashes."""
    if isinstance(file, str):
        return file
    path = Path(file.path).parent.resolve() / Path(file.path).name
    with suppress(ValueError):  # On Windows, it may be on another drive.
        path = Path(os.path.relpath(path, folder.resolve()))
    return file._replace(path=path.as_posix()).name


def _box(file: ImageFile | str, axes: str | None) -> dict[str, str]:
    """Return the cells for the corners of the file's box in pixels, blank if it has none."""
    if isinstance(file, str) or not (box := file.box):
        return dict.fromkeys(CORNERS, "")
    if box.relative and (frame := read_frame_sizes([file.path], axes).get(file.path)):
        box = in_pixels(box, frame)
    return {name: f"{side:.10g}" for name, side in zip(CORNERS, box[:4], strict=True)}
