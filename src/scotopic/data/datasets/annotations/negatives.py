"""Make a class of the images in which an annotation export marks no object.

The other classes are crops, so a model could recognise whole frames by their scale alone. Each
empty image is therefore cropped to a box borrowed from an annotated image, which resembles a
detector's false alarm.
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
from scotopic.data.datasets.manifests.sizes import Frame, in_pixels, read_frame_sizes
from scotopic.data.datasets.manifests.table import Table
from scotopic.data.earlier_rules import EARLIER_RULES
from scotopic.data.io.formats.decode import Box
from scotopic.data.names import class_key, custom_split_names, split_named_in
from scotopic.options.data import NONE

# Tables by split. The key is None if a table's rows may belong to different splits.
Tables = Mapping[str | None, Table]

# Default names for the class. The first that is not already a label is used.
_NAMES = ("empty", "background", "no object")
_PATH, _LABEL, _BOX, _SIZE = 0, 1, slice(2, 6), slice(6, 8)  # The columns of an export's table.


def with_negatives(tables: Tables, context: LoadContext) -> Tables:
    """Add a background class, made of the images in which an annotation export marks no object.

    Return new `tables` in which each such image has that class's label, and a crop box that is
    copied from an annotated image. The tables are returned unchanged if the class is turned off, or
    if the training split would have no example of it.
    """
    if not any(table.empty for table in tables.values()):
        return tables
    name = _class_name(tables, context)
    chosen = {split: _empty_rows(table, split, context) for split, table in tables.items()}
    splits = {split for rows in chosen.values() for split in rows.values()}
    trains = any("train" in _splits(table, split, context) for split, table in tables.items())
    # A class without training images could not be learnt.
    if not name or not splits or (trains and "train" not in splits):
        return tables
    count = sum(map(len, chosen.values()))
    context.choices.append(
        f"{count:,} images without any object form the class {name}; "
        "--empty-class none leaves them out."
    )
    return {
        split: _label_negatives(table, list(chosen[split]), name, context)
        if chosen[split]
        else table
        for split, table in tables.items()
    }


def has_empty_class(classes: Iterable[str]) -> bool:
    """Return whether any of `classes` has one of the default names for images without objects."""
    return any(class_key(name) in map(class_key, _NAMES) for name in classes)


def _class_name(tables: Tables, context: LoadContext) -> str | None:
    """Choose a name for the class of images without objects, or None to leave those images out."""
    options = context.options
    if options.empty_class:
        return None if options.empty_class == NONE else options.empty_class
    rows = [cells for table in tables.values() if table.export_format for cells in table.rows]
    # Where whole images get labels, as in COCO Camera Traps, one without any is not yet labelled.
    labels_images = any(cells[_LABEL] and not any(cells[_BOX]) for cells in rows)
    if labels_images or EARLIER_RULES.get() or options.label_column not in (None, "label"):
        return None
    taken = {class_key(cells[_LABEL]) for cells in rows}
    return next((name for name in _NAMES if name not in taken), None)


def _splits(table: Table, split: str | None, context: LoadContext) -> list[str]:
    """Return each row's split, from the table's own `split`, its split column or its folders."""
    if split or not table.export_format:
        return [split or ""] * len(table.rows)
    split_of_name = (
        custom_names.get
        if (custom_names := custom_split_names(context.options))
        else split_named_in
    )
    if (column := columns.find(table, "split_column", context.options)) is not None:
        return [split_of_name(cell.lower()) or "train" for cell in table.column(column)]
    folders = (Path(path.lower()).parent.parts for path in table.column(_PATH))
    return [next(filter(None, map(split_of_name, parts)), "train") for parts in folders]


def _empty_rows(table: Table, split: str | None, context: LoadContext) -> dict[int, str]:
    """Return the split of each row whose image has no objects, by row index.

    A split in which no image has an object is taken as not annotated, and its rows are left out.
    """
    splits = _splits(table, split, context) if table.empty else []
    annotated = {name for name, cells in zip(splits, table.rows, strict=False) if cells[_LABEL]}
    return {
        row: name
        for row, name in enumerate(splits)
        if name in annotated and table.rows[row][_PATH] in table.empty
    }


def _label_negatives(table: Table, rows: Sequence[int], name: str, context: LoadContext) -> Table:
    """Return `table` with the label `name` and a borrowed box filled in at the indices `rows`."""
    cells, axes = list(table.rows), context.options.axes
    files, faults = cropped_files(table, LoadContext(context.options))
    objects = (file for row, file in enumerate(files) if cells[row][_LABEL] and row not in faults)
    # Boxes are assigned by consistent hashing of the file's contents, so that the choice stays the
    # same when files are renamed or a few are added.
    ring = sorted((_checksum(str(file.box)), file.box, file.path) for file in objects if file.box)
    for row in rows:
        cells[row] = filled = list(cells[row])
        filled[_LABEL], path = name, files[row].path
        if ring:
            _, box, source = ring[bisect(ring, (_checksum(ends_of(Path(path))),)) % len(ring)]
            frames = read_frame_sizes((source, path), axes)
            # Unreadable files are reported later, when they are decoded.
            if source in frames and path in frames:
                filled[_BOX] = map(str, _transfer_box(box, frames[source], frames[path]))
                filled[_SIZE] = ["", ""]  # The box already fits the file's current size.
    return replace(table, rows=cells)


def _checksum(text: str) -> int:
    return zlib.crc32(text.encode())


def _transfer_box(box: Box, source: Frame, target: Frame) -> list[float]:
    """Map `box` from the `source` image to the same relative position in the `target` image.

    Return its four edges, in the same units as `box`. The result covers at least one pixel.
    """
    left, top, right, bottom = in_pixels(box, source)[:4]
    width, height = source[:2]
    fractions = clipped((left / width, top / height, right / width, bottom / height))
    left, top, right, bottom = in_pixels(Box(*fractions, True), target)[:4]
    left, top = min(math.floor(left), target.width - 1), min(math.floor(top), target.height - 1)
    edges = left, top, max(math.ceil(right), left + 1), max(math.ceil(bottom), top + 1)
    units = target[:2] * 2 if box.relative else (1,) * 4
    return [edge / unit for edge, unit in zip(edges, units, strict=True)]
