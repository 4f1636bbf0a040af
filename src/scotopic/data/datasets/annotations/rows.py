"""Build a `Table` from the objects that an annotation export lists."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from scotopic.data.context import LoadContext
from scotopic.data.datasets.manifests.geometry import Corners
from scotopic.data.datasets.manifests.table import Table, check_cells, cleaned
from scotopic.data.earlier_rules import EARLIER_RULES
from scotopic.data.names import column_key
from scotopic.errors import InputError, abbreviated_list

CORNERS = ("xmin", "ymin", "xmax", "ymax")
_SIZE = ("image_width", "image_height")
# Roboflow saves each augmented copy of a.jpg as a_jpg.rf.HASH.jpg.
_ROBOFLOW_COPY = re.compile(r"(.+)\.rf\.[0-9a-zA-Z]{20,32}\.\w+")
_FRAME_NUMBER = re.compile(r"\d+(\.\w+)?$")


class Row(NamedTuple):
    """One entry of an export: an object, a label for a whole image, or an image with neither.

    `path` is the image's path, `box` is the object's (left, top, right, bottom), and `columns`
    holds any other metadata. `place` locates the entry in the export, for messages.
    """

    place: int | str  # A row's number, or words such as "annotation 7".
    path: str
    label: str = ""
    # Either all rows use pixels, or all use fractions of the image's sides.
    box: Corners | None = None
    size: tuple[float, float] | None = None  # The width and height that the export states.
    columns: Mapping[str, str] = {}
    track: str = ""  # The id that follows one object through a video's frames.
    empty: bool = False  # The image has been annotated, and shows no object.


def is_set(flag: object) -> bool:
    """Return whether a flag is true, whether it is written as a boolean, a number or a word."""
    return str(flag).strip().lower() in ("1", "1.0", "true", "yes")


def is_roboflow_copy(name: str) -> bool:
    """Return whether a file name has the `.rf.HASH` ending that Roboflow gives its copies."""
    return bool(_ROBOFLOW_COPY.fullmatch(name))


def note_left_out(what: str, places: Sequence[object], path: Path, context: LoadContext) -> None:
    """Tell the user that some entries of the export at `path` were left out, if any were.

    `what` describes the entries in the plural, and `places` gives the location of each.
    """
    if places:
        context.choices.append(
            f"Left out {len(places):,} {what} in {path}: {abbreviated_list(places, 3)}."
        )


def table_of(
    form: str, path: Path, entries: Iterable[Row], context: LoadContext, roots: Sequence[Path] = ()
) -> Table:
    """Build a table from the `entries` of the export at `path`, whose format is named `form`.

    The first columns are the path and the label, followed by the box and the image size if any
    entry has a box. Boxes without area are left out. `roots` are the folders in which the images
    may be.
    """
    rows, without_area, empty, marked = [], [], set[str](), set[str]()
    for row in entries:
        (empty if row.empty else marked).add(cleaned(row.path))
        if row.track and not EARLIER_RULES.get():
            row = row._replace(columns={**row.columns, "track_id": _track_name(row, path)})
        if row.box and not (row.box[0] < row.box[2] and row.box[1] < row.box[3]):
            without_area.append(f"row {row.place}" if isinstance(row.place, int) else row.place)
        elif copy := _ROBOFLOW_COPY.fullmatch(row.path):
            folder = "" if path.is_dir() else f"{path.absolute().parent.name}/"
            scene = copy[1] if Path(copy[1]).parent.name else folder + copy[1]
            rows.append(row._replace(columns={"scene": scene, **row.columns}))
        else:
            rows.append(row)
    note_left_out("boxes without area", without_area, path, context)
    if not rows:
        raise InputError(f"{path} is {form}, but lists no images. Export it again.")
    boxed = any(row.box for row in rows)
    standard = ["path", "label", *CORNERS, *_SIZE] if boxed else ["path", "label"]
    taken = set(map(column_key, standard))
    others = dict.fromkeys(name for row in rows for name in row.columns)
    kept = [name for name in others if name and column_key(name) not in taken]
    check_cells(path, len(rows), len(standard) + len(kept))
    cells = [
        [
            cleaned(row.path),
            cleaned(row.label),
            *map(str, (*(row.box or [""] * 4), *(row.size or [""] * 2)) if boxed else ()),
            *(row.columns.get(name, "") for name in kept),
        ]
        for row in rows
    ]
    places = [row.place for row in rows]
    return Table(
        path, standard + kept, cells, places, form, roots, empty - marked if boxed else set()
    )


def _track_name(row: Row, export: Path) -> str:
    """Return a track name that is unique in the dataset.

    It includes the export, the split and the video, since each video numbers its tracks afresh.
    """
    source = "" if export.is_dir() else f"{export.absolute().parent.name}/{export.stem}"
    parts = (source, row.columns.get("split"), _FRAME_NUMBER.sub("", row.path), row.track)
    return " ".join(filter(None, parts))
