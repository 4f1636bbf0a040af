"""First-order measures: sharpness, and the norms of the gradient and the weights.

Sharpness is L(θ+ε) − L(θ) at ε = ρ·g/‖g‖, the first-order worst point within a radius ρ.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from scotopic.diagnosis.case import Case
from scotopic.diagnosis.estimates import (
    clamp_estimate,
    interval_half_width,
    mean_estimate,
    symmetric_estimate,
)
from scotopic.diagnosis.landscape import Inapplicable, Landscape, unit_vector
from scotopic.diagnosis.results import GradientNorms, MatrixNorms, Sharpness

_FINITE_DIFFERENCE_STEP = 0.001


def sharpness(case: Case, radii: Sequence[float]) -> list[Sharpness]:
    """Return the rise in the mean loss after a gradient ascent step of each length in `radii`.

    The intervals treat the step ε as fixed: near a maximum, an error in ε has no first-order
    effect.
    """
    return [{"rho": rho, **mean_estimate(rises(case, rho))} for rho in radii]


def rises(case: Case, rho: float) -> Tensor:
    """Return the rise in each example's loss [N] after a gradient ascent step of length `rho`."""
    shifted = case.landscape.theta + rho * unit_vector(case.gradient)
    return case.landscape.losses(case.sample, shifted) - case.losses


def gradient_norms(case: Case) -> GradientNorms:
    """Measure the norm of the gradient g, as a whole and in each layer.

    ‖g‖ is the mean of the examples' slopes along g, whose spread gives its interval.
    """
    layers = layer_norms(case.landscape, case.gradient)
    norm = symmetric_estimate(
        float(case.gradient.norm()),
        interval_half_width(rises(case, _FINITE_DIFFERENCE_STEP) / _FINITE_DIFFERENCE_STEP),
    )
    return {"gradient": clamp_estimate(norm, 0), "layers": layers}


def layer_norms(landscape: Landscape, vector: Tensor) -> dict[str, MatrixNorms]:
    """Return the norms of each weight matrix in `vector`, which is laid out like θ.

    A convolution's kernel counts as a matrix with a row for each filter.
    """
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
