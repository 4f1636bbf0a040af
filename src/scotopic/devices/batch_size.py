"""How many images a GPU is given at a time, outside training."""

import math
from collections.abc import Sequence

_GPU_VALUES, _GPU_IMAGES = 2**24, 1024


def gpu_batch_size(shape: Sequence[int]) -> int:
    """Enough images of `shape` to keep a GPU busy: 111 in colour at 224 pixels."""
    return max(1, min(_GPU_IMAGES, _GPU_VALUES // math.prod(shape)))
