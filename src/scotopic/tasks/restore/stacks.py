"""Apply a restorer to the planes of a stack."""

from collections.abc import Callable, Iterator
from functools import lru_cache

import torch
from torch import Tensor

from scotopic.data.io.formats.stacks import Layout, Stack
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
    read, axis = lru_cache(config.depth)(read_unit), _usable_axis(config, layout)
    for index in range(len(stack)):
        line, place = line_of(layout, index, axis)
        places = window(torch.tensor(place), len(line), config.depth)
        planes = (read(line[one]).split(config.channels) for one in places.tolist())
        windows = (torch.cat(one)[None] for one in zip(*planes, strict=True))
        yield torch.cat([model.in_tiles(one)[0] for one in windows])


def _usable_axis(config: RestorerConfig, layout: Layout) -> str:
    """None, for planes that lie much further apart than any in training."""
    own = layout.spacing.get(config.axis)
    apart = own and config.spacing and own > _COARSEST * config.spacing
    return "" if apart else config.axis
