"""SharpDRO with known groups (Huang et al., supplement, section B.1)."""

from typing import ClassVar

from scotopic.methods.adversary import GroupAdversary
from scotopic.methods.ascent_start import ascent_delay
from scotopic.methods.base import Passes, Search
from scotopic.methods.gradient import Gradient
from scotopic.methods.groups import group_means
from scotopic.options.checks import validate_option
from scotopic.options.methods import Adversary, AscentShare, AscentStart, Radius, Rate


class SharpDRO(GroupAdversary):
    """Descend the mean loss plus the sharpness of the worst mixture of groups.

    The sharpness is L(θ+ε) − L(θ) with the second term held constant, so the objective is

        mean ℓ(θ) + Σ ω_s·L_s(θ+ε).

    The gradient is the sum of two, so a step is about twice ERM's at the same learning rate.
    `ascent_share`, `ascent_start` and `steps` make training cheaper, as they do for `SAM`.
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
        ascent_start: AscentStart = 0.0,
        steps: int | None = None,
    ) -> None:
        super().__init__(groups, eta, adversary)
        self.rho = validate_option("rho", Radius, rho)
        self.ascent_share = validate_option("ascent_share", AscentShare, ascent_share)
        self.delay = ascent_delay(ascent_start, steps)

    def gradient(self, passes: Passes) -> Gradient:
        """Update the group weights ω, and return the gradient of mean ℓ(θ) + Σ ω_s·L_s(θ+ε).

        Before `ascent_start`, or with an `ascent_share` under 1, both terms come from one pass.
        """
        if self.delay and self.delay.skips_step():
            return self._both_terms_at(passes, None)
        if self.ascent_share < 1:
            sampled = passes.sampled_gradient(self.ascent_share)
            return self._both_terms_at(passes, sampled.with_norm(self.rho))

        # g₁ = ∇ mean ℓ(θ), and ε = ρ·g₁/‖g₁‖
        first = passes.mean_loss()
        epsilon = first.gradient.with_norm(self.rho)

        # ω_s ← ω_s·exp(η·L_s(θ)), normalised
        self.ascend(group_means(first.values["loss"], passes.groups, self.groups))

        # g₂ = ∇ Σ ω_s·L_s(θ+ε), in which an example of group s counts ω_s/n_s
        second = passes.weighted_loss(self.example_weights(passes.groups), shift=epsilon)

        return first.gradient + second.gradient

    def _both_terms_at(self, passes: Passes, epsilon: Gradient | None) -> Gradient:
        """Return the gradient of the mean loss plus the group-weighted loss, both at θ + `epsilon`.

        This takes a single pass, after which the group weights ω are updated. The cheaper step is
        ours, not the paper's. Without an `epsilon` the pass is at θ.
        """
        weights = 1 / len(passes.groups) + self.example_weights(passes.groups)
        both = passes.weighted_loss(weights, shift=epsilon)
        self.ascend(group_means(both.values["loss"], passes.groups, self.groups))
        return both.gradient
