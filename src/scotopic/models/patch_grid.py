"""Choose the size, in whole patches, at which DINOv2 sees an image. This needs no torch."""

import math

PATCH = 14
# By default an image is resized to the area of a square with between these numbers of patches
# along each side.
FEWEST_PATCHES, MOST_PATCHES = 7, 16


def input_size(height: int, width: int, longest: int | None = None) -> tuple[int, int]:
    """Return the size (H, W), in multiples of 14 pixels, to which DINOv2's input is resized.

    `longest` asks for that longer side, whether the images are smaller or larger. Without it, the
    images keep about their size if their area is that of a square of 7 to 16 patches a side, and
    are otherwise scaled into that range.
    """
    if longest is None:
        return _in_default_range(height, width)
    return _whole_patches(*_scaled(height, width, longest), 1 / PATCH)


def side_in_default_range(height: int, width: int, longest: int) -> int:
    """Limit the longer side `longest` to DINOv2's default range, for images of this size.

    The default range is the area of a square of 7 to 16 patches a side. The result is a value for
    the argument `longest` of `input_size`, and is unchanged if it already gives such a size.
    """
    wanted = _in_default_range(*_scaled(height, width, longest))
    if input_size(height, width, longest) == wanted:
        return longest
    # Sides that round to the same number of patches can differ in how the shorter side rounds.
    sides = range(max(wanted) - PATCH // 2, max(wanted) + PATCH // 2 + 1)
    return min(
        sides, key=lambda side: (input_size(height, width, side) != wanted, abs(side - max(wanted)))
    )


def _scaled(height: int, width: int, longest: int) -> tuple[int, int]:
    """Scale (height, width) so that the longer side is `longest`, keeping the aspect ratio."""
    factor = longest / max(height, width)
    return max(1, round(height * factor)), max(1, round(width * factor))


def _in_default_range(height: int, width: int) -> tuple[int, int]:
    """Scale a size to the area of 7×7 to 16×16 patches, and round it to whole patches."""
    side = math.sqrt(height * width)
    patches = min(max(side / PATCH, FEWEST_PATCHES), MOST_PATCHES)
    return _whole_patches(height, width, patches / side)


def _whole_patches(height: int, width: int, patches_per_pixel: float) -> tuple[int, int]:
    """Scale each side by `patches_per_pixel`, round to whole patches, and return it in pixels."""
    rows, columns = (max(1, round(side * patches_per_pixel)) for side in (height, width))
    return rows * PATCH, columns * PATCH
