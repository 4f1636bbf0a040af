"""Simulate SharpDRO as its supplement analyses it (equation 1), on problems with known constants.

Each problem is L(θ, ω) = L*(θ) − (μ/2)·(ω − c·θ)² in two scalars. So the maximum over ω is L*(θ),
at ω = c·θ, and L is μ-PL in ω. The Hessian's largest norm is exactly l = 1, so μ = 1/κ. An example
adds a random linear term, which gives each partial derivative the variance σ².
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from scotopic.studies.theory.estimates import Array


class Quadratic:
    """The test problem L* = κ·θ²/2, which has the greatest curvature that l and μ allow."""

    name = "quadratic"

    def __init__(self, kappa: Any) -> None:
        self.kappa = kappa
        self.coupling, self.curvature, self.start = np.sqrt(kappa**2 - 1), kappa, np.sqrt(2 / kappa)

    def value(self, theta: Any) -> Any:
        """Return the objective L*(θ) = κ·θ²/2."""
        return self.curvature * theta**2 / 2

    def slope(self, theta: Any) -> Any:
        """Return the derivative of L* at `theta`."""
        return self.curvature * theta


class Cosine:
    """The non-convex test problem L* = (1 − cos θ)/2, which starts where it is concave."""

    name = "cosine"

    def __init__(self, kappa: Any) -> None:
        self.kappa = kappa
        self.coupling, self.curvature, self.start = np.sqrt((kappa - 1) / 2), 0.5, 2.0

    def value(self, theta: Any) -> Any:
        """Return the objective L*(θ) = (1 − cos θ)/2."""
        return (1 - np.cos(theta)) / 2

    def slope(self, theta: Any) -> Any:
        """Return the derivative of L* at `theta`."""
        return np.sin(theta) / 2


Problem = Quadratic | Cosine


@dataclass(frozen=True)
class Case:
    """The settings of one run for Theorem 1: the problem, κ, batch size, steps and noise level.

    The last three fields depart from the theorem. `slowed` divides the step sizes, `omega_error`
    moves ω₀ from its optimum, and `perturbed=False` sets ρ to 0.
    """

    family: type[Problem]
    kappa: float
    batch: int
    steps: int
    sigma: float = 1.0
    slowed: float = 1.0
    omega_error: float = 0.0
    perturbed: bool = True

    @property
    def gap(self) -> float:
        """Return Δ, the initial value of L* minus its minimum."""
        problem = self.family(self.kappa)
        return float(problem.value(problem.start))

    @property
    def _branches(self) -> tuple[float, float]:
        """Return the two candidate step sizes, of which the theorem takes the smaller."""
        noisy = self.batch * self.gap / (132 * self.steps * self.kappa**4 * self.sigma**2)
        return 1 / (128 * self.kappa**2), math.sqrt(noisy)

    @property
    def rate(self) -> float:
        """Return the step size η_θ for the parameters θ."""
        return min(self._branches) / self.slowed

    @property
    def on_second_branch(self) -> bool:
        """Return whether the noise-dependent step size is the smaller, as the proof needs.

        That holds for about T ≥ 125·MΔl/σ².
        """
        return self._branches[1] <= self._branches[0]

    @property
    def is_long(self) -> bool:
        """Return whether θ has time to near the minimum: η_θ·T is at least two time constants.

        This uses the theorem's step size, and ignores `slowed`.
        """
        return bool(min(self._branches) * self.steps * self.family(self.kappa).curvature >= 2)

    @property
    def bound(self) -> float:
        """Return Theorem 1's bound on the mean of ‖∇L*‖²."""
        inner = 3 * self.kappa**4 * self.gap * self.sigma**2 / (11 * self.batch * self.steps)
        return 320 * math.sqrt(inner)


def simulate(cases: Sequence[Case], repeats: int, seed: int) -> dict[Case, Array]:
    """Run each case `repeats` times, and return each run's mean of ‖∇L*(θ_t)‖² over t < T.

    Cases with the same number of steps T get the same noise.
    """
    together: dict[tuple[type[Problem], int], list[Case]] = {}
    for case in dict.fromkeys(cases):
        together.setdefault((case.family, case.steps), []).append(case)
    return {
        case: row
        for group in together.values()
        for case, row in zip(group, _descend_and_ascend(group, repeats, seed), strict=True)
    }


def _descend_and_ascend(cases: Sequence[Case], repeats: int, seed: int) -> Array:
    """Simulate `cases` of one problem and length together, descending in θ and ascending in ω.

    Returns the mean squared gradient of each run, as [cases, repeats].
    """

    def column(name: str) -> Array:
        return np.array([[getattr(case, name)] * repeats for case in cases], dtype=float)

    kappa, rate, steps = column("kappa"), column("rate"), cases[0].steps
    problem = cases[0].family(kappa)
    omega_rate, rho = 64 * kappa**2 * rate, column("perturbed") * rate / 2
    deviation = column("sigma") / np.sqrt(column("batch"))
    random = np.random.default_rng([seed, steps])
    theta = problem.start + np.zeros_like(kappa)
    omega = problem.coupling * theta + column("omega_error")
    total = np.zeros_like(theta)
    for _ in range(steps):
        # The proof takes the second gradient to be unbiased, so it gets a batch of its own.
        noise = deviation * random.standard_normal((3, 1, repeats))
        slope, pull = problem.slope(theta), (omega - problem.coupling * theta) / kappa
        total += slope**2
        shifted = theta + rho * (slope + problem.coupling * pull + noise[0])
        shifted_pull = (omega - problem.coupling * shifted) / kappa
        theta = theta - rate * (problem.slope(shifted) + problem.coupling * shifted_pull + noise[1])
        omega = omega + omega_rate * (noise[2] - pull)
    return total / steps
