"""The Hessian's largest eigenvalue and its trace, from Hessian-vector products."""

from collections.abc import Callable

import torch
from torch import Tensor

from scotopic.diagnosis.case import Case
from scotopic.diagnosis.estimates import around, reach_of
from scotopic.diagnosis.landscape import Inapplicable, unit
from scotopic.diagnosis.results import Eigenvalue, Hessian, HessianEstimate

TOLERANCE = 0.01
MOST_STEPS = 30
# A start near a lesser eigenvector has a small residual at once. A few steps bring out the top one.
_LEAST_STEPS, _ROUNDING = 5, 1e-6
_EIGENVALUE_PARTS, _TRACE_PARTS = 8, 32
_TRACE_TOLERANCE, _MOST_ROUNDS = 0.25, 4


def hessian(case: Case) -> Hessian:
    """Estimate the largest eigenvalue and the trace of the mean loss's Hessian."""
    try:
        return {"eigenvalue": top_eigenvalue(case), "trace": trace(case)}
    except RuntimeError as error:
        # What a GPU lacks, the CPU may have: the caller tries there.
        if not case.landscape.theta.is_cpu or "not implemented" not in str(error):
            raise
        raise Inapplicable(f"A layer of the model has no second derivative ({error}).") from None


def top_eigenvalue(case: Case) -> Eigenvalue:
    """Estimate the largest eigenvalue by the Lanczos method.

    The interval adds the solver's `residual` to the spread of vᵀHv between the examples.
    """
    landscape, sample = case.landscape, case.sample.few()
    noise = torch.randn(len(landscape.theta), generator=case.generator("eigenvalue"))
    # The gradient lies near the top eigenvectors, and the noise gives each of them a share.
    start = unit(unit(case.gradient) + unit(landscape.placed(noise)) / 2)
    value, vector, residual = lanczos(landscape.hessian(sample), start)
    parts = [float(vector @ landscape.hessian(p)(vector)) for p in sample.parts(_EIGENVALUE_PARTS)]
    return {
        **around(value, residual + reach_of(torch.tensor(parts))),
        "residual": residual,
        "converged": residual <= TOLERANCE * abs(value),
        "count": len(sample),
    }


def lanczos(times: Callable[[Tensor], Tensor], start: Tensor) -> tuple[float, Tensor, float]:
    """The largest Ritz value λ, its vector v, and ‖Hv − λv‖: an eigenvalue lies that near to λ.

    SciPy's `eigsh` would leave the device, and gives no estimate when it does not converge.
    """
    basis = [start]
    projected = torch.zeros(MOST_STEPS, MOST_STEPS, dtype=torch.float64)
    for step in range(MOST_STEPS):
        rest = times(basis[step])
        for index in [*range(step + 1)] * 2:  # Twice, or rounding spoils the orthogonality.
            share = basis[index] @ rest
            projected[step, index] += float(share)
            rest = rest - share * basis[index]
        if not projected.isfinite().all():
            raise Inapplicable("The Hessian is infinite or NaN.")
        values, vectors = torch.linalg.eigh(projected[: step + 1, : step + 1])
        value, weights = float(values[-1]), vectors[:, -1].tolist()
        residual = float(rest.norm()) * abs(weights[-1])
        exhausted = float(rest.norm()) <= _ROUNDING * float(values.abs().max())
        if exhausted or (step + 1 >= _LEAST_STEPS and residual <= TOLERANCE * abs(value)):
            break
        basis.append(unit(rest))
    terms = (weight * one for weight, one in zip(weights, basis, strict=False))
    return value, sum(terms, torch.zeros_like(start)), residual


def trace(case: Case) -> HessianEstimate:
    """Estimate the trace as Hutchinson's mean of zᵀHz over random signs z.

    Each part of the sample gets its own z. That costs what one shared z would, and the spread
    between the parts then covers both the signs and the examples.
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
        value, reach = float((sums * sizes).sum()) / rounds / len(sample), reach_of(sums / rounds)
        if converged := reach <= _TRACE_TOLERANCE * abs(value):
            break
    return {**around(value, reach), "converged": converged, "count": len(sample)}
