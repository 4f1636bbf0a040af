"""Apply a restorer to the planes of a stack."""

from collections.abc import Callable, Iterator
from functools import lru_cache

import torch
from torch import Tensor

from scotopic.data.io.formats.stacks import Layout, Stack
from scotopic.tasks.restore.masked import Masked, masked_for, restore_masked
from scotopic.tasks.restore.model import Restorer, RestorerConfig
from scotopic.tasks.restore.windows import line_of, window

_COARSEST = 4.5  # Training skips at most three planes.


def restored_planes(
    model: Restorer, stack: Stack, read_unit: Callable[[int], Tensor]
) -> Iterator[Tensor]:
    """Each plane [C, H, W] in order. `read_unit(index)` gives one with white at 1.

    A model of one channel takes each of a plane's channels in turn.
    """
    config, layout = model.config, stack.layout
    axis = _usable_axis(config, layout)

    @lru_cache(config.depth)
    def read(index: int) -> Masked:
        return masked_for(config, read_unit(index)[None])

    for index in range(len(stack)):
        line, place = line_of(layout, index, axis)
        places = window(torch.tensor(place), len(line), config.depth)
        planes = [read(line[neighbour]) for neighbour in places.tolist()]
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
    """None, for planes that lie much further apart than any in training."""
    own = layout.spacing.get(config.axis)
    apart = own and config.spacing and own > _COARSEST * config.spacing
    return "" if apart else config.axis
