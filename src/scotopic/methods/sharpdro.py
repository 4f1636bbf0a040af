"""SharpDRO with known groups (Huang et al., supplement, section B.1)."""

from typing import ClassVar

from scotopic.methods.adversary import GroupAdversary
from scotopic.methods.base import Passes, Search
from scotopic.methods.gradient import Gradient
from scotopic.methods.groups import group_means
from scotopic.options.checks import checked
from scotopic.options.methods import Adversary, AscentShare, Radius, Rate


class SharpDRO(GroupAdversary):
    """Descend the mean loss plus the sharpness of the worst mixture of groups.

    The sharpness is L(θ+ε) − L(θ) with the second term held constant, so the objective is

        mean ℓ(θ) + Σ ω_s·L_s(θ+ε).

    The gradient is the sum of two, so a step is about twice ERM's at the same learning rate.
    """

    search: ClassVar[Search] = {"rho": (0.01, 0.2), "eta": (0.001, 0.1)}

    def __init__(
        self,
        groups: int,
        rho: Radius = 0.05,
        eta: Rate = 0.01,
        *,
        adversary: Adversary = "published",
        ascent_share: AscentShare = 1.0,
    ) -> None:
        super().__init__(groups, eta, adversary)
        self.rho = checked("rho", Radius, rho)
        self.ascent_share = checked("ascent_share", AscentShare, ascent_share)

    def gradient(self, passes: Passes) -> Gradient:
        if self.ascent_share < 1:
            return self._in_one_full_pass(passes)

        # g₁ = ∇ mean ℓ(θ), and ε = ρ·g₁/‖g₁‖
        first = passes.mean_loss()
        epsilon = first.gradient.with_norm(self.rho)

        # ω_s ← ω_s·exp(η·L_s(θ)), normalised
        self.ascend(group_means(first.values["loss"], passes.groups, self.groups))

        # g₂ = ∇ Σ ω_s·L_s(θ+ε), in which an example of group s counts ω_s/n_s
        second = passes.weighted_loss(self.example_weights(passes.groups), shift=epsilon)

        return first.gradient + second.gradient

    def _in_one_full_pass(self, passes: Passes) -> Gradient:
        """Ours: ε comes from part of the batch, both terms are taken at θ+ε, and then ω moves."""
        epsilon = passes.sampled_gradient(self.ascent_share).with_norm(self.rho)
        weights = 1 / len(passes.groups) + self.example_weights(passes.groups)
        both = passes.weighted_loss(weights, shift=epsilon)
        self.ascend(group_means(both.values["loss"], passes.groups, self.groups))
        return both.gradient
