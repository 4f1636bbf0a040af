"""Gradient descent on (L₀, L₁)-smooth bowls, with or without a critic, counted in steps."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from scotopic.studies.theory.estimates import Array


@dataclass(frozen=True)
class Bowls:
    """ℓ = Σ aᵢ·(cosh θᵢ − 1), continued as a parabola beyond ±`radius`. Arrays are [problems, d].

    With aᵢ ≤ L₀ it is (L₀, 1)-smooth, since cosh ≤ 1 + |sinh|. The model is f = θ, so L = 1.
    """

    weights: Array
    start: Array
    radius: float
    l0: float

    @classmethod
    def drawn(cls, count: int, dimensions: int, radius: float, seed: int) -> Self:
        """Curvatures from 0.1 to L₀ = 10, and starts at `radius` from the optimum."""
        random = np.random.default_rng([seed, dimensions])
        weights = 10 ** random.uniform(-1, 1, (count, dimensions))
        start = random.standard_normal((count, dimensions))
        return cls(weights, radius * start / np.linalg.norm(start, axis=1)[:, None], radius, 10)

    @property
    def gap(self) -> Array:
        return np.asarray((self.weights * (np.cosh(self.start) - 1)).sum(1))

    def gradient(self, theta: Array) -> Array:
        inner = np.clip(theta, -self.radius, self.radius)
        return np.asarray(self.weights * (np.sinh(inner) + np.cosh(self.radius) * (theta - inner)))

    def step(self, distance: float) -> float:
        """h = 1/(L₀ + L₁L²β·distance). The paper's distance is ε."""
        return float(1 / (self.l0 + self.l0 * np.cosh(self.radius) * distance))


class Parabola(Bowls):
    """ℓ = θ²/2 from θ = 1, which is (1, 0)-smooth."""

    def __init__(self) -> None:
        super().__init__(np.ones((1, 1)), np.ones((1, 1)), radius=0, l0=1)

    @property
    def gap(self) -> Array:
        return np.asarray((self.start**2).sum(1) / 2)


@dataclass(frozen=True)
class Descent:
    """For each problem. `norm` is the last ‖∇ℓ‖, and `cosine` the mean one of ∇ℓ and θ."""

    steps: Array
    arrived: NDArray[np.bool_]
    norm: Array
    cosine: Array


def descend(bowls: Bowls, step: float, target: float, limit: Array, zeta: float = 0) -> Descent:
    """Descend ℓ − g with g = −ζ·‖θ‖, until ‖∇ℓ‖ ≤ `target` or for `limit` [problems] steps.

    The critic's gradient has the norm |ζ|, which is therefore also Lδ.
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
