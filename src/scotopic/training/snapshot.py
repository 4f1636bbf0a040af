"""Put tensors back exactly as they were. Subtracting a change would leave rounding behind."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from scotopic.devices.device import preserve_random_state


class Snapshot:
    """Copies of what `tensors` yields. It is asked again, as a module may replace a buffer."""

    def __init__(self, tensors: Callable[[], Iterable[Tensor]]) -> None:
        self._tensors = tensors
        originals = [tensor.detach() for tensor in tensors()]
        self._copies = list(map(torch.empty_like, originals))
        if originals:
            torch._foreach_copy_(self._copies, originals)

    @torch.no_grad()
    def restore(self) -> None:
        if self._copies:
            torch._foreach_copy_(list(self._tensors()), self._copies)


@contextmanager
def preserved(tensors: Callable[[], Iterable[Tensor]]) -> Iterator[None]:
    """Undo whatever the block does to the tensors, also if it raises."""
    snapshot = Snapshot(tensors)
    try:
        yield
    finally:
        snapshot.restore()


@contextmanager
def traceless(model: nn.Module, device: torch.device) -> Iterator[None]:
    """For passes that move no buffers, and leave the next ones the same dropout to draw."""
    with preserved(model.buffers), preserve_random_state(device):
        yield
