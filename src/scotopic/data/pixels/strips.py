"""Shrink a large frame a strip of rows at a time, so that it is never converted as a whole.

The filter is that of `resizing.resampled`, and the results agree to float32's rounding. That
rounding depends on the processor, so data sets, whose pixels are hashed, do not come this way.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from scotopic.data.pixels.arrays import Pixels, Shape

_STRIP_ROWS = 16  # So few stay in the processor's cache.


def shrink_rows(read_rows: Callable[[slice], Pixels], shape: Shape, height: int) -> Pixels:
    """Return an image of `shape` as float32 [C, height, W]. `read_rows` gives strips [C, n, W]."""
    channels, own_height, width = shape
    strips = _strip_weights(own_height, height)
    # Channels that lie side by side in memory stay so, because separating them is slow.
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
def _strip_weights(length: int, wanted: int) -> list[tuple[slice, slice, Pixels]]:
    """List each strip's rows, the output rows that they add to, and the weights between them."""
    scale = length / wanted
    centres = (np.arange(wanted) + 0.5) * scale
    totals, strips = np.zeros((wanted, 1)), []
    for start in range(0, length, _STRIP_ROWS):
        stop = min(length, start + _STRIP_ROWS)
        outputs = slice(*np.searchsorted(centres, [start - scale, stop + scale]))
        distances = np.abs(np.arange(start, stop) + 0.5 - centres[outputs, None])
        weights = np.maximum(0, 1 - distances / scale)
        totals[outputs] += weights.sum(1, keepdims=True)
        strips.append((slice(start, stop), outputs, weights))
    return [
        (rows, outputs, (weights / totals[outputs]).astype(np.float32))
        for rows, outputs, weights in strips
    ]
