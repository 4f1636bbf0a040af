"""Edge detection, distance transforms and histogram equalisation for the spatter corruption.

The functions follow OpenCV's conventions. Their pictures are 8-bit values stored as int32
[N, H, W], so every step is exact.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

UNIT = 10_000  # The length of one pixel in the results of `distances`.

_TAN_22_5 = 13573  # In units of 2⁻¹⁵.
# The 5×5 chamfer metric: the lengths of a rook's, a bishop's and a knight's step (down, right).
_STEPS = {
    10_000: ((0, 1), (1, 0)),
    14_000: ((1, 1), (1, -1)),
    21_969: ((1, 2), (1, -2), (2, 1), (2, -1)),
}


def canny(pictures: Tensor, low: int, high: int) -> Tensor:
    """Detect edges with Canny's method, and return a boolean mask [N, H, W].

    An edge is a ridge in the L1 norm of the Sobel gradient that is above `low`, and is connected to
    a ridge above `high`.
    """
    padded = F.pad(pictures, [1] * 4, mode="replicate")
    dx, dy = padded[:, :, 2:] - padded[:, :, :-2], padded[:, 2:] - padded[:, :-2]
    dx = (dx[:, :-2] + dx[:, 2:]).add_(dx[:, 1:-1], alpha=2)
    dy = (dy[:, :, :-2] + dy[:, :, 2:]).add_(dy[:, :, 1:-1], alpha=2)
    rising = (dx ^ dy) < 0
    norm = dx.abs_() + dy.abs_()
    around = F.pad(norm, [1] * 4)
    # Of two equal neighbours along an axis, the first is the ridge.
    sideways = (norm > around[:, 1:-1, :-2]) & (norm >= around[:, 1:-1, 2:])
    upright = (norm > around[:, :-2, 1:-1]) & (norm >= around[:, 2:, 1:-1])
    falls = norm > torch.maximum(around[:, :-2, :-2], around[:, 2:, 2:])
    rises = norm > torch.maximum(around[:, :-2, 2:], around[:, 2:, :-2])
    dy *= 2**15
    flat, steep = dy < dx * _TAN_22_5, dy > dx * (_TAN_22_5 + 2**16)
    slanted = ~(flat | steep) & (rising & rises | ~rising & falls)
    ridges = (flat & sideways | steep & upright | slanted) & (norm > low)
    edges = ridges & (norm > high)
    while ((joined := _dilate(edges) & ridges) ^ edges).count_nonzero():
        edges = joined
    return edges


def _dilate(mask: Tensor) -> Tensor:
    """Grow a boolean mask [N, H, W] by one pixel in all eight directions."""
    padded = F.pad(mask, [1] * 4)
    tall = padded[:, :-2] | padded[:, 1:-1] | padded[:, 2:]
    return tall[:, :, :-2] | tall[:, :, 1:-1] | tall[:, :, 2:]


def distances(mask: Tensor, max_distance: int) -> Tensor:
    """Return each pixel's approximate distance to the nearest true pixel of `mask` [N, H, W].

    These are chamfer distances, in multiples of 1/`UNIT` pixel, capped at `max_distance` pixels.

    A path's steps can be taken in any order. So each direction is handled once, in strides of
    1, 2, 4... steps, and no pixel waits for its neighbour as it does in the usual two scans.
    """
    height, width = mask.shape[1:]
    nearest = (~mask).int().mul_(max_distance * UNIT)
    for length, directions in _STEPS.items():
        for down, right in directions:
            for stride in (
                2**power for power in range((max_distance * UNIT // length).bit_length())
            ):
                (y0, y1), (x0, x1) = (
                    _overlap(height, down * stride),
                    _overlap(width, right * stride),
                )
                reached = nearest + length * stride
                nearest[:, y0, x0].clamp_(max=reached[:, y1, x1])
                nearest[:, y1, x1].clamp_(max=reached[:, y0, x0])
    return nearest


def _overlap(size: int, shift: int) -> tuple[slice, slice]:
    """Return slices for the indices i and for i + shift, where both lie in 0..size−1."""
    early, late = slice(max(size - abs(shift), 0)), slice(abs(shift), None)
    return (early, late) if shift >= 0 else (late, early)


def equalised(pictures: Tensor) -> Tensor:
    """Equalise each picture's histogram over 0..255. A constant picture stays unchanged."""
    levels = pictures.flatten(1).long()
    counts = levels.new_zeros(len(levels), 256).scatter_add_(1, levels, torch.ones_like(levels))
    darkest = pictures.amin((1, 2)).long()[:, None]
    ranks = counts.cumsum(1) - counts.gather(1, darkest)
    table = (ranks * (255 / ranks[:, -1:].clamp(min=1))).round().where(ranks[:, -1:] > 0, darkest)
    return table.int().gather(1, levels).view(pictures.shape)
