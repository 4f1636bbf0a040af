"""SharpDRO with known groups (Huang et al., supplement, section B.1)."""

from typing import ClassVar

from scotopic.methods.base import Passes, Radius, Search
from scotopic.methods.gradient import Gradient
from scotopic.methods.groups import Adversary, GroupAdversary, Rate, group_means
from scotopic.options.checks import checked


class SharpDRO(GroupAdversary):
    """Descend the mean loss plus the sharpness of the worst mixture of groups.

    The sharpness is L(θ+ε) − L(θ) with the second term held constant, so the objective is

        mean ℓ(θ) + Σ ω_s·L_s(θ+ε).

    The gradient is the sum of two, so a step is about twice ERM's at the same learning rate.
    """

    search: ClassVar[Search] = {"rho": (0.01, 0.2), "eta": (0.001, 0.1)}

    def __init__(
        self, groups: int, rho: Radius = 0.05, eta: Rate = 0.01, adversary: Adversary = "published"
    ) -> None:
        super().__init__(groups, eta, adversary)
        self.rho = checked("rho", Radius, rho)

    def gradient(self, passes: Passes) -> Gradient:
        # g₁ = ∇ mean ℓ(θ), and ε = ρ·g₁/‖g₁‖
        first = passes.mean_loss()
        epsilon = first.gradient.with_norm(self.rho)

        # ω_s ← ω_s·exp(η·L_s(θ)), normalised
        self.ascend(group_means(first.values["loss"], passes.groups, self.groups))

        # g₂ = ∇ Σ ω_s·L_s(θ+ε), in which an example of group s counts ω_s/n_s
        second = passes.weighted_loss(self.example_weights(passes.groups), shift=epsilon)

        return first.gradient + second.gradient
