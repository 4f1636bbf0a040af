"""Check Theorems 4 and 5 of the adversarial regularization paper, for convex ℓ and concave g.

Under the flow dθ/dt = −∇ℓ + ∇g, the average θ̄ of θ over the time T has
ℓ(θ̄) − ℓ(θ*) ≤ ‖θ₀ − θ*‖²/(2T) − (g(θ*) − g(θ̄)). Theorem 4 is the case g = 0.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.integrate import solve_ivp

from scotopic.studies.theory.estimates import Array, Estimate, mean
from scotopic.studies.theory.findings import Figure, Line, Panel, Section, Table, bound_line, check
from scotopic.studies.theory.run import Problems, Seed

_TIMES = [0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 20.0]
_DIMENSIONS = 4
_ROUNDING = 0.05


@dataclass(frozen=True)
class Cones:
    """A batch of convex test functions that are cones with rounded tips.

    Each is Σ √(s² + rᵢ²) − s for r = A·(θ − tip). That is nearly ‖r‖₁, for which the bound is
    tight.
    """

    matrices: Array
    tips: Array

    @classmethod
    def drawn(cls, count: int, random: np.random.Generator) -> Self:
        """Draw `count` cones with random matrices A, and with their tips at the origin."""
        matrices = random.standard_normal((count, _DIMENSIONS, _DIMENSIONS)) / _DIMENSIONS**0.5
        return cls(matrices, np.zeros((count, _DIMENSIONS)))

    def _residuals(self, theta: Array) -> Array:
        """Return r = A·(θ − tip) for each problem, at `theta` [..., problems, d]."""
        return np.asarray(np.einsum("pij,...pj->...pi", self.matrices, theta - self.tips))

    def value(self, theta: Array) -> Array:
        """Evaluate each problem's function at `theta` [..., problems, d]."""
        return np.asarray((np.hypot(_ROUNDING, self._residuals(theta)) - _ROUNDING).sum(-1))

    def gradient(self, theta: Array) -> Array:
        """Return the gradient of each problem's function at `theta` [problems, d]."""
        residuals = self._residuals(theta)
        signs = residuals / np.sqrt(_ROUNDING**2 + residuals**2)
        return np.asarray(np.einsum("pij,pi->pj", self.matrices, signs))


def averages(gradient: Callable[[Array], Array], start: Array, tolerance: float) -> Array:
    """Integrate gradient flow from `start`, and return the time averages θ̄ [times, problems, d].

    `gradient` is the gradient to descend, and `tolerance` is that of the ODE solver.
    """

    def motion(_: float, state: Array) -> Array:
        theta = state[: start.size]
        return np.concatenate([-gradient(theta.reshape(start.shape)).ravel(), theta])

    first = np.concatenate([start.ravel(), np.zeros(start.size)])
    solved = solve_ivp(
        motion, (0, _TIMES[-1]), first, t_eval=_TIMES, rtol=tolerance, atol=tolerance
    )
    return np.asarray((solved.y[start.size :] / _TIMES).T.reshape(-1, *start.shape))


class Flow:
    """The solution of a gradient flow, with Theorem 4's bound at each time.

    It is solved with two tolerances, and their difference estimates the solver's error.
    """

    def __init__(self, gradient: Callable[[Array], Array], start: Array) -> None:
        self.fine, self.coarse = (
            averages(gradient, start, tolerance) for tolerance in (1e-7, 1e-5)
        )
        self.bounds = (start**2).sum(1) / (2 * np.array(_TIMES)[:, None])

    def shares(self, gap: Callable[[Array], Array]) -> list[Estimate]:
        """Return the ratio of the measured gap to Theorem 4's bound, for each time and problem.

        `gap` maps the time averages θ̄ to their optimality gaps. Each interval is the ODE solver's
        error.
        """
        fine, coarse = (gap(theta) / self.bounds for theta in (self.fine, self.coarse))
        pairs = zip(fine.ravel().tolist(), np.abs(fine - coarse).ravel().tolist(), strict=True)
        return [Estimate(share, share - error, share + error) for share, error in pairs]


def gradient_flow(problems: Problems = 128, seed: Seed = 0) -> list[Section]:
    """The gap under gradient flow, with and without a critic."""
    random = np.random.default_rng(seed)
    loss, critic = Cones.drawn(problems, random), Cones.drawn(problems, random)  # The latter is −g.
    start = random.standard_normal((problems, _DIMENSIONS))
    start /= np.linalg.norm(start, axis=1)[:, None]
    astray = replace(critic, tips=-start)

    def at_speed(speed: float) -> Flow:
        return Flow(lambda theta: speed * loss.gradient(theta), start)

    alone, halved, doubled = at_speed(1), at_speed(0.5), at_speed(2)
    helped = Flow(lambda theta: loss.gradient(theta) + critic.gradient(theta), start)
    misled = Flow(lambda theta: loss.gradient(theta) + astray.gradient(theta), start)

    def with_credit(cones: Cones) -> Callable[[Array], Array]:
        return lambda theta: loss.value(theta) + cones.value(theta) - cones.value(0 * start)

    checks = [
        check("Theorem 4", alone.shares(loss.value)),
        check("Theorem 4, the flow at half speed", halved.shares(loss.value), "control"),
        check("Theorem 5", helped.shares(with_credit(critic))),
        check("Theorem 5, no critic in the flow", alone.shares(with_credit(critic)), "control"),
        check("Theorem 5, a critic that peaks elsewhere", misled.shares(with_credit(astray))),
        check("That critic tightens Theorem 4", misled.shares(loss.value), "counterexample"),
    ]
    arms = {
        "no critic": alone,
        "a critic that peaks at θ*": helped,
        "no critic, twice the speed": doubled,
        "a critic that peaks elsewhere": misled,
    }
    gaps = {name: [mean(row) for row in loss.value(flow.fine)] for name, flow in arms.items()}
    lines = [Line(name, _TIMES, gaps[name], colour) for colour, name in enumerate(arms)]
    lines.append(bound_line("Theorem 4's bound", _TIMES, alone.bounds.mean(1)))
    figure = Figure(
        "A critic that peaks at the optimum closes the gap sooner, as a faster flow does, and one "
        "that peaks elsewhere keeps it open, above the dashed bound.",
        [Panel("", "time T", "mean of ℓ(θ̄) − ℓ(θ*)", lines)],
    )
    shown = [_TIMES.index(time) for time in (1, 10)]
    table = Table(
        "The mean gap. The critic is as steep as the loss, so twice the speed is the fair control.",
        ["arm", *(f"T = {_TIMES[at]:g}" for at in shown)],
        [[name, *(gaps[name][at] for at in shown)] for name in arms],
    )
    setting = (
        "The loss and −g are random cones with rounded tips, in four dimensions, and θ starts 1 "
        "from the loss's tip θ*. For Theorem 5, g(θ*) − g(θ̄) is added to the measured gap. The "
        "paper takes that term to be positive, which needs the critic to peak at θ* too. A check's "
        "interval here is the error of the integration."
    )
    return [Section("Theorems 4 and 5", setting, checks, [figure], [table])]
