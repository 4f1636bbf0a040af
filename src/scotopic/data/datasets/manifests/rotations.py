"""Apply the `rotation` column that CVAT and Label Studio export with each rectangle."""

import math

from scotopic.data.datasets.manifests.geometry import (
    around_rotated,
    around_rotated_at_corner,
    clipped,
)
from scotopic.data.datasets.manifests.table import Table, quoted
from scotopic.data.earlier_rules import EARLIER_RULES
from scotopic.data.io.formats.decode import Box


def rotations_in(table: Table) -> dict[int, float]:
    """Return the rotation in degrees of each row of `table` that has a non-zero one, by row.

    The result is empty for an annotation export, whose boxes are already axis-aligned, and for a
    `rotation` column without any number, which must mean something else.
    """
    indices = table.matching(["rotation"])
    if not indices or table.export_format or EARLIER_RULES.get():
        return {}
    cells = table.column(indices[0])
    angles = {
        row: _number(cell) for row, cell in enumerate(cells) if cell not in ("", "NA", "NaN", "nan")
    }
    faulty = [row for row, angle in angles.items() if not math.isfinite(angle)]
    if len(faulty) == len(angles):
        return {}
    if faulty:
        problem = f"the rotation {quoted(cells[faulty[0]])} is not a number of degrees"
        raise table.error(faulty, f"{problem}. Correct it, or rename the column.")
    return {row: angle for row, angle in angles.items() if angle}


def rotated(box: Box, degrees: float, size: tuple[float, float], *, at_corner: bool) -> Box:
    """Rotate `box` clockwise, and return the axis-aligned box around the result.

    `size` is the image's width and height. The box turns about its top left corner if `at_corner`
    is true, and otherwise about its centre.
    """
    # Rotate in pixels, because angles are only meaningful if both axes have the same unit.
    width, height = size if box.relative else (1, 1)
    pixels = box.left * width, box.top * height, box.right * width, box.bottom * height
    turn = around_rotated_at_corner if at_corner else around_rotated
    left, top, right, bottom = turn(pixels, degrees)
    corners = left / width, top / height, right / width, bottom / height
    return Box(*(clipped(corners) if box.relative else corners), box.relative)


def _number(cell: str) -> float:
    """Parse a cell as a float, allowing a decimal comma. Return NaN if it is not a number."""
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return math.nan
