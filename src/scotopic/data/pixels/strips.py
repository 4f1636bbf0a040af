"""Downscale a large frame in strips of rows, so that it is never converted to float as a whole.

The filter is the same as in `resizing.resampled`, and the results agree up to float32 rounding.
That rounding depends on the processor, so this module is not used for datasets, whose pixels are
hashed.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from scotopic.data.pixels.arrays import Pixels, Shape

_STRIP_ROWS = 16  # A strip of this many rows fits in the processor's cache.


def shrink_rows(read_rows: Callable[[slice], Pixels], shape: Shape, height: int) -> Pixels:
    """Downscale an image of `shape` (C, H, W) vertically, and return float32 [C, height, W].

    `read_rows` takes a slice of rows, and returns that strip of the image as [C, n, W].
    """
    channels, input_height, width = shape
    strips = _strip_weights(input_height, height)
    # Interleaved channels stay interleaved, because separating them is slow.
    first = read_rows(slice(0, 1))
    interleaved = first.strides[::2] == (first.itemsize, channels * first.itemsize)
    order = (1, 2, 0) if interleaved else (1, 0, 2)
    shrunk = np.zeros((height, channels * width), np.float32)
    for rows, outputs, weights in strips:
        strip = read_rows(rows).transpose(order).astype(np.float32, order="C")
        shrunk[outputs] += weights @ strip.reshape(len(strip), -1)
    if interleaved:
        return shrunk.reshape(height, width, channels).transpose(2, 0, 1)
    return shrunk.reshape(height, channels, width).transpose(1, 0, 2)


@lru_cache(8)
def _strip_weights(input_height: int, output_height: int) -> list[tuple[slice, slice, Pixels]]:
    """Compute the bilinear weights that reduce `input_height` rows to `output_height`, by strip.

    Return, for each strip, its input rows, the output rows that they contribute to, and the matrix
    of weights between them.
    """
    scale = input_height / output_height
    centres = (np.arange(output_height) + 0.5) * scale
    totals, strips = np.zeros((output_height, 1)), []
    for start in range(0, input_height, _STRIP_ROWS):
        stop = min(input_height, start + _STRIP_ROWS)
        outputs = slice(*np.searchsorted(centres, [start - scale, stop + scale]))
        distances = np.abs(np.arange(start, stop) + 0.5 - centres[outputs, None])
        weights = np.maximum(0, 1 - distances / scale)
        totals[outputs] += weights.sum(1, keepdims=True)
        strips.append((slice(start, stop), outputs, weights))
    return [
        (rows, outputs, (weights / totals[outputs]).astype(np.float32))
        for rows, outputs, weights in strips
    ]
