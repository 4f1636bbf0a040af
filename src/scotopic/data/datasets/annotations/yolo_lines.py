"""Interpret the numbers that follow the class on a line of a YOLO file.

Ultralytics writes a shape, then optionally the confidence, and then optionally the id of a tracked
object. The shape is a centre and a size, which keypoints may follow, or else the corners of a
polygon or an oriented box. Some lines can be read in two ways, and the other lines of the export
then decide.
"""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

from scotopic.data.datasets.manifests.geometry import Corners, around_centre, bounding_box, clipped
from scotopic.data.earlier_rules import EARLIER_RULES

_BOX, _TRIANGLE = 4, 6  # How many numbers describe each shape.
# How far a box may extend beyond the image, as a fraction of its side. Larger coordinates cannot be
# normalised ones.
_OVERSHOOT = 0.5
_MARGIN = 0.01  # The tolerance for rounding, as a fraction of the image's side.
_ZIGZAG = 1.5  # An object's outline is rarely this many times as long as that of its box.
_MALFORMED = "is no YOLO box or polygon. Correct it, or export it again."


@dataclass(frozen=True)
class LineFormat:
    """The layout of the numbers on the lines of one YOLO export, inferred from all of its lines."""

    keypoints: int | None = None  # The count of numbers that a line's keypoints take.
    has_ids: bool = False  # Some line ends in a whole number above 1, which is no coordinate.
    has_plain_polygons: bool = False  # Some polygon has nothing after it.
    ending_in_one: int = 0  # The count of lines that may end in either a coordinate or an id.

    @classmethod
    def of(cls, lines: Iterable[Sequence[str]], keypoints: int | None) -> "LineFormat":
        """Infer the format from `lines`, each given as its words after the class.

        `keypoints` is the count of keypoint numbers on a line if the YAML file states it, or else
        None.
        """
        # Under the rules of older runs, pairs of numbers are always corners.
        if EARLIER_RULES.get():
            return cls(keypoints, has_plain_polygons=True)
        long_lines = []
        for words in lines:
            with suppress(ValueError):  # An invalid line is reported later, when it is read.
                if len(words) > _BOX:
                    long_lines.append(list(map(float, words)))
        even_endings = [numbers[-1] for numbers in long_lines if len(numbers) % 2 == 0]
        return cls(
            _inferred_keypoints(long_lines) if keypoints is None else keypoints,
            any(_is_id(numbers[-1]) and numbers[-1] > 1 for numbers in long_lines),
            any(not _is_id(last) for last in even_endings),
            even_endings.count(1),
        )

    def read(self, words: Sequence[str]) -> tuple[Corners, str]:
        """Parse the `words` after a line's class, and return its box and its track id.

        The box is in fractions of the image's sides. The id is "" if the line has none.
        """
        try:
            numbers = list(map(float, words))
        except ValueError:
            raise ValueError(_MALFORMED) from None
        if len(numbers) < _BOX or not all(map(math.isfinite, numbers)):
            raise ValueError(_MALFORMED)
        count = self._shape_length(numbers, words[-1])
        box = (
            _box(numbers)
            if count == _BOX or self.keypoints is not None
            else bounding_box(numbers[:count])
        )
        if min(box) < -_OVERSHOOT or max(box) > 1 + _OVERSHOOT:
            raise ValueError(
                "is not in shares of the image: YOLO's coordinates run from 0 to 1. Divide them "
                "by the image's width and height."
            )
        extras = len(numbers) - count
        tracked = _is_id(numbers[-1]) and (extras == 2 or (extras == 1 and self.has_ids))
        return clipped(box), f"{numbers[-1]:.0f}" if tracked else ""

    def confidence(self, words: Sequence[str]) -> float:
        """Return the detector's confidence from the `words` after a line's class, or 1 if absent.

        The line must be one that `read` accepts.
        """
        numbers = list(map(float, words))
        extras = numbers[self._shape_length(numbers, words[-1]) :]
        return min(extras[0], 1) if extras else 1

    def _shape_length(self, numbers: Sequence[float], last_word: str) -> int:
        """Return how many of a line's `numbers` describe its shape, before any confidence and id.

        `last_word` is the last number as it is written, since `1` may be a track id and `1.0` is a
        coordinate.
        """
        if self.keypoints is not None:
            return _BOX + self.keypoints
        if len(numbers) % 2:
            return len(numbers) - 1
        if len(numbers) > _BOX and self._ends_in_id(numbers, last_word):
            return len(numbers) - 2
        return len(numbers)

    def _ends_in_id(self, numbers: Sequence[float], last_word: str) -> bool:
        """Return whether the last two numbers are a confidence and a track id, and not a corner."""
        if not (_is_id(numbers[-1]) and 0 < numbers[-2] <= 1):
            return False
        if self.has_ids:
            return True
        if self.has_plain_polygons or last_word != "1":
            return False
        if len(numbers) == _TRIANGLE:
            return all(-_MARGIN <= edge <= 1 + _MARGIN for edge in _box(numbers))
        if self.ending_in_one == 1 and bounding_box(numbers) != bounding_box(numbers[:-2]):
            raise ValueError(
                "ends either in a corner on the bottom edge, or in a confidence and the track id "
                "1. For a corner, write the last number as 1.0; otherwise delete it."
            )
        return self.ending_in_one > 1


def _is_id(number: float) -> bool:
    """Return whether `number` could be a track id, which is a whole number from 1 up."""
    return number >= 1 and number.is_integer()


def _box(numbers: Sequence[float]) -> Corners:
    """Convert a line's first four numbers, a centre and a size, to the corners of a box."""
    x, y, width, height = numbers[:_BOX]
    return around_centre(x, y, width / 2, height / 2)


def _inferred_keypoints(lines: Sequence[Sequence[float]]) -> int | None:
    """Infer how many keypoint numbers each line has, or return None if the lines are not poses.

    This is for labels without a YAML file that states it, such as predictions.
    """
    counts = {(len(numbers) - _BOX) // 3 * 3 for numbers in lines}
    if len(counts) != 1 or not (count := counts.pop()):
        return None
    if not all(math.isfinite(number) for numbers in lines for number in numbers):
        return None
    flags = {flag for numbers in lines for flag in numbers[_BOX + 2 : _BOX + count : 3]}
    # With one keypoint, the flag may be the id that follows a triangle, which is rarer.
    has_flags = flags <= {0, 1, 2} and all(len(numbers) == _BOX + count for numbers in lines)
    poses = sum(_looks_like_pose(numbers[: _BOX + count]) for numbers in lines)
    return count if has_flags or poses > len(lines) / 2 else None


def _looks_like_pose(numbers: Sequence[float]) -> bool:
    """Return whether the numbers are more plausible as a box with keypoints than as a polygon.

    That is so if the keypoints lie near the box, and the polygon's outline would be tangled.
    """
    x, y, width, height = numbers[:_BOX]
    points = zip(numbers[_BOX::3], numbers[_BOX + 1 :: 3], strict=True)
    if any((u or v) and (abs(u - x) > width or abs(v - y) > height) for u, v in points):
        return False
    corners = list(zip(numbers[::2], numbers[1::2], strict=False))
    left, top, right, bottom = bounding_box(numbers[: 2 * len(corners)])
    outline = sum(math.dist(*edge) for edge in pairwise([*corners, corners[0]]))
    return outline > _ZIGZAG * 2 * (right - left + bottom - top)
