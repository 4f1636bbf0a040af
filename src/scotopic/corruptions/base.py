"""What a corruption is: a function, and its constants at five severities on three ladders."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import torch
from torch import Tensor

from scotopic.corruptions.streams import Streams
from scotopic.options.corruptions import SEVERITIES
from scotopic.options.noise import Ladder

# How many values are corrupted at once: what keeps the temporaries in a CPU's cache, and what
# bounds their memory on an accelerator.
_CPU_VALUES, _DEVICE_VALUES = 2**19, 2**26

Constant = TypeVar("Constant")


def ladder_for(height: int, width: int) -> Ladder:
    """The ladder whose constants were published for images of this size."""
    side = max(height, width)
    return "cifar" if side <= 32 else "imagenet64" if side <= 128 else "imagenet"


def at_once(shape: Sequence[int], device: torch.device) -> int:
    """How many arrays of `shape` to work on together."""
    budget = _CPU_VALUES if device.type == "cpu" else _DEVICE_VALUES
    return max(budget // math.prod(shape), 1)


@dataclass(frozen=True)
class Corruption(Generic[Constant]):
    """`apply` takes clean images [N, C, H, W] in 0..1 to a constant, and may change its input.

    `deepen` takes images from one constant to a harsher one, where there is a rule for that.
    `check` raises InputError for a shape (C, H, W) that `apply` cannot take, where there is one.
    A `light` one leaves its input alone and needs little memory, so it takes a batch whole.
    """

    ladders: Mapping[Ladder, Sequence[Constant]]
    apply: Callable[[Tensor, Constant, Streams], Tensor]
    deepen: Callable[[Tensor, Constant, Constant, Streams], Tensor] | None = None
    check: Callable[[Sequence[int]], None] | None = None
    light: bool = False


@dataclass(frozen=True)
class Corrupter(Generic[Constant]):
    """A corruption on one of its ladders."""

    corruption: Corruption[Constant]
    ladder: Ladder

    def check(self, shape: Sequence[int]) -> None:
        """Raise InputError if images of `shape` (C, H, W) cannot take this corruption."""
        if self.corruption.check is not None:
            self.corruption.check(shape)

    def reachable(self, own: Tensor, wanted: Tensor) -> Tensor:
        """Where images at severities `own` [N] end up when they are degraded towards `wanted`."""
        if self.corruption.deepen is None:
            return torch.where(own == 0, wanted, own)
        return torch.maximum(own, wanted)

    def __call__(
        self, images: Tensor, severities: Tensor, streams: Streams, own: Tensor | None = None
    ) -> Tensor:
        """A copy of `images` [N, C, H, W] at `severities` [N].

        The images are clean, or stand at the severities `own`, from which theirs are `reachable`.
        """
        own = torch.zeros_like(severities) if own is None else own
        moves = (own * SEVERITIES + severities).where(severities > own, 0).cpu()
        distinct = moves.unique().tolist()
        plain = images.is_contiguous()
        if self.corruption.light and plain and len(distinct) == 1 and distinct[0]:
            return self._move(images, distinct[0], streams)
        result = torch.empty_like(images)
        step = at_once(images.shape[1:], images.device)
        for move in distinct:
            for rows in (moves == move).nonzero()[:, 0].split(step):
                span = slice(int(rows[0]), int(rows[-1]) + 1)
                if plain and span.stop - span.start == len(rows):
                    # Neighbours are corrupted where they will stay, which often spares a copy.
                    part = result[span].copy_(images[span])
                    part.copy_(self._move(part, move, streams[span]))
                else:
                    rows = rows.to(images.device)
                    part = images.index_select(0, rows)
                    result.index_copy_(0, rows, self._move(part, move, streams[rows]))
        return result

    def _move(self, images: Tensor, move: int, streams: Streams) -> Tensor:
        start, end = divmod(move, SEVERITIES)
        constants = self.corruption.ladders[self.ladder]
        if end == 0:
            return images
        if start == 0:
            return self.corruption.apply(images, constants[end - 1], streams)
        assert self.corruption.deepen is not None
        return self.corruption.deepen(images, constants[start - 1], constants[end - 1], streams)
