"""Check Theorem 7: clipped SGD on a smooth objective that is not convex.

The objective is ℓ − g, with ℓ = Σ √(1 + θᵢ²) − 1 and g = Σ (cos θᵢ − 1)/2. Its gradient does not
fade far from the optimum, so a run that is thrown there cannot pass for one that has converged.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from scotopic.options.clipping import smooth_rate, smooth_threshold
from scotopic.studies.theory.clipped_sgd import DIMENSIONS, clipped, dot, noises
from scotopic.studies.theory.estimates import Array, mean
from scotopic.studies.theory.findings import Section, Table, check
from scotopic.studies.theory.heavy_errors import Errors
from scotopic.studies.theory.heavy_outliers import STEPS, outliers

START = 2.0
SMOOTHNESS = 1.5
GAP = DIMENSIONS * (math.hypot(1, START) - 1 + (1 - math.cos(START)) / 2)
_STEEPEST = 1.5 * math.sqrt(DIMENSIONS)
_NOISE = _STEEPEST / 2
# The theorem's G, by Minkowski's inequality.
SCALE = _STEEPEST + _NOISE
_SMALL_UNIT = 1e-8
_OPPOSED = 100


@dataclass(frozen=True)
class Arm:
    """One variant of SGD to compare: whether it clips, and a divisor of its step size.

    The `printed_` flags use the formulas as the paper prints them, instead of the corrected ones.
    """

    clips: bool = True
    slowed: float = 1
    printed_threshold: bool = False
    printed_rate: bool = False

    def step_and_threshold(self, steps: int, alpha: float) -> tuple[float, float]:
        """Return the step size η and the clipping threshold τ for a run of `steps` steps."""
        step = smooth_rate(steps, SMOOTHNESS, GAP, alpha, SCALE)
        if self.printed_rate:
            # With G² for G^(2α), the step depends on the objective's unit. This is the step on the
            # objective times _SMALL_UNIT, converted back to ours.
            step *= (_SMALL_UNIT * SCALE) ** -rate(alpha)
        threshold = smooth_threshold(step, SMOOTHNESS, alpha, SCALE)
        if self.printed_threshold:
            threshold = SCALE * (step * SMOOTHNESS) ** (1 / alpha)
        return step / self.slowed, threshold if self.clips else math.inf


CLIPPED, FREE, SLOWED = Arm(), Arm(clips=False), Arm(slowed=100)
_PRINTED = {
    "τ as printed": Arm(printed_threshold=True),
    f"η as printed, the objective times {_SMALL_UNIT:g}": Arm(printed_rate=True),
}


def rate(alpha: float) -> float:
    """Return the exponent of the number of steps T in Theorem 7's bound."""
    return -(2 * alpha - 2) / (3 * alpha - 2)


def bound(steps: int, alpha: float) -> float:
    """Return Theorem 7's bound on the mean squared gradient of a run of `steps` steps."""
    return float(4 * SCALE**2 * (GAP * SMOOTHNESS / (SCALE**2 * steps)) ** -rate(alpha))


def gradients(theta: Array) -> tuple[Array, Array]:
    """Return the loss's gradient ∇ℓ, and the critic's negated gradient −∇g, at `theta`."""
    return theta / np.sqrt(1 + theta**2), np.sin(theta) / 2


def means(
    arms: Sequence[Arm],
    alphas: Sequence[float],
    steps: int,
    repeats: int,
    random: np.random.Generator,
) -> Array:
    """Run each variant of SGD, and return the means over its steps of ‖∇ℓ‖², ‖∇g‖² and −∇ℓ·∇g.

    The result is [3, alphas, arms, repeats].
    """
    chosen = np.array([[arm.step_and_threshold(steps, alpha) for arm in arms] for alpha in alphas])
    theta = np.full((DIMENSIONS, len(alphas), len(arms), repeats), START)
    totals = np.zeros((3, *theta.shape[1:]))
    draws = noises(alphas, repeats, random)
    for _, noise in zip(range(steps), draws, strict=False):
        loss, critic = gradients(theta)
        totals += dot(loss, loss), dot(critic, critic), dot(loss, critic)
        theta -= chosen[..., :1] * clipped(loss + critic + _NOISE * noise, chosen[..., 1:])
    return totals / steps


def theorem_7(alphas: Sequence[float], lengths: Sequence[int], repeats: int, seed: int) -> Section:
    """Run the experiments for Theorem 7, and return their section of the report.

    `alphas` are the orders of the noise's finite moment, `lengths` are the numbers of steps in the
    runs, and `repeats` is the number of independent runs of each length.
    """
    random, arms = np.random.default_rng([seed, 7]), [CLIPPED, FREE, SLOWED, *_PRINTED.values()]
    products = np.stack([means(arms, alphas, steps, repeats, random) for steps in lengths], axis=3)
    whole = _squared_gradient(products)
    # The same objective f, split as ℓ = (k + 1)·f and g = k·f, takes the same steps.
    opposed = ((_OPPOSED + 1) ** 2 + _OPPOSED**2) * whole
    errors, apart, against = (
        Errors(values, alphas, arms, lengths, bound, rate)
        for values in (whole, products[0] + products[1], opposed)
    )
    # At a speed of about 1, each coordinate needs the time η·T = START to arrive.
    first = lengths[0]
    long = [
        alpha for alpha in alphas if first * CLIPPED.step_and_threshold(first, alpha)[0] >= START
    ]
    checks = [
        *errors.checks(CLIPPED, SLOWED, long),
        *(check(name, errors.shares(arm), "counterexample") for name, arm in _PRINTED.items()),
        check("‖∇ℓ‖² + ‖∇g‖², a critic that agrees", apart.shares(CLIPPED)),
        check("‖∇ℓ‖² + ‖∇g‖², a critic that opposes", against.shares(CLIPPED), "counterexample"),
    ]
    setting = (
        "The objective ℓ − g is Σ √(1 + θᵢ²) − 1 + (1 − cos θᵢ)/2, which is 1.5-smooth and not "
        "convex. The bound on the mean of its squared gradient is "
        "4G^(2α/(3α − 2))·(R₀L/T)^((2α − 2)/(3α − 2)), with the corrected η and τ. The paper's "
        "last step bounds ‖∇ℓ‖² + ‖∇g‖² by it too. That fails if the same objective f is split as "
        f"ℓ = {_OPPOSED + 1}f and g = {_OPPOSED}f, where the cosine of ∇ℓ and −∇g is −1."
    )
    longest = products[:, :, arms.index(CLIPPED), -1]
    cosines = Table(
        "How well the two gradients agree, over all steps of the longest clipped runs.",
        ["α", "cosine of ∇ℓ and −∇g"],
        [[f"{alpha:g}", mean(longest[:, at].T, _cosine)] for at, alpha in enumerate(alphas)],
    )

    def short(runs: int) -> Array:
        return _squared_gradient(means([CLIPPED, FREE], alphas, STEPS, runs, random))

    rare, spread = outliers(short, ["clipped", "unclipped"], alphas, bound, repeats)
    figures = [*errors.figures(CLIPPED, SLOWED, "mean squared gradient"), *rare]
    tables = [errors.table(CLIPPED, FREE), spread, cosines]
    return Section("Theorem 7", setting, checks, figures, tables)


def _squared_gradient(products: Array) -> Array:
    """Combine the three results of `means` into the objective's squared gradient, ‖∇ℓ − ∇g‖²."""
    return np.asarray(products[0] + products[1] + 2 * products[2])


def _cosine(products: Array) -> float:
    """Combine the three results of `means` into the cosine between ∇ℓ and −∇g."""
    return float(products[2] / math.sqrt(products[0] * products[1]))
