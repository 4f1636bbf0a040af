"""Check Theorem 6: clipped SGD on a μ-strongly convex objective, μ‖θ‖²/2 on the unit ball."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from scotopic.options.clipping import convex_average_share, convex_rate, convex_threshold
from scotopic.studies.theory.clipped_sgd import DIMENSIONS, clipped, dot, noises
from scotopic.studies.theory.estimates import Array
from scotopic.studies.theory.findings import Section, check
from scotopic.studies.theory.heavy_errors import Errors
from scotopic.studies.theory.heavy_outliers import STEPS, outliers

# The size of the noise, in units of the largest gradient, μ. By Minkowski's inequality, G is the
# sum of the two.
_NOISE = 0.5


@dataclass(frozen=True)
class Arm:
    """One variant of SGD to compare: its curvature μ, and whether it clips and projects.

    `slowed` divides the step size.
    """

    mu: float = 5
    clips: bool = True
    projects: bool = True
    slowed: float = 1

    @property
    def scale(self) -> float:
        """Return the theorem's G, whose α-th power bounds the noisy gradient's α-th moment."""
        return (1 + _NOISE) * self.mu

    def threshold(self, step: int, alpha: float) -> float:
        """Return the theorem's clipping threshold at `step`, or infinity without clipping."""
        return convex_threshold(step, self.mu, alpha, self.scale) if self.clips else math.inf

    def bound(self, steps: int, alpha: float, constant: float | None = None) -> float:
        """Return Theorem 6's bound on the optimality gap after `steps` steps.

        The proof's `constant` is 7, which holds for μ = 5. The default is 5 + 10/μ, which holds for
        any μ. To derive it, split the bias term as
            2‖θ − θ*‖‖b‖ ≤ (μ/5)‖θ − θ*‖² + (5/μ)‖b‖²,
        after which the sum telescopes as in the proof.
        """
        constant = constant or 5 + 10 / self.mu
        return float(constant * self.scale**2 * (self.mu * (steps + 1)) ** rate(alpha))


CLIPPED, SLOWED, FLAT = Arm(), Arm(slowed=100), Arm(mu=1e-4)
FREE = Arm(clips=False, projects=False)
_COMPARED = {"clipped and projected": CLIPPED, "only projected": Arm(clips=False), "neither": FREE}


def rate(alpha: float) -> float:
    """Return the exponent of the number of steps T in Theorem 6's bound."""
    return (2 - 2 * alpha) / alpha


def gaps(
    arms: Sequence[Arm],
    alphas: Sequence[float],
    lengths: Sequence[int],
    repeats: int,
    random: np.random.Generator,
) -> Array:
    """Run each variant of SGD, and return the optimality gap of its weighted average iterate.

    The gap is recorded after each number of steps in `lengths`, and the result is
    [alphas, arms, lengths, repeats]. All variants get the same noise.
    """
    mu = np.array([[arm.mu] for arm in arms], dtype=float)
    radius = np.array([[1 if arm.projects else math.inf] for arm in arms])
    theta = np.full((DIMENSIONS, len(alphas), len(arms), repeats), DIMENSIONS**-0.5)
    average, recorded = theta.copy(), []
    draws = noises(alphas, repeats, random)
    for step, noise in zip(range(1, lengths[-1] + 1), draws, strict=False):
        average += convex_average_share(step) * (theta - average)
        rates = np.array([[convex_rate(step, arm.mu) / arm.slowed] for arm in arms])
        thresholds = np.array([[arm.threshold(step, alpha) for arm in arms] for alpha in alphas])
        gradient = clipped(mu * (theta + _NOISE * noise), thresholds[..., None])
        theta = clipped(theta - rates * gradient, radius)
        if step in lengths:
            recorded.append(mu * dot(average, average) / 2)
    return np.stack(recorded, axis=2)


def theorem_6(alphas: Sequence[float], lengths: Sequence[int], repeats: int, seed: int) -> Section:
    """Run the experiments for Theorem 6, and return their section of the report.

    `alphas` are the orders of the noise's finite moment, `lengths` are the numbers of steps at
    which the error is measured, and `repeats` is the number of independent runs.
    """
    random, arms = np.random.default_rng([seed, 6]), [CLIPPED, FREE, SLOWED, FLAT]
    values = gaps(arms, alphas, lengths, repeats, random)
    errors = Errors(values, alphas, arms, lengths, CLIPPED.bound, rate)
    printed = errors.shares(FLAT, functools.partial(FLAT.bound, constant=7))
    checks = [
        *errors.checks(CLIPPED, SLOWED, alphas),
        check(f"μ = {FLAT.mu:g}, with the constant 7", printed, "counterexample"),
        check(f"μ = {FLAT.mu:g}, with the constant 5 + 10/μ", errors.shares(FLAT, FLAT.bound)),
    ]
    setting = (
        "The objective ℓ − g is μ‖θ‖²/2 with μ = 5, on the unit ball, onto which each step is "
        "projected. The bound on its gap at the weighted average is 7G²(μ(T + 1))^((2 − 2α)/α). "
        "The proof's algebra holds for μ = 5; for any μ it gives 5 + 10/μ in place of 7. A few "
        "runs decide the mean gap, so its interval is rough."
    )
    if idle := [alpha for alpha in alphas if CLIPPED.bound(lengths[-1], alpha) >= CLIPPED.mu / 2]:
        setting += (
            f" At α = {', '.join(f'{alpha:g}' for alpha in idle)} the last bound is still above "
            "every gap on the ball, so there only the check of the exponent can fail."
        )

    def short(runs: int) -> Array:
        return gaps([*_COMPARED.values()], alphas, [STEPS], runs, random)[:, :, 0]

    rare, spread = outliers(short, [*_COMPARED], alphas, CLIPPED.bound, repeats)
    figures = [*errors.figures(CLIPPED, SLOWED, "mean gap"), *rare]
    return Section("Theorem 6", setting, checks, figures, [errors.table(CLIPPED, FREE), spread])
