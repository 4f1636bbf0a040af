"""Choose the size, in whole patches, at which DINOv2 sees an image. This needs no torch."""

import math

PATCH = 14
# By default an image is resized to the area of a square with between these numbers of patches
# along each side.
FEWEST_PATCHES, MOST_PATCHES = 7, 16


def input_size(height: int, width: int, longest: int | None = None) -> tuple[int, int]:
    """Return the (H, W) at which the network sees images of this size.

    `longest` asks for that longer side, whether the images are smaller or larger. Without it, the
    images keep their size if that lies within the default range.
    """
    if longest is None:
        return _in_default_range(height, width)
    return _whole_patches(*_scaled(height, width, longest), 1 / PATCH)


def side_in_default_range(height: int, width: int, longest: int) -> int:
    """Move a longer side into the default range, and return it for use with `input_size`."""
    wanted = _in_default_range(*_scaled(height, width, longest))
    if input_size(height, width, longest) == wanted:
        return longest
    # Sides that round to the same number of patches can differ in how the shorter side rounds.
    sides = range(max(wanted) - PATCH // 2, max(wanted) + PATCH // 2 + 1)
    return min(
        sides, key=lambda side: (input_size(height, width, side) != wanted, abs(side - max(wanted)))
    )


def _scaled(height: int, width: int, longest: int) -> tuple[int, int]:
    factor = longest / max(height, width)
    return max(1, round(height * factor)), max(1, round(width * factor))


def _in_default_range(height: int, width: int) -> tuple[int, int]:
    side = math.sqrt(height * width)
    patches = min(max(side / PATCH, FEWEST_PATCHES), MOST_PATCHES)
    return _whole_patches(height, width, patches / side)


def _whole_patches(height: int, width: int, patches_per_pixel: float) -> tuple[int, int]:
    rows, columns = (max(1, round(side * patches_per_pixel)) for side in (height, width))
    return rows * PATCH, columns * PATCH
