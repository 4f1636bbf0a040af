"""Sharpness-aware minimization (Foret et al., 2021)."""

from typing import ClassVar

from scotopic.methods.ascent_start import ascent_delay
from scotopic.methods.base import Method, Passes, Search
from scotopic.methods.gradient import Gradient
from scotopic.options.checks import validate_option
from scotopic.options.methods import AscentShare, AscentStart, Radius


class SAM(Method):
    """Sharpness-aware minimization: descend the mean loss at θ + ε, where ε = ρ·g/‖g‖.

    g is the gradient at θ, so ε is the step of length `rho` that raises the loss most.
    `ascent_share` computes g from that share of the batch. `ascent_start` takes ordinary steps
    for that share of the whole training, whose length is `steps`.
    """

    search: ClassVar[Search] = {"rho": (0.01, 0.2)}

    def __init__(
        self,
        rho: Radius = 0.05,
        *,
        ascent_share: AscentShare = 1.0,
        ascent_start: AscentStart = 0.0,
        steps: int | None = None,
    ) -> None:
        super().__init__()
        self.rho = validate_option("rho", Radius, rho)
        self.ascent_share = validate_option("ascent_share", AscentShare, ascent_share)
        self.delay = ascent_delay(ascent_start, steps)

    def gradient(self, passes: Passes) -> Gradient:
        """Return the mean loss's gradient at θ + ε, or at θ before the perturbation begins."""
        if self.delay and self.delay.skips_step():
            return passes.mean_loss().gradient
        epsilon = passes.sampled_gradient(self.ascent_share).with_norm(self.rho)
        return passes.mean_loss(shift=epsilon).gradient
