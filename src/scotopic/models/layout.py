"""Helpers that the networks share, for memory format, precision and downsampling strides."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Self

import torch
from torch import Tensor, nn

from scotopic.models.float32 import without_tf32

# On these devices, channels-last BatchNorm has crashed or given wrong gradients in several releases
# of PyTorch.
_CONTIGUOUS_ON = ("mps",)


def fastest_layout(device: torch.device) -> torch.memory_format:
    """Return the memory format for `device`: channels-last, unless that is unreliable there."""
    return torch.contiguous_format if device.type in _CONTIGUOUS_ON else torch.channels_last


def set_memory_format(network: nn.Module, layout: torch.memory_format) -> None:
    """Convert the four-dimensional tensors of `network` to the memory format `layout`, in place.

    `network.to(memory_format=layout)` would fail on a weight with five dimensions.
    """
    network._apply(lambda tensor: tensor.to(memory_format=layout) if tensor.ndim == 4 else tensor)


class MemoryFormatModule(nn.Module):
    """A base class that keeps `network` in the memory format that suits its device.

    Subclasses must convert the network's inputs to the format `_layout`.
    """

    network: nn.Module
    _layout: torch.memory_format

    def _lay_out(self, *, own_code: bool) -> None:
        """Set the initial memory format. `own_code` says that the network is the user's own."""
        # The user's own code may call `view`, which channels-last would break.
        self._own_code = own_code
        self._layout = torch.contiguous_format if own_code else torch.channels_last
        set_memory_format(self.network, self._layout)

    def __call__(self, *inputs: Any, **keywords: Any) -> Any:
        """Run the module with TF32 turned off, even when it is called from a user's program.

        Under a compiler the setting is left alone, because changing it cannot be traced.
        """
        with nullcontext() if torch.compiler.is_compiling() else without_tf32():
            return super().__call__(*inputs, **keywords)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Update the memory format after `to`, `cuda` and the like, which all call this method."""
        super()._apply(fn, recurse)
        device = next(self.buffers()).device
        layout = torch.contiguous_format if self._own_code else fastest_layout(device)
        if layout != self._layout:
            self._layout = layout
            set_memory_format(self.network, layout)
        return self


def without_autocast(like: Tensor) -> AbstractContextManager[Any]:
    """Return a context manager that turns off autocast on the device of the tensor `like`."""
    kind = like.device.type
    if torch.amp.autocast_mode.is_autocast_available(kind) and torch.is_autocast_enabled(kind):
        return torch.autocast(kind, enabled=False)
    return nullcontext()


def strides(size: Sequence[int], count: int) -> list[int]:
    """Return the strides of `count` downsampling layers, for images of `size` (H, W).

    Each stride is 2, or 1 once another halving would leave a single pixel. BatchNorm needs two
    values per channel, and a batch may hold only one image.
    """
    side = max(size)
    result = []
    for _ in range(count):
        result.append(2 if side > 2 else 1)
        side = math.ceil(side / result[-1])
    return result
