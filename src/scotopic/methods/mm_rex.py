"""Risk extrapolation in its minimax form (Krueger et al., 2021)."""

from typing import ClassVar

import torch
from torch import Tensor

from scotopic.methods.base import Passes, Search, Values
from scotopic.methods.gradient import Gradient
from scotopic.methods.groups import group_means, present_group_weights
from scotopic.methods.penalised import Penalised
from scotopic.options.checks import validate_option
from scotopic.options.methods import Reach, WarmUp


class MMREx(Penalised):
    """Minimax risk extrapolation: descend a mixture of the mean group's and the worst group's loss.

    With L_s the mean loss of group s, the objective is the worst mixture of the batch's m groups
    whose weights are all at least λ_min:

        (1 − m·λ_min)·max L_s + λ_min·Σ L_s = mean L_s + β·(max L_s − mean L_s).

    The option `reach` is β = 1 − m·λ_min, which keeps its meaning as m varies. Above 1 the other
    groups have negative weights. During the warm-up, which is the share `warm_up` of all `steps`, β
    is 0.
    """

    search: ClassVar[Search] = {"reach": (0.2, 2.0), "warm_up": (0.05, 0.8)}

    def __init__(
        self, groups: int, *, steps: int = 5000, reach: Reach = 1.2, warm_up: WarmUp = 0.1
    ) -> None:
        super().__init__(groups, steps, warm_up)
        self.reach = validate_option("reach", Reach, reach)

    def gradient(self, passes: Passes) -> Gradient:
        """Return the gradient of mean L_s + β·(max L_s − mean L_s), and count the step."""
        reach = self.reach if self.step_is_warm() else 0

        def risk(values: Values) -> Tensor:
            losses = group_means(values["loss"], passes.groups, self.groups)
            even = present_group_weights(passes.groups, self.groups, losses)
            mean, worst = (even * losses).sum(), losses.where(even > 0, -torch.inf).amax()
            return mean + reach * (worst - mean)

        return passes.risk(risk).gradient
