"""Adaptive sharpness-aware minimization (Kwon et al., 2021)."""

from typing import ClassVar

from scotopic.methods.base import Method, Passes, Search
from scotopic.methods.gradient import Gradient
from scotopic.options.checks import checked
from scotopic.options.methods import AscentShare, Radius


class ASAM(Method):
    """SAM with ε = ρ·θ²g/‖θg‖, elementwise, which a rescaling of the layers does not change."""

    search: ClassVar[Search] = {"rho": (0.1, 2.0)}

    def __init__(self, rho: Radius = 0.5, *, ascent_share: AscentShare = 1.0) -> None:
        super().__init__()
        self.rho = checked("rho", Radius, rho)
        self.ascent_share = checked("ascent_share", AscentShare, ascent_share)

    def gradient(self, passes: Passes) -> Gradient:
        theta, g = passes.parameters, passes.sampled_gradient(self.ascent_share)
        epsilon = theta * (theta * g).with_norm(self.rho)
        return passes.mean_loss(shift=epsilon).gradient
