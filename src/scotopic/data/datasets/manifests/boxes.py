"""Bounding boxes, to which the images are cropped."""

import math
import re

from scotopic.data.context import LoadContext
from scotopic.data.datasets.manifests.table import Table, quoted
from scotopic.data.earlier_rules import EARLIER_RULES
from scotopic.data.io.formats.decode import Box
from scotopic.data.names import column_key
from scotopic.errors import InputError, some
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
    """One column or four, or none; and whether the last two numbers are a size, not a corner."""
    given = context.options.box_columns
    if given == (NONE,):
        return [], False
    if given and len(given) in (2, 5) and given[-1] in _FORMS:
        return [table.named(name, "--box-columns") for name in given[:-1]], given[-1] == "xywh"
    if given and len(given) != 4:
        raise InputError(
            f"--box-columns cannot be {some(given)}. Name the columns of left, top, right and "
            "bottom, or of left, top, width and height; or one column and then xyxy or xywh."
        )
    columns = [table.named(name, "--box-columns") for name in given] if given else _common(table)
    if not columns and not table.form and (whole := table.matching(("bbox", "box", "boundingbox"))):
        name = table.names[whole[0]]
        if any(len(re.findall(r"[\d.]+", cell)) == 4 for cell in table.column(whole[0])):
            raise InputError(
                f"The column {name} of {table.path} may hold two corners, or a corner and a size. "
                f"Give --box-columns {name} xyxy, or {name} xywh; or none, for the whole images."
            )
    if columns and not given:
        names = "their boxes" if table.form else some(table.names[index] for index in columns)
        context.choices.append(f"Images are cropped to {names}; --box-columns none keeps all.")
    return columns, bool(columns) and _is_a_size(table.names[columns[2]])


def is_geometry(name: str) -> bool:
    """Whether a column of this name is part of a box, or the size of the box's image."""
    sides = "|".join({side for names in (*_COMMON, _CVAT) for side in names.split()})
    return bool(re.fullmatch(f"(b?box|image|img|original)?({sides})", column_key(name)))


def has_box_columns(table: Table) -> bool:
    return bool(_common(table))


def _is_a_size(third: str) -> bool:
    sized = bool(re.search(r"width|^(b?box)?w$", column_key(third)))
    if sized == bool(re.search(r"max|right|x([12]|br)$", column_key(third))):
        raise InputError(
            f"The box's column {third} may be its right edge or its width. "
            "End --box-columns with xyxy for the first, or xywh for the second."
        )
    return sized


def _common(table: Table) -> list[int]:
    known = _COMMON if EARLIER_RULES.get() else (*_COMMON, _CVAT)
    for names in (
        [prefix + name for name in header.split()] for prefix in _PREFIXES for header in known
    ):
        found = [table.matching([name]) for name in names]
        if all(len(one) == 1 for one in found):
            return [one[0] for one in found]
    return []


def boxes(table: Table, columns: list[int], sized: bool) -> list[Box | None]:
    """A row without a box is the whole image. If no number exceeds 1, all are relative."""
    corners = [_corners(table, row, columns, sized) for row in range(len(table.rows))]
    written = (
        (*one[:2], one[2] - sized * one[0], one[3] - sized * one[1]) for one in corners if one
    )
    largest = max(map(max, written), default=0)
    # Label Studio gives x, y, width and height in per cent, beside the size in pixels.
    if sized and largest <= 100 + 1e-3 and table.matching(["original_width"]):
        return [
            one and Box(one[0] / 100, one[1] / 100, one[2] / 100, one[3] / 100, True)
            for one in corners
        ]
    relative = largest <= 1 + 1e-3
    return [Box(*one, relative) if one else None for one in corners]


def _corners(
    table: Table, row: int, columns: list[int], sized: bool
) -> tuple[float, float, float, float] | None:
    cells = [table.rows[row][index] for index in columns]
    if len(cells) == 1:
        cells = re.split(r"[\s,;]+", cells[0].strip("[]() "))
    if not any(cells):
        return None
    written = quoted(" ".join(cells))
    try:
        # 1,024 is a thousand to some and one to others; 12,5 can only be a decimal comma.
        if not table.form and any(re.fullmatch(r"[1-9][0-9]?,[0-9]{3}", cell) for cell in cells):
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
