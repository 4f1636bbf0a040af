"""First-order measures: sharpness, and the norms of the gradient and the weights.

Sharpness is L(θ+ε) − L(θ) at ε = ρ·g/‖g‖, the first-order worst point within a radius ρ.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from scotopic.diagnosis.case import Case
from scotopic.diagnosis.estimates import Estimate, around, mean_of, reach_of, within
from scotopic.diagnosis.landscape import Inapplicable, Landscape, unit

_NEAR = 0.001


def sharpness(case: Case, radii: Sequence[float]) -> list[Estimate]:
    """The interval holds ε fixed: near a maximum, its own error has no first-order effect."""
    return [{"rho": rho, **mean_of(rises(case, rho))} for rho in radii]


def rises(case: Case, rho: float) -> Tensor:
    """Of each example's loss, [N]."""
    shifted = case.landscape.theta + rho * unit(case.gradient)
    return case.landscape.losses(case.sample, shifted) - case.losses


def gradient_norms(case: Case) -> dict[str, Any]:
    """‖g‖ is the mean of the examples' slopes along g, whose spread gives its interval."""
    layers = layer_norms(case.landscape, case.gradient)
    norm = around(float(case.gradient.norm()), reach_of(rises(case, _NEAR) / _NEAR))
    return {"gradient": within(norm, 0), "layers": layers}


def layer_norms(landscape: Landscape, vector: Tensor) -> dict[str, dict[str, float]]:
    """Of each weight matrix. A convolution's kernel counts as one, with a row for each filter."""
    if not vector.isfinite().all():
        raise Inapplicable("The weights or their gradient are infinite or NaN.")
    # The spectral norm is taken on the CPU, since MPS has no singular values.
    return {
        name: {
            "spectral": float(torch.linalg.matrix_norm(layer.flatten(1).cpu(), 2)),
            "frobenius": float(layer.norm()),
        }
        for name, layer in landscape.layers(vector).items()
        if layer.ndim > 1
    }
