"""The regions in Label Studio's annotations, and their bounding boxes."""

import math

from pydantic import AliasChoices, Field

from scotopic.data.datasets.annotations.checked import Entry
from scotopic.data.datasets.annotations.masks import around_brush
from scotopic.data.datasets.manifests.geometry import Corners, around_ellipse, bounding_box, clipped
from scotopic.data.earlier_rules import EARLIER_RULES

_KINDS = ("rectangle", "polygon", "ellipse", "", "brush", "keypoint", "vector", "bitmask")

Points = list[tuple[float, float]]


class Region(Entry):
    """A shape or a choice in a Label Studio annotation.

    Coordinates are percentages of the image's width and height.
    """

    x: float | None = None
    y: float | None = None
    width: float | None = None
    height: float | None = None
    radiusX: float | None = None
    radiusY: float | None = None
    rotation: float | None = None  # Clockwise about (x, y), in degrees.
    points: Points = Field(default_factory=list, min_length=2)
    rle: list[int] | None = None
    original_width: float | None = None
    original_height: float | None = None
    labels: list[str] = Field(
        default_factory=list, validation_alias=AliasChoices(*(f"{kind}labels" for kind in _KINDS))
    )
    choices: list[str] = Field(default_factory=list)
    taxonomy: list[list[str]] = Field(default_factory=list)

    @property
    def values(self) -> list[str]:
        """Return the region's labels and choices, and the last name of each taxonomy path."""
        return [*self.labels, *self.choices, *(path[-1] for path in self.taxonomy if path)]

    @property
    def has_area(self) -> bool:
        """Return whether the region is a mask, a polygon, a rectangle or an ellipse."""
        return bool(self.rle or self.points or self._corners())

    def box(self) -> Corners | None:
        """Return the bounding box in fractions of the image, or None for a point or a choice."""
        if self.rle and (self.labels or not EARLIER_RULES.get()):
            sides = (self.original_width or 0, self.original_height or 1) * 2
            pixels = around_brush(self.rle, int(sides[0]))
            return clipped(
                bounding_box([edge / side for edge, side in zip(pixels, sides, strict=True)])
            )
        ellipse = [] if EARLIER_RULES.get() else self._ellipse_corners()
        points = self.points or ellipse or self._corners()
        fractions = [value / 100 for point in points for value in point]
        return clipped(bounding_box(fractions)) if fractions else None

    @property
    def _aspect(self) -> float:
        """Return the image's width divided by its height."""
        return (self.original_width or 1) / (self.original_height or 1)

    def _ellipse_corners(self) -> Points:
        """Return two corners of the box around an ellipse, whose centre is (x, y)."""
        if self.x is None or self.y is None or not (self.radiusX and self.radiusY):
            return []
        aspect = self._aspect  # Rotating needs the same unit on both axes.
        left, top, right, bottom = around_ellipse(
            self.x, self.y / aspect, self.radiusX, self.radiusY / aspect, self.rotation or 0
        )
        return [(left, top * aspect), (right, bottom * aspect)]

    def _corners(self) -> Points:
        """Return the four corners of the rotated rectangle, or of the one around the ellipse.

        They are in per cent of the image's sides. The list is empty for any other kind of region.
        """
        if self.x is None or self.y is None:
            return []
        if self.radiusX is not None and self.radiusY is not None:
            across, down = (-self.radiusX, self.radiusX), (-self.radiusY, self.radiusY)
        elif self.width is not None and self.height is not None:
            across, down = (0, self.width), (0, self.height)
        else:
            return []
        angle, aspect = math.radians(self.rotation or 0), self._aspect
        cos, sin = math.cos(angle), math.sin(angle)
        return [
            (self.x + u * cos - v * sin / aspect, self.y + u * sin * aspect + v * cos)
            for u in across
            for v in down
        ]
