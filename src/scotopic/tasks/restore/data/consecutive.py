"""Sample pairs of consecutive frames from stacks, to measure the noise over time."""

from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray

from scotopic.tasks.restore.data.pairs import Pairs
from scotopic.tasks.restore.unmeasured import find_unmeasured

_LINES, _CROP_SIDE = 8, 512
_MOST_PIXELS, _MOST_PAIRS = 2**20, 256  # The limits on what is taken from each line of planes.


def consecutive_frames(pairs: Pairs) -> list[NDArray[np.float32]]:
    """Sample pairs of consecutive frames from the input stacks, scaled so that white is 1.

    Return one array [pairs, 2, C, H, W] for each of up to eight series of planes. A series runs
    along time, or along another axis if the stack has no time. Series of under four planes are left
    out. Pixels that hold no measurement are NaN.
    """
    pairs = replace(pairs, axis="TQ")
    lines: dict[int, list[int]] = {}
    for index in pairs.rows.argsort().tolist():
        lines.setdefault(pairs.first_in_line(index), []).append(index)
    usable = [line for line in lines.values() if len(line) >= 4]
    return [_sample(pairs, line) for line in usable[:: max(1, -(-len(usable) // _LINES))]]


def _sample(pairs: Pairs, line: list[int]) -> NDArray[np.float32]:
    """Return evenly spaced pairs of consecutive frames [pairs, 2, C, H, W] from one series.

    `line` holds the indices in `pairs` of that series' frames, in order.
    """
    pixels = pairs.images(torch.tensor(line[:1]), _CROP_SIDE)[0].numel()
    count = min(len(line) // 2, _MOST_PAIRS, max(2, _MOST_PIXELS // pixels))
    starts = 2 * (torch.arange(count) * (len(line) // 2) // count)
    ids = torch.tensor(line)[starts[:, None] + torch.arange(2)]
    frames = pairs.images(ids.flatten(), _CROP_SIDE)[0]
    frames = frames.masked_fill(find_unmeasured(frames), torch.nan)
    return torch.unflatten(frames, 0, (count, 2)).numpy()
