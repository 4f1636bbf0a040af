"""The classes that describe a corruption and apply it to a batch.

A corruption is a function with a constant for each severity from 1 to 5. Such a list of five
constants is called a ladder. Hendrycks and Dietterich (2019) published three ladders for each
corruption, for images of about 32, 64 and 224 pixels.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import torch
from torch import Tensor

from scotopic.corruptions.streams import Streams
from scotopic.options.corruptions import SEVERITIES
from scotopic.options.noise import Ladder

# The number of values that are corrupted at a time. On a CPU the limit keeps temporary tensors in
# the cache, and on an accelerator it bounds their memory.
_CPU_VALUES, _DEVICE_VALUES = 2**19, 2**26

Constant = TypeVar("Constant")


def ladder_for(height: int, width: int) -> Ladder:
    """Choose the ladder of severity constants for images of this size, and return its name.

    It is `cifar` for a longer side of up to 32 pixels, `imagenet64` up to 128, and otherwise
    `imagenet`.
    """
    side = max(height, width)
    return "cifar" if side <= 32 else "imagenet64" if side <= 128 else "imagenet"


def arrays_per_chunk(shape: Sequence[int], device: torch.device) -> int:
    """Return how many arrays of `shape` to process at a time on `device`, at least one."""
    budget = _CPU_VALUES if device.type == "cpu" else _DEVICE_VALUES
    return max(budget // math.prod(shape), 1)


@dataclass(frozen=True)
class Corruption(Generic[Constant]):
    """A corruption function, together with its constants for the severities 1 to 5.

    Attributes:
        ladders: The five constants for each image size.
        apply: Corrupts clean images [N, C, H, W] in 0..1 with one of the constants. It may
            modify its input.
        deepen: Takes images that were corrupted with one constant to a harsher one. It is None
            if there is no rule for that.
        check: If set, raises InputError for a shape (C, H, W) that `apply` cannot handle.
        light: Whether `apply` leaves its input unchanged and needs little memory, so that it
            can process a whole batch without a copy.
    """

    ladders: Mapping[Ladder, Sequence[Constant]]
    apply: Callable[[Tensor, Constant, Streams], Tensor]
    deepen: Callable[[Tensor, Constant, Constant, Streams], Tensor] | None = None
    check: Callable[[Sequence[int]], None] | None = None
    light: bool = False


@dataclass(frozen=True)
class Corrupter(Generic[Constant]):
    """A callable that applies one corruption, with the constants of one chosen ladder."""

    corruption: Corruption[Constant]
    ladder: Ladder

    def check(self, shape: Sequence[int]) -> None:
        """Raise InputError if this corruption cannot be applied to images of `shape` (C, H, W)."""
        if self.corruption.check is not None:
            self.corruption.check(shape)

    def reachable(self, current: Tensor, wanted: Tensor) -> Tensor:
        """Return the severities [N] that images at `current` reach when degraded to `wanted`.

        A severity never decreases. If the corruption has no `deepen` function, only clean images
        change.
        """
        if self.corruption.deepen is None:
            return torch.where(current == 0, wanted, current)
        return torch.maximum(current, wanted)

    def __call__(
        self, images: Tensor, severities: Tensor, streams: Streams, current: Tensor | None = None
    ) -> Tensor:
        """Return a copy of `images` [N, C, H, W], corrupted to `severities` [N].

        `current` [N] gives the severities that the images already have; by default they are clean.
        `severities` must be attainable from there (see `reachable`).

        `streams` supplies each image's random numbers.
        """
        current = torch.zeros_like(severities) if current is None else current
        transitions = (current * SEVERITIES + severities).where(severities > current, 0).cpu()
        distinct = transitions.unique().tolist()
        contiguous = images.is_contiguous()
        if self.corruption.light and contiguous and len(distinct) == 1 and distinct[0]:
            return self._apply_transition(images, distinct[0], streams)
        result = torch.empty_like(images)
        step = arrays_per_chunk(images.shape[1:], images.device)
        for transition in distinct:
            for rows in (transitions == transition).nonzero()[:, 0].split(step):
                span = slice(int(rows[0]), int(rows[-1]) + 1)
                if contiguous and span.stop - span.start == len(rows):
                    # Consecutive images are corrupted in the result itself, which often saves a
                    # copy.
                    part = result[span].copy_(images[span])
                    part.copy_(self._apply_transition(part, transition, streams[span]))
                else:
                    rows = rows.to(images.device)
                    part = images.index_select(0, rows)
                    result.index_copy_(
                        0, rows, self._apply_transition(part, transition, streams[rows])
                    )
        return result

    def _apply_transition(self, images: Tensor, transition: int, streams: Streams) -> Tensor:
        """Corrupt `images` from one severity to a higher one. This may overwrite `images`.

        `transition` encodes both severities, as start·SEVERITIES + end. If it is 0, the images are
        returned unchanged.
        """
        start, end = divmod(transition, SEVERITIES)
        constants = self.corruption.ladders[self.ladder]
        if end == 0:
            return images
        if start == 0:
            return self.corruption.apply(images, constants[end - 1], streams)
        assert self.corruption.deepen is not None
        return self.corruption.deepen(images, constants[start - 1], constants[end - 1], streams)
