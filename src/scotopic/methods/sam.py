"""Sharpness-aware minimization (Foret et al., 2021)."""

from typing import ClassVar

from scotopic.methods.base import Method, Passes, Search
from scotopic.methods.gradient import Gradient
from scotopic.options.checks import checked
from scotopic.options.methods import AscentShare, Radius


class SAM(Method):
    """Descend the mean loss as it is at θ + ε, where ε = ρ·g/‖g‖ is the way up from θ."""

    search: ClassVar[Search] = {"rho": (0.01, 0.2)}

    def __init__(self, rho: Radius = 0.05, *, ascent_share: AscentShare = 1.0) -> None:
        super().__init__()
        self.rho = checked("rho", Radius, rho)
        self.ascent_share = checked("ascent_share", AscentShare, ascent_share)

    def gradient(self, passes: Passes) -> Gradient:
        epsilon = passes.sampled_gradient(self.ascent_share).with_norm(self.rho)
        return passes.mean_loss(shift=epsilon).gradient
