"""Save and restore tensors exactly. Subtracting a change again would leave rounding errors."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from scotopic.devices.device import preserve_random_state


class Snapshot:
    """Saved copies of the tensors that the function `tensors` yields.

    `restore` calls the function again, because a module may have replaced a buffer in the meantime.
    """

    def __init__(self, tensors: Callable[[], Iterable[Tensor]]) -> None:
        self._tensors = tensors
        originals = [tensor.detach() for tensor in tensors()]
        self._copies = list(map(torch.empty_like, originals))
        if originals:
            torch._foreach_copy_(self._copies, originals)

    @torch.no_grad()
    def restore(self) -> None:
        """Copy the saved values back into the tensors."""
        if self._copies:
            torch._foreach_copy_(list(self._tensors()), self._copies)


@contextmanager
def preserved(tensors: Callable[[], Iterable[Tensor]]) -> Iterator[None]:
    """Restore the tensors that `tensors` yields when the block ends, even if it raises."""
    snapshot = Snapshot(tensors)
    try:
        yield
    finally:
        snapshot.restore()


@contextmanager
def preserve_buffers_and_random_state(model: nn.Module, device: torch.device) -> Iterator[None]:
    """Restore the model's buffers and torch's random state when the block ends.

    A pass inside the block then affects neither BatchNorm's statistics nor later dropout masks.
    """
    with preserved(model.buffers), preserve_random_state(device):
        yield
