"""Make a class of the images in which an export marks no object.

The other classes are crops, so whole frames would stand out by their scale alone. Each empty image
is therefore cropped to a box taken from an annotated one, much as a detector's false alarm is.
"""

import math
import zlib
from bisect import bisect
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from scotopic.data.context import LoadContext
from scotopic.data.datasets.manifests import columns
from scotopic.data.datasets.manifests.files import ends_of
from scotopic.data.datasets.manifests.geometry import clipped
from scotopic.data.datasets.manifests.listed import cropped_files
from scotopic.data.datasets.manifests.sizes import Frame, frames_of, in_pixels
from scotopic.data.datasets.manifests.table import Table
from scotopic.data.earlier_rules import EARLIER_RULES
from scotopic.data.io.formats.decode import Box
from scotopic.data.names import class_key, own_split_names, split_in
from scotopic.options.data import NONE

Tables = Mapping[str | None, Table]  # By the split of all their rows, or None if they may differ.

_NAMES = ("empty", "background", "no object")  # The first that no box has is used.
_PATH, _LABEL, _BOX, _SIZE = 0, 1, slice(2, 6), slice(6, 8)  # The columns of an export's table.


def with_negatives(tables: Tables, context: LoadContext) -> Tables:
    """Give the empty images of exports a label and a box."""
    if not any(table.empty for table in tables.values()):
        return tables
    name = _class_name(tables, context)
    chosen = {split: _negatives(table, split, context) for split, table in tables.items()}
    splits = {split for rows in chosen.values() for split in rows.values()}
    trains = any("train" in _splits(table, split, context) for split, table in tables.items())
    if not name or not splits or (trains and "train" not in splits):  # It could not be learnt.
        return tables
    count = sum(map(len, chosen.values()))
    context.choices.append(
        f"{count:,} images without any object form the class {name}; "
        "--empty-class none leaves them out."
    )
    return {
        split: _labelled(table, list(chosen[split]), name, context) if chosen[split] else table
        for split, table in tables.items()
    }


def has_empty_class(classes: Iterable[str]) -> bool:
    """Tell whether one of `classes` has a name that empty images get by default."""
    return any(class_key(name) in map(class_key, _NAMES) for name in classes)


def _class_name(tables: Tables, context: LoadContext) -> str | None:
    """Choose the name of the class, or None if the empty images are to be left out."""
    options = context.options
    if options.empty_class:
        return None if options.empty_class == NONE else options.empty_class
    rows = [cells for table in tables.values() if table.form for cells in table.rows]
    # Where whole images get labels, as in COCO Camera Traps, one without any is not yet labelled.
    labels_images = any(cells[_LABEL] and not any(cells[_BOX]) for cells in rows)
    if labels_images or EARLIER_RULES.get() or options.label_column not in (None, "label"):
        return None
    taken = {class_key(cells[_LABEL]) for cells in rows}
    return next((name for name in _NAMES if name not in taken), None)


def _splits(table: Table, split: str | None, context: LoadContext) -> list[str]:
    """Find each row's split: that of the table, of its split column, or of its folder."""
    if split or not table.form:
        return [split or ""] * len(table.rows)
    named = own.get if (own := own_split_names(context.options)) else split_in
    if (column := columns.find(table, "split_column", context.options)) is not None:
        return [named(cell.lower()) or "train" for cell in table.column(column)]
    folders = (Path(path.lower()).parent.parts for path in table.column(_PATH))
    return [next(filter(None, map(named, parts)), "train") for parts in folders]


def _negatives(table: Table, split: str | None, context: LoadContext) -> dict[int, str]:
    """Map the rows of empty images to their splits. A split without objects is not annotated."""
    splits = _splits(table, split, context) if table.empty else []
    annotated = {name for name, cells in zip(splits, table.rows, strict=False) if cells[_LABEL]}
    return {
        row: name
        for row, name in enumerate(splits)
        if name in annotated and table.rows[row][_PATH] in table.empty
    }


def _labelled(table: Table, rows: Sequence[int], name: str, context: LoadContext) -> Table:
    """Fill in the label and the box of `rows`."""
    cells, axes = list(table.rows), context.options.axes
    files, faults = cropped_files(table, LoadContext(context.options))
    objects = (file for row, file in enumerate(files) if cells[row][_LABEL] and row not in faults)
    # Matching checksums keeps the choice when files are renamed, or when a few are added.
    ring = sorted((_checksum(str(file.box)), file.box, file.path) for file in objects if file.box)
    for row in rows:
        cells[row] = filled = list(cells[row])
        filled[_LABEL], path = name, files[row].path
        if ring:
            _, box, source = ring[bisect(ring, (_checksum(ends_of(Path(path))),)) % len(ring)]
            frames = frames_of((source, path), axes)
            if source in frames and path in frames:  # Decoding names the unreadable files.
                filled[_BOX] = map(str, _scaled(box, frames[source], frames[path]))
                filled[_SIZE] = ["", ""]  # The box is for the file as it is now.
    return replace(table, rows=cells)


def _checksum(text: str) -> int:
    return zlib.crc32(text.encode())


def _scaled(box: Box, source: Frame, target: Frame) -> list[float]:
    """Move a box to the same place in another frame, where it covers at least one pixel."""
    left, top, right, bottom = in_pixels(box, source)[:4]
    width, height = source[:2]
    shares = clipped((left / width, top / height, right / width, bottom / height))
    left, top, right, bottom = in_pixels(Box(*shares, True), target)[:4]
    left, top = min(math.floor(left), target.width - 1), min(math.floor(top), target.height - 1)
    edges = left, top, max(math.ceil(right), left + 1), max(math.ceil(bottom), top + 1)
    units = target[:2] * 2 if box.relative else (1,) * 4
    return [edge / unit for edge, unit in zip(edges, units, strict=True)]
