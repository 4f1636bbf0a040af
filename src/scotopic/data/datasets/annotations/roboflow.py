"""Read Roboflow's two CSV exports, `_classes.csv` and `_annotations.csv`.

Its COCO, YOLO and VOC exports are handled by the readers for those formats.
"""

from collections.abc import Iterator

from scotopic.data.context import LoadContext
from scotopic.data.datasets.annotations.rows import CORNERS, Row, is_roboflow_copy, table_of
from scotopic.data.datasets.manifests.geometry import bounding_box
from scotopic.data.datasets.manifests.table import Table
from scotopic.data.io.walk import files_in, is_image
from scotopic.errors import InputError

CLASSES, BOXES = "_classes.csv", "_annotations.csv"

_FORM = "Roboflow's CSV"
_TENSORFLOW = ("filename", "width", "height", "class", *CORNERS)
_RETINANET = ("filename", *CORNERS, "class")  # This form has no header.


def from_roboflow(table: Table, context: LoadContext) -> Table:
    """Convert one of Roboflow's CSV exports to a table of paths, labels and boxes.

    A table without the file name and the columns of such an export is returned unchanged. The
    description of Roboflow's segmentation masks is an error, because it gives no image a class.
    """
    name, header = table.path.name.lower(), tuple(name.lower() for name in table.names)
    if name == CLASSES and header[:2] == ("pixel value", "class"):
        raise InputError(
            f"{table.path} describes Roboflow's segmentation masks, which give no image a class. "
            "Export the project as COCO, whose boxes become crops."
        )
    if name == CLASSES and "filename" in header and not table.matching(["label", "class"]):
        return table_of(_FORM, table.path, _classes(table, header.index("filename")), context)
    if name == BOXES and len(header) == len(_RETINANET) and is_image(header[0]):
        table = Table(table.path, _RETINANET, [table.names, *table.rows], [1, *table.row_numbers])
    elif name != BOXES or header != _TENSORFLOW:
        return table
    return table_of(_FORM, table.path, _boxes(table), context)


def _classes(table: Table, path_column: int) -> Iterator[Row]:
    """Yield a row for each label in `_classes.csv`, which has a column of 0 and 1 for each class.

    `path_column` is the index of the column of file names.
    """
    classes = {
        index: name for index, name in enumerate(table.names) if name and index != path_column
    }
    for row, (number, cells) in enumerate(zip(table.row_numbers, table.rows, strict=True)):
        marks = {name: cells[index].removesuffix(".0") for index, name in classes.items()}
        if not {"0", "1"} >= set(marks.values()):
            raise table.error([row], "each class needs a 0 or a 1. Export the file again.")
        labels = [name for name, mark in marks.items() if mark == "1" and name != "Unlabeled"]
        yield from (Row(number, cells[path_column], label) for label in labels or [""])


def _boxes(table: Table) -> Iterator[Row]:
    """Yield a row for each box in `_annotations.csv`, and for each exported image without one."""
    names = [name.lower() for name in table.names]
    for row, (number, cells) in enumerate(zip(table.row_numbers, table.rows, strict=True)):
        cell = dict(zip(names, cells, strict=True))
        try:
            corners = [cell[name].replace(",", ".") for name in CORNERS]
            box = bounding_box(list(map(float, corners))) if any(corners) or cell["class"] else None
            size = (float(cell["width"]), float(cell["height"])) if "width" in cell else None
        except ValueError:
            problem = "its box and size are not all numbers. Export the file again."
            raise table.error([row], problem) from None
        yield Row(number, cell["filename"], cell["class"], box, size, empty=box is None)
    # The table has a row for each box, so an exported image without a row has no object.
    listed = set(table.column(names.index("filename")))
    for name in sorted(files_in(table.path.parent)):
        if name not in listed and is_roboflow_copy(name) and is_image(name):
            yield Row(name, name, empty=True)
