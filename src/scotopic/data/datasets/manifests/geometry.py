"""Compute the axis-aligned bounding box of a shape.

The y axis points down, so a positive angle turns a shape clockwise.
"""

import math
from collections.abc import Sequence

Corners = tuple[float, float, float, float]  # Left, top, right and bottom.

_DECIMALS = 9  # Rounding removes the error of sin and cos, which could add a pixel to a crop.


def bounding_box(points: Sequence[float]) -> Corners:
    """Return the bounding box of points given as a flat sequence x0, y0, x1, y1 and so on."""
    if not points or len(points) % 2 or not all(map(math.isfinite, points)):
        raise ValueError("these are not the coordinates of points")
    return min(points[::2]), min(points[1::2]), max(points[::2]), max(points[1::2])


def around_centre(x: float, y: float, half_width: float, half_height: float) -> Corners:
    """Return the box with this centre and these distances to its edges."""
    return bounding_box((x - half_width, y - half_height, x + half_width, y + half_height))


def around_rotated(box: Corners, degrees: float) -> Corners:
    """Return the box around a rectangle that is rotated about its centre."""
    if not degrees:
        return box
    left, top, right, bottom = box
    across, down, (cos, sin) = (right - left) / 2, (bottom - top) / 2, _cos_and_sin(degrees)
    reach = across * cos + down * sin, across * sin + down * cos
    return _rounded(around_centre(left + across, top + down, *reach))


def around_rotated_at_corner(box: Corners, degrees: float) -> Corners:
    """Return the box around a rectangle that is rotated about its top left corner."""
    left, top, right, bottom = box
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    offsets = ((u, v) for u in (0, right - left) for v in (0, bottom - top))
    points = ((left + u * cos - v * sin, top + u * sin + v * cos) for u, v in offsets)
    return _rounded(bounding_box([number for point in points for number in point]))


def around_ellipse(x: float, y: float, across: float, down: float, degrees: float) -> Corners:
    """Return the bounding box of a rotated ellipse with its centre at (x, y).

    `across` and `down` are the horizontal and vertical radii before the rotation.
    """
    cos, sin = _cos_and_sin(degrees)
    reach = math.hypot(across * cos, down * sin), math.hypot(across * sin, down * cos)
    return _rounded(around_centre(x, y, *reach))


def clipped(box: Corners) -> Corners:
    """Clip a box to the image. Its coordinates are fractions of the image's width and height."""
    left, top, right, bottom = (min(max(edge, 0.0), 1.0) for edge in box)
    return left, top, right, bottom


def _cos_and_sin(degrees: float) -> tuple[float, float]:
    """Return the absolute values of the cosine and sine of an angle."""
    angle = math.radians(degrees)
    return abs(math.cos(angle)), abs(math.sin(angle))


def _rounded(box: Corners) -> Corners:
    left, top, right, bottom = (round(edge, _DECIMALS) for edge in box)
    return left, top, right, bottom
