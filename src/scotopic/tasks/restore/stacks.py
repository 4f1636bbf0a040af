"""Apply a restorer to the planes of a stack."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from scotopic.data.formats.stacks import Stack
from scotopic.tasks.restore.model import Restorer, in_tiles


def restored_planes(
    model: Restorer, stack: Stack, read_unit: Callable[[int], Tensor]
) -> Iterator[Tensor]:
    """Each plane [C, H, W] in order. `read_unit(index)` gives a new tensor with white at 1.

    A model of one channel takes each of a plane's channels in turn.
    """
    for index in range(len(stack)):
        images = read_unit(index).split(model.blueprint.channels)
        device = model.means.device
        yield torch.cat([in_tiles(model.restored, image[None], device)[0] for image in images])
