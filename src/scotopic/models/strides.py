"""How far a network may shrink its input."""

import math
from collections.abc import Sequence


def strides(size: Sequence[int], count: int) -> list[int]:
    """`count` strides of 2, or of 1 once another halving of `size` would leave a single pixel.

    BatchNorm needs two values per channel, and a batch may be one image.
    """
    side = max(size)
    result = []
    for _ in range(count):
        result.append(2 if side > 2 else 1)
        side = math.ceil(side / result[-1])
    return result
