"""The Hessian's largest eigenvalue and its trace, from Hessian-vector products."""

from collections.abc import Callable

import torch
from torch import Tensor

from scotopic.diagnosis.case import Case
from scotopic.diagnosis.estimates import interval_half_width, symmetric_estimate
from scotopic.diagnosis.landscape import Inapplicable, unit_vector
from scotopic.diagnosis.results import Eigenvalue, Hessian, HessianEstimate

TOLERANCE = 0.01
MOST_STEPS = 30
# A starting vector near a smaller eigenvalue's eigenvector has a small residual at once. A few
# steps are therefore always taken, to bring out the largest eigenvalue.
_LEAST_STEPS, _ROUNDING = 5, 1e-6
_EIGENVALUE_PARTS, _TRACE_PARTS = 8, 32
_TRACE_TOLERANCE, _MOST_ROUNDS = 0.25, 4


def hessian(case: Case) -> Hessian:
    """Estimate the largest eigenvalue and the trace of the mean loss's Hessian."""
    try:
        return {"eigenvalue": top_eigenvalue(case), "trace": trace(case)}
    except RuntimeError as error:
        # The CPU may implement an operation that the GPU lacks, so let the caller retry there.
        if not case.landscape.theta.is_cpu or "not implemented" not in str(error):
            raise
        raise Inapplicable(f"A layer of the model has no second derivative ({error}).") from None


def top_eigenvalue(case: Case) -> Eigenvalue:
    """Estimate the largest eigenvalue of the mean loss's Hessian H, by the Lanczos method.

    Only part of the sample is used. The interval adds the solver's `residual` to the spread of vᵀHv
    between the examples, where v is the eigenvector.
    """
    landscape, sample = case.landscape, case.sample.few()
    noise = torch.randn(len(landscape.theta), generator=case.generator("eigenvalue"))
    # The gradient lies near the top eigenvectors, and the noise ensures that the start has a
    # component along each of them.
    start = unit_vector(unit_vector(case.gradient) + unit_vector(landscape.placed(noise)) / 2)
    value, vector, residual = lanczos(landscape.hessian(sample), start)
    parts = [float(vector @ landscape.hessian(p)(vector)) for p in sample.parts(_EIGENVALUE_PARTS)]
    return {
        **symmetric_estimate(value, residual + interval_half_width(torch.tensor(parts))),
        "residual": residual,
        "converged": residual <= TOLERANCE * abs(value),
        "count": len(sample),
    }


def lanczos(multiply: Callable[[Tensor], Tensor], start: Tensor) -> tuple[float, Tensor, float]:
    """Find the largest eigenvalue of a symmetric matrix H by Lanczos iteration.

    `multiply` maps v to H·v, and `start` is the first unit vector. Returns the largest Ritz value
    λ, its vector v, and the residual ‖Hv − λv‖. A true eigenvalue lies within the residual of λ.

    SciPy's `eigsh` is not used, because it would move the vectors off the device, and gives no
    estimate when it does not converge.
    """
    basis = [start]
    projected = torch.zeros(MOST_STEPS, MOST_STEPS, dtype=torch.float64)
    for step in range(MOST_STEPS):
        remainder = multiply(basis[step])
        for index in [*range(step + 1)] * 2:  # Twice, or rounding spoils the orthogonality.
            projection = basis[index] @ remainder
            projected[step, index] += float(projection)
            remainder = remainder - projection * basis[index]
        if not projected.isfinite().all():
            raise Inapplicable("The Hessian is infinite or NaN.")
        values, vectors = torch.linalg.eigh(projected[: step + 1, : step + 1])
        value, weights = float(values[-1]), vectors[:, -1].tolist()
        residual = float(remainder.norm()) * abs(weights[-1])
        exhausted = float(remainder.norm()) <= _ROUNDING * float(values.abs().max())
        if exhausted or (step + 1 >= _LEAST_STEPS and residual <= TOLERANCE * abs(value)):
            break
        basis.append(unit_vector(remainder))
    terms = (weight * vector for weight, vector in zip(weights, basis, strict=False))
    return value, sum(terms, torch.zeros_like(start)), residual


def trace(case: Case) -> HessianEstimate:
    """Estimate the trace of the mean loss's Hessian H, as the mean of zᵀHz over random signs z.

    This is Hutchinson's method. The examples are divided into up to 32 batches, each with its own
    z. That costs what one shared z would, and the spread between the batches then reflects the
    randomness of both the signs and the examples.
    """
    landscape, generator = case.landscape, case.generator("trace")
    sample = case.sample[: 3 * len(case.sample.few())]
    parts = sample.parts(_TRACE_PARTS)
    sizes, sums = torch.tensor([len(part) for part in parts]), torch.zeros(len(parts)).double()
    for rounds in range(1, _MOST_ROUNDS + 1):
        for index, part in enumerate(parts):
            bits = torch.randint(2, landscape.theta.shape, generator=generator, dtype=torch.int8)
            signs = landscape.placed(2.0 * bits - 1)
            sums[index] += float(signs @ landscape.hessian(part)(signs))
        value, half_width = (
            float((sums * sizes).sum()) / rounds / len(sample),
            interval_half_width(sums / rounds),
        )
        if converged := half_width <= _TRACE_TOLERANCE * abs(value):
            break
    return {**symmetric_estimate(value, half_width), "converged": converged, "count": len(sample)}
