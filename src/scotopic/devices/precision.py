"""Mixed precision: narrow arithmetic inside the network, and float32 for all else."""

from typing import Any, TypedDict

import torch
from torch import Tensor, nn

from scotopic.options.train import FLOAT32, Precision

_FIRST_SCALE, _STEPS_TO_DOUBLE = 2.0**14, 2000


class Mixed(nn.Module):
    """`model` under autocast. Its outputs come back as float32, for the loss."""

    def __init__(self, model: nn.Module, precision: Precision) -> None:
        super().__init__()
        self.model, self._dtype = model, getattr(torch, precision)

    def forward(self, images: Tensor) -> Any:
        with torch.autocast(images.device.type, self._dtype):
            outputs = self.model(images)
        return outputs.float() if torch.is_tensor(outputs) else outputs


def in_precision(model: nn.Module, precision: Precision) -> nn.Module:
    return model if precision == FLOAT32 else Mixed(model, precision)


def autocast_in(precision: str, device: torch.device | str) -> torch.autocast:
    narrow = precision != FLOAT32
    dtype = getattr(torch, precision) if narrow else None
    return torch.autocast(torch.device(device).type, dtype, narrow)


class LossScaleState(TypedDict, total=False):
    """The state of a `LossScale`. It is empty unless the precision is float16."""

    value: float
    calm: int  # The number of steps since the scale last changed.


class LossScale:
    """What every loss is multiplied by, so that float16 does not round small gradients to zero.

    torch's `GradScaler` unscales an optimizer's gradients once a step. Here each pass is unscaled
    as it ends, so a method sees true gradients, and the scale moves once for all passes.
    """

    def __init__(self, precision: Precision) -> None:
        self._moves = precision == "float16"
        self.value, self._calm = _FIRST_SCALE if self._moves else 1.0, 0

    def after_a_sound_step(self) -> None:
        self._calm += self._moves
        if self._calm == _STEPS_TO_DOUBLE:
            self.value, self._calm = 2 * self.value, 0

    def back_off(self) -> bool:
        """After an overflow. Returns whether the scale may have been to blame."""
        blamed = self.value > 1
        self.value, self._calm = max(1.0, self.value / 2), 0
        return blamed

    def state_dict(self) -> LossScaleState:
        return {"value": self.value, "calm": self._calm} if self._moves else {}

    def load_state_dict(self, state: LossScaleState) -> None:
        """Restore the scale, unless training goes on in another precision."""
        if state and self._moves:
            self.value, self._calm = state["value"], state["calm"]
