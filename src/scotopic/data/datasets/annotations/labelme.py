"""Read LabelMe's labels: a JSON file for each image, beside it or in a folder of annotations."""

import math
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import Field

from scotopic.data.context import LoadContext
from scotopic.data.datasets.annotations.checked import Entry, read_checked
from scotopic.data.datasets.annotations.rows import Row, table_of
from scotopic.data.datasets.annotations.voc import image_for
from scotopic.data.datasets.manifests.geometry import Corners, around_centre, bounding_box
from scotopic.data.datasets.manifests.paths import Finder
from scotopic.data.datasets.manifests.table import Table

FORM = "LabelMe's JSON"

_IGNORED = "__ignore__"  # The label that LabelMe gives to what no model should learn.
_SHAPES = re.compile(r'"shapes"\s*:\s*\[')
_FIELDS = re.compile(r'"(imagePath|shape_type|flags)"\s*:')


class _Shape(Entry):
    label: str
    points: list[tuple[float, float]] = Field(min_length=1)
    shape_type: str | None = None


class _Document(Entry):
    shapes: list[_Shape]
    flags: dict[str, bool] | None = None  # Labels of the whole image.
    path: str = Field(alias="imagePath")
    width: float | None = Field(None, alias="imageWidth")
    height: float | None = Field(None, alias="imageHeight")


def is_labelme(ends: str) -> bool:
    """Return whether a file is LabelMe's JSON, given the text of its start and end."""
    return ends.startswith("{") and bool(_SHAPES.search(ends) and _FIELDS.search(ends))


def read_labelme(path: Path, files: Sequence[Path], context: LoadContext) -> Table:
    """Read LabelMe's JSON `files` into a table with a row for each shape.

    If no file has shapes, each flag that is set labels its whole image. `path` is the folder that
    holds the files, or the single file itself.
    """
    root = path if path.is_dir() else path.parent
    find, rows = Finder(root), list[Row]()
    documents = {file: read_checked(file, _Document, FORM, context) for file in files}
    boxed = any(document.shapes for document in documents.values())
    for file, document in documents.items():
        place, image = os.path.relpath(file, root), image_for(file, document.path, find)
        flags = [name for name, on in (document.flags or {}).items() if on and name != _IGNORED]
        file_rows = list(_objects(document, place, image))
        file_rows += [] if boxed else [Row(place, image, flag) for flag in flags]
        rows += file_rows or [Row(place, image, empty=not document.shapes and not flags)]
    return table_of(FORM, path, rows, context, [root])


def _objects(document: _Document, place: str, image: str) -> Iterator[Row]:
    """Yield a row for each shape in `document`, except those labelled `__ignore__`.

    `image` is the path of the annotated image, and `place` names the JSON file in messages.
    """
    size = (document.width, document.height) if document.width and document.height else None
    for number, shape in enumerate(document.shapes, 1):
        if shape.label != _IGNORED:
            yield Row(f"{place}, shape {number}", image, shape.label, _box(shape), size)


def _box(shape: _Shape) -> Corners:
    """Return the box around a shape. A circle is stored as its centre and a point on its rim."""
    if shape.shape_type == "circle":
        radius = math.dist(shape.points[0], shape.points[-1])
        return around_centre(*shape.points[0], radius, radius)
    return bounding_box([value for point in shape.points for value in point])
