"""Delay the perturbation of a sharpness method until the last part of training."""

from typing import Annotated

from pydantic import Field
from torch import nn

from scotopic.errors import InputError
from scotopic.options.checks import validate_option
from scotopic.options.methods import AscentStart


class AscentDelay(nn.Module):
    """A step counter that tells a sharpness method whether to skip its perturbation."""

    def __init__(self, delayed_steps: float) -> None:
        super().__init__()
        self.delayed_steps = delayed_steps
        self.steps_taken = 0  # A plain number, since reading a tensor would wait for the device.

    def skips_step(self) -> bool:
        """Count one step, and return whether it comes before the perturbation begins."""
        self.steps_taken += 1
        return self.steps_taken <= self.delayed_steps

    def get_extra_state(self) -> int:
        return self.steps_taken

    def set_extra_state(self, state: int) -> None:
        self.steps_taken = state


def ascent_delay(ascent_start: float, steps: int | None) -> AscentDelay | None:
    """Return a counter for the first `ascent_start` share of all `steps`.

    A method that perturbs from its first step gets None, and so has no counter in its state.
    """
    if not validate_option("ascent_start", AscentStart, ascent_start):
        return None
    if steps is None:
        raise InputError(
            "ascent_start is a share of the whole training, so the method also needs steps: the "
            "number of optimizer steps that you will take."
        )
    return AscentDelay(ascent_start * validate_option("steps", Annotated[int, Field(ge=1)], steps))
