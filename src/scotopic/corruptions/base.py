"""What a corruption is: a function, and its constants at five severities on three ladders."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import torch
from torch import Tensor

from scotopic.corruptions.streams import Streams
from scotopic.options.train import Ladder

SEVERITIES = 6  # 0 is the image as given.

Constant = TypeVar("Constant")


def ladder_for(height: int, width: int) -> Ladder:
    """The ladder whose constants were published for images of this size."""
    side = max(height, width)
    return "cifar" if side <= 32 else "imagenet64" if side <= 128 else "imagenet"


@dataclass(frozen=True)
class Corruption(Generic[Constant]):
    """`apply` takes clean images [N, C, H, W] in 0..1 to a constant, and may change its input.

    `deepen` takes images from one constant to a harsher one, where there is a rule for that.
    `check` raises InputError for a shape (C, H, W) that `apply` cannot take, where there is one.
    """

    ladders: Mapping[Ladder, Sequence[Constant]]
    apply: Callable[[Tensor, Constant, Streams], Tensor]
    deepen: Callable[[Tensor, Constant, Constant, Streams], Tensor] | None = None
    check: Callable[[Sequence[int]], None] | None = None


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
        constants = self.corruption.ladders[self.ladder]
        moves = own * SEVERITIES + severities
        result = images.clone()
        for move in moves[severities > own].unique().tolist():
            start, end = divmod(move, SEVERITIES)
            rows = (moves == move).nonzero()[:, 0]
            part, target = images.index_select(0, rows), constants[end - 1]
            if start == 0:
                part = self.corruption.apply(part, target, streams[rows])
            else:
                assert self.corruption.deepen is not None
                part = self.corruption.deepen(part, constants[start - 1], target, streams[rows])
            result.index_copy_(0, rows, part)
        return result
