"""Find and parse a manifest's bounding boxes, to which the images are cropped."""

import math
import re

from scotopic.data.context import LoadContext
from scotopic.data.datasets.manifests.table import Table, quoted
from scotopic.data.earlier_rules import EARLIER_RULES
from scotopic.data.io.formats.decode import Box
from scotopic.data.names import column_key
from scotopic.errors import InputError, abbreviated_list
from scotopic.options.data import NONE

_COMMON = (
    "xmin ymin xmax ymax",
    "xmin ymin width height",
    "xmin ymin w h",
    "x1 y1 x2 y2",
    "x0 y0 x1 y1",
    "left top right bottom",
    "left top width height",
    "x y w h",
    "x y width height",
)
_CVAT = "xtl ytl xbr ybr"
_PREFIXES = ("bbox", "box", "")
_FORMS = ("xyxy", "xywh")


def box_columns(table: Table, context: LoadContext) -> tuple[list[int], bool]:
    """Find the columns that hold bounding boxes, from `--box-columns` or from common names.

    Return their indices (four columns, a single column of four numbers, or none), and whether the
    last two numbers are a width and height instead of a second corner.
    """
    requested = context.options.box_columns
    if requested == (NONE,):
        return [], False
    if requested and len(requested) in (2, 5) and requested[-1] in _FORMS:
        return [table.named(name, "--box-columns") for name in requested[:-1]], requested[
            -1
        ] == "xywh"
    if requested and len(requested) != 4:
        raise InputError(
            f"--box-columns cannot be {abbreviated_list(requested)}. Name the columns of left, "
            "top, right and bottom, or of left, top, width and height; or one column and then xyxy "
            "or xywh."
        )
    columns = (
        [table.named(name, "--box-columns") for name in requested]
        if requested
        else _common_box_columns(table)
    )
    if (
        not columns
        and not table.export_format
        and (single := table.matching(("bbox", "box", "boundingbox")))
    ):
        name = table.names[single[0]]
        if any(len(re.findall(r"[\d.]+", cell)) == 4 for cell in table.column(single[0])):
            raise InputError(
                f"The column {name} of {table.path} may hold two corners, or a corner and a size. "
                f"Give --box-columns {name} xyxy, or {name} xywh; or none, for the whole images."
            )
    if columns and not requested:
        names = (
            "their boxes"
            if table.export_format
            else abbreviated_list(table.names[index] for index in columns)
        )
        context.choices.append(
            f"Images are cropped to {names}; --box-columns none keeps the whole images."
        )
    return columns, bool(columns) and _is_a_size(table.names[columns[2]])


def is_geometry(name: str) -> bool:
    """Return whether a column called `name` holds a box coordinate or the size of the image."""
    sides = "|".join({side for names in (*_COMMON, _CVAT) for side in names.split()})
    return bool(re.fullmatch(f"(b?box|image|img|original)?({sides})", column_key(name)))


def has_box_columns(table: Table) -> bool:
    """Return whether `table` has four columns with common names for box coordinates."""
    return bool(_common_box_columns(table))


def _is_a_size(third: str) -> bool:
    """Return whether the name of a box's `third` column means a width, and not a right edge.

    Raise `InputError` if the name could mean either.
    """
    sized = bool(re.search(r"width|^(b?box)?w$", column_key(third)))
    if sized == bool(re.search(r"max|right|x([12]|br)$", column_key(third))):
        raise InputError(
            f"The box's column {third} may be its right edge or its width. End --box-columns with "
            "xyxy if it is the right edge, or with xywh if it is the width."
        )
    return sized


def _common_box_columns(table: Table) -> list[int]:
    """Return the indices of four box columns with common names, or an empty list."""
    known = _COMMON if EARLIER_RULES.get() else (*_COMMON, _CVAT)
    for names in (
        [prefix + name for name in header.split()] for prefix in _PREFIXES for header in known
    ):
        matches = [table.matching([name]) for name in names]
        if all(len(indices) == 1 for indices in matches):
            return [indices[0] for indices in matches]
    return []


def boxes(table: Table, columns: list[int], sized: bool) -> list[Box | None]:
    """Parse each row's box from `columns`, giving None (the whole image) for a row without one.

    `sized` means that the last two numbers are a width and height. The numbers are pixels, unless
    none exceeds 1, which makes them fractions of the image's sides, or the table has Label Studio's
    percentages.
    """
    corners = [_corners(table, row, columns, sized) for row in range(len(table.rows))]
    written = (
        (*box[:2], box[2] - sized * box[0], box[3] - sized * box[1]) for box in corners if box
    )
    largest = max(map(max, written), default=0)
    # Label Studio gives x, y, width and height in per cent, beside the size in pixels.
    if sized and largest <= 100 + 1e-3 and table.matching(["original_width"]):
        return [
            box and Box(box[0] / 100, box[1] / 100, box[2] / 100, box[3] / 100, True)
            for box in corners
        ]
    relative = largest <= 1 + 1e-3
    return [Box(*box, relative) if box else None for box in corners]


def _corners(
    table: Table, row: int, columns: list[int], sized: bool
) -> tuple[float, float, float, float] | None:
    """Parse one row's box as (left, top, right, bottom), or return None if its cells are empty."""
    cells = [table.rows[row][index] for index in columns]
    if len(cells) == 1:
        cells = re.split(r"[\s,;]+", cells[0].strip("[]() "))
    if not any(cells):
        return None
    written = quoted(" ".join(cells))
    try:
        # 1,024 could be a thousand or about one, so it is rejected. 12,5 can only have a decimal
        # comma.
        if not table.export_format and any(
            re.fullmatch(r"[1-9][0-9]?,[0-9]{3}", cell) for cell in cells
        ):
            raise ValueError
        left, top, right, bottom = (float(cell.replace(",", ".")) for cell in cells)
    except ValueError:
        problem = f"the box {written} is not four plain numbers. Correct it, or empty its cells."
        raise table.error([row], problem) from None
    if sized:
        right, bottom = left + right, top + bottom
    if not (-math.inf < left < right < math.inf and -math.inf < top < bottom < math.inf):
        problem = f"the box {written} has no area. Correct it, or see --box-columns."
        raise table.error([row], problem)
    return left, top, right, bottom
