"""The batch size for evaluation and prediction on a GPU."""

import math
from collections.abc import Sequence

_GPU_VALUES, _GPU_IMAGES = 2**24, 1024


def gpu_batch_size(shape: Sequence[int]) -> int:
    """Return a batch size that keeps a GPU busy with images of `shape`: 111 for 3×224×224."""
    return max(1, min(_GPU_IMAGES, _GPU_VALUES // math.prod(shape)))
