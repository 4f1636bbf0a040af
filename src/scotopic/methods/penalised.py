"""The base class of IRM and REx, whose penalties take full effect after a warm-up."""

from typing import Annotated

from pydantic import Field

from scotopic.methods.groups import Grouped
from scotopic.options.checks import validate_option
from scotopic.options.methods import WarmUp


class Penalised(Grouped):
    """The base class of methods whose penalty begins after the share `warm_up` of all `steps`."""

    def __init__(self, groups: int, steps: int, warm_up: float) -> None:
        super().__init__(groups)
        self.steps = validate_option("steps", Annotated[int, Field(ge=1)], steps)
        self.warm_up = validate_option("warm_up", WarmUp, warm_up)
        self.taken = 0  # The steps so far. Reading a tensor instead would wait for the device.

    def step_is_warm(self) -> bool:
        """Count a step, and say whether the warm-up is over."""
        self.taken += 1
        return self.taken > self.warm_up * self.steps

    def record(self) -> dict[str, bool]:
        """Mark the epoch as `warming_up` if it ended within the warm-up, so it is not selected."""
        return {"warming_up": True} if self.taken <= self.warm_up * self.steps else {}

    def get_extra_state(self) -> int:
        return self.taken

    def set_extra_state(self, state: int) -> None:
        self.taken = state
