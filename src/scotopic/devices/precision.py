"""Mixed precision: 16-bit arithmetic inside the network, and float32 everywhere else."""

from typing import Any, TypedDict

import torch
from torch import Tensor, nn

from scotopic.options.train import FLOAT32, Precision

_FIRST_SCALE, _STEPS_TO_DOUBLE = 2.0**14, 2000


class AutocastModel(nn.Module):
    """A wrapper that runs `model` under autocast, and returns float32 outputs for the loss."""

    def __init__(self, model: nn.Module, precision: Precision) -> None:
        super().__init__()
        self.model, self._dtype = model, getattr(torch, precision)

    def forward(self, images: Tensor) -> Any:
        """Run the model under autocast, and convert its output to float32 if it is a tensor."""
        with torch.autocast(images.device.type, self._dtype):
            outputs = self.model(images)
        return outputs.float() if torch.is_tensor(outputs) else outputs


def in_precision(model: nn.Module, precision: Precision) -> nn.Module:
    """Wrap `model` so that it runs in `precision`. For float32, return the model itself."""
    return model if precision == FLOAT32 else AutocastModel(model, precision)


def autocast_in(precision: str, device: torch.device | str) -> torch.autocast:
    """Return an autocast context for `precision` on `device`. It is disabled for float32."""
    narrow = precision != FLOAT32
    dtype = getattr(torch, precision) if narrow else None
    return torch.autocast(torch.device(device).type, dtype, narrow)


class LossScaleState(TypedDict, total=False):
    """The state of a `LossScale`. It is empty unless the precision is float16."""

    value: float
    calm: int  # The number of steps since the scale last changed.


class LossScale:
    """A dynamic loss scale, which keeps float16 from rounding small gradients to zero.

    torch's `GradScaler` unscales an optimizer's gradients once per step. Here each backward pass is
    unscaled when it ends, so a method sees true gradients, and the scale is updated once for all
    passes of a step. In other precisions the scale stays at 1.
    """

    def __init__(self, precision: Precision) -> None:
        self._is_dynamic = precision == "float16"
        self.value, self._steps_since_change = _FIRST_SCALE if self._is_dynamic else 1.0, 0

    def after_finite_step(self) -> None:
        """Count a step without overflow, and double the scale after enough of them in a row."""
        self._steps_since_change += self._is_dynamic
        if self._steps_since_change == _STEPS_TO_DOUBLE:
            self.value, self._steps_since_change = 2 * self.value, 0

    def back_off(self) -> bool:
        """Halve the scale after an overflow, to no less than 1.

        Returns whether the scale was above 1, and so may have caused the overflow.
        """
        blamed = self.value > 1
        self.value, self._steps_since_change = max(1.0, self.value / 2), 0
        return blamed

    def state_dict(self) -> LossScaleState:
        """Return the scale and its step counter, or an empty dict unless float16 is in use."""
        return {"value": self.value, "calm": self._steps_since_change} if self._is_dynamic else {}

    def load_state_dict(self, state: LossScaleState) -> None:
        """Restore the scale. Do nothing unless both the saved run and this one use float16."""
        if state and self._is_dynamic:
            self.value, self._steps_since_change = state["value"], state["calm"]
