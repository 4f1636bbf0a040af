"""Apply a restorer to the planes of a stack."""

from collections.abc import Callable, Iterator
from functools import lru_cache

import torch
from torch import Tensor

from scotopic.data.io.formats.stacks import Layout, Stack
from scotopic.tasks.restore.masked import Masked, mask_and_fill, restore_masked
from scotopic.tasks.restore.model import Restorer, RestorerConfig
from scotopic.tasks.restore.unmeasured import UnchangedPixels
from scotopic.tasks.restore.windows import planes_in_line, window

# Neighbours are not used if they lie more than this many times as far apart as in training, which
# skips at most three planes.
_MAX_SPACING_RATIO = 4.5


def restored_planes(
    model: Restorer, stack: Stack, read_unit: Callable[[int], Tensor], unchanged: UnchangedPixels
) -> Iterator[Tensor]:
    """Restore the planes of `stack` in order, and yield each result [C, H, W].

    `read_unit(index)` must return a plane scaled so that white is 1. A one-channel model restores
    each channel separately. The pixels that keep their values are counted in `unchanged`.
    """
    config, layout = model.config, stack.layout
    axis = _usable_axis(config, layout)

    @lru_cache(config.depth)
    def read(index: int) -> Masked:
        return mask_and_fill(config, read_unit(index)[None])

    for index in range(len(stack)):
        line, place = planes_in_line(layout, index, axis)
        places = window(torch.tensor(place), len(line), config.depth)
        planes = [read(line[neighbour]) for neighbour in places.tolist()]
        unchanged.add(planes[0].original, planes[0].mask)
        outputs = []
        for first in range(0, stack.plane_shape[0], config.channels):
            channels = slice(first, first + config.channels)
            windows = (
                torch.cat([plane[:, channels] for plane in parts], 1)
                for parts in zip(*planes, strict=True)
            )
            outputs.append(restore_masked(model, Masked(*windows))[0])
        yield torch.cat(outputs)


def _usable_axis(config: RestorerConfig, layout: Layout) -> str:
    """Return the letter of the axis along which to take neighbours, or "" to use none.

    None are used if the stack's planes lie much further apart than any did in training.
    """
    spacing = layout.spacing.get(config.axis)
    too_far_apart = spacing and config.spacing and spacing > _MAX_SPACING_RATIO * config.spacing
    return "" if too_far_apart else config.axis
