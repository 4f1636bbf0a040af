"""Apply a table's column `rotation`, which CVAT and Label Studio give with a rectangle."""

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
    """Map rows to their angles in degrees, where those are not zero.

    An export's boxes are upright already, and a column without any number means something else.
    """
    found = table.matching(["rotation"])
    if not found or table.form or EARLIER_RULES.get():
        return {}
    cells = table.column(found[0])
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
    """Return the upright box around `box` once it has turned clockwise in an image of `size`."""
    # Angles hold only where both axes have the same unit.
    width, height = size if box.relative else (1, 1)
    pixels = box.left * width, box.top * height, box.right * width, box.bottom * height
    turn = around_rotated_at_corner if at_corner else around_rotated
    left, top, right, bottom = turn(pixels, degrees)
    corners = left / width, top / height, right / width, bottom / height
    return Box(*(clipped(corners) if box.relative else corners), box.relative)


def _number(cell: str) -> float:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return math.nan
