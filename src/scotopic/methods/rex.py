"""Risk extrapolation by variance (Krueger et al., 2021)."""

from typing import ClassVar

from torch import Tensor

from scotopic.methods.base import Passes, Search, Values
from scotopic.methods.gradient import Gradient
from scotopic.methods.groups import group_means, present_group_weights
from scotopic.methods.penalised import Penalised
from scotopic.options.checks import validate_option
from scotopic.options.methods import Penalty, WarmUp


class REx(Penalised):
    """Risk extrapolation (V-REx): penalise the variance of the loss between groups.

    With L_s the mean loss of group s and λ the `penalty`, the objective is mean L_s + λ·variance of
    the L_s, over the groups in the batch. During the warm-up, which is the share `warm_up` of all
    `steps`, λ is at most 1.
    """

    search: ClassVar[Search] = {"penalty": (0.1, 30.0), "warm_up": (0.05, 0.8)}

    def __init__(
        self, groups: int, *, steps: int = 5000, penalty: Penalty = 10.0, warm_up: WarmUp = 0.1
    ) -> None:
        super().__init__(groups, steps, warm_up)
        self.penalty = validate_option("penalty", Penalty, penalty)

    def gradient(self, passes: Passes) -> Gradient:
        """Return the gradient of the groups' mean loss plus λ·its variance, and count the step."""
        weight = self.penalty if self.step_is_warm() else min(1, self.penalty)

        def risk(values: Values) -> Tensor:
            losses = group_means(values["loss"], passes.groups, self.groups)
            even = present_group_weights(passes.groups, self.groups, losses)
            mean = (even * losses).sum()
            return mean + weight * (even * (losses - mean).square()).sum()

        return passes.risk(risk).gradient
