"""Count the steps of gradient descent on (L₀, L₁)-smooth test losses, with or without a critic."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from scotopic.studies.theory.estimates import Array


@dataclass(frozen=True)
class Bowls:
    """A batch of bowl-shaped test losses, ℓ = Σ aᵢ·(cosh θᵢ − 1), each with a starting point.

    The losses continue as parabolas beyond ±`radius`. `weights` holds the aᵢ, and the arrays are
    [problems, d].

    With aᵢ ≤ L₀ it is (L₀, 1)-smooth, since cosh ≤ 1 + |sinh|. The model is f = θ, so L = 1.
    """

    weights: Array
    start: Array
    radius: float
    l0: float

    @classmethod
    def drawn(cls, count: int, dimensions: int, radius: float, seed: int) -> Self:
        """Draw `count` losses with curvatures from 0.1 to L₀ = 10, starting `radius` from 0."""
        random = np.random.default_rng([seed, dimensions])
        weights = 10 ** random.uniform(-1, 1, (count, dimensions))
        start = random.standard_normal((count, dimensions))
        return cls(weights, radius * start / np.linalg.norm(start, axis=1)[:, None], radius, 10)

    @property
    def gap(self) -> Array:
        """Return each problem's initial loss minus its minimum, ℓ₀ − ℓ*."""
        return np.asarray((self.weights * (np.cosh(self.start) - 1)).sum(1))

    def gradient(self, theta: Array) -> Array:
        """Return each problem's gradient ∇ℓ at `theta` [problems, d]."""
        inner = np.clip(theta, -self.radius, self.radius)
        return np.asarray(self.weights * (np.sinh(inner) + np.cosh(self.radius) * (theta - inner)))

    def step(self, distance: float) -> float:
        """Return the step size h = 1/(L₀ + L₁L²β·distance). The paper uses ε as the distance."""
        return float(1 / (self.l0 + self.l0 * np.cosh(self.radius) * distance))


class Parabola(Bowls):
    """The single test loss ℓ = θ²/2, starting from θ = 1. It is (1, 0)-smooth."""

    def __init__(self) -> None:
        super().__init__(np.ones((1, 1)), np.ones((1, 1)), radius=0, l0=1)

    @property
    def gap(self) -> Array:
        """Return the initial loss minus the minimum, which is 1/2, as an array of one value."""
        return np.asarray((self.start**2).sum(1) / 2)


@dataclass(frozen=True)
class Descent:
    """The result of gradient descent on each problem of a batch.

    `arrived` says whether the target was reached, and `steps` how many steps were taken. `norm` is
    the last ‖∇ℓ‖, and `cosine` is the mean cosine between ∇ℓ and θ.
    """

    steps: Array
    arrived: NDArray[np.bool_]
    norm: Array
    cosine: Array


def descend(bowls: Bowls, step: float, target: float, limit: Array, zeta: float = 0) -> Descent:
    """Run gradient descent on ℓ − g, with the critic g = −ζ·‖θ‖, and count the steps.

    `step` is the step size. A problem stops when ‖∇ℓ‖ ≤ `target`, or after its entry of `limit`
    steps. The critic's gradient has the norm |ζ|, which is therefore also the paper's Lδ.
    """
    theta, count = bowls.start, len(bowls.start)
    steps, cosines, going = np.zeros(count), np.zeros(count), np.ones(count, dtype=bool)
    while True:
        gradient = bowls.gradient(theta)
        norm = np.linalg.norm(gradient, axis=1)
        diverged = norm > 1e100
        steps[diverged] = np.ceil(limit[diverged])
        going &= (norm > target) & (steps < limit)
        if not going.any():
            return Descent(steps, norm <= target, norm, cosines / np.maximum(steps, 1))
        outward = theta / np.maximum(np.linalg.norm(theta, axis=1), 1e-300)[:, None]
        cosines += going * (gradient * outward).sum(1) / np.maximum(norm, target)
        theta = theta - step * going[:, None] * (gradient + zeta * outward)
        steps += going
