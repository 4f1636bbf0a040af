"""Adaptive sharpness-aware minimization (Kwon et al., 2021)."""

from typing import ClassVar

from scotopic.methods.ascent_start import ascent_delay
from scotopic.methods.base import Method, Passes, Search
from scotopic.methods.gradient import Gradient
from scotopic.options.checks import validate_option
from scotopic.options.methods import AscentShare, AscentStart, Radius


class ASAM(Method):
    """Adaptive SAM, whose perturbation ε = ρ·θ²g/‖θg‖ scales with each parameter.

    The products are elementwise. The other options are those of `SAM`.
    """

    search: ClassVar[Search] = {"rho": (0.1, 2.0)}

    def __init__(
        self,
        rho: Radius = 0.5,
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
        theta, g = passes.parameters, passes.sampled_gradient(self.ascent_share)
        epsilon = theta * (theta * g).with_norm(self.rho)
        return passes.mean_loss(shift=epsilon).gradient
