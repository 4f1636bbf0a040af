"""Check Lemma 3 and Theorems 6 and 7 of the adversarial regularization paper.

They concern gradient clipping under heavy-tailed noise.
"""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from scotopic.studies.theory.clipped_sgd import DIMENSIONS, MARGIN, clipped, dot, noise
from scotopic.studies.theory.estimates import Estimate, mean
from scotopic.studies.theory.findings import Figure, Line, Panel, Section, bound_line, check
from scotopic.studies.theory.heavy_convex import theorem_6
from scotopic.studies.theory.heavy_smooth import theorem_7
from scotopic.studies.theory.run import Repeats, Seed

Alphas = Annotated[
    tuple[Annotated[float, Field(gt=1, le=2)], ...],
    Field(
        min_length=1,
        description="The orders α of the gradient's finite moment, above 1 and up to 2.",
    ),
]
Steps = Annotated[
    int, Field(ge=4096, le=10**8, description="The number of steps T in the longest run.")
]

# The clipping thresholds, in units of the gradient bound G.
_THRESHOLDS = [2.0**power for power in range(-1, 7)]
_DRAWS = 4096


def heavy_tails(
    alphas: Alphas = (1.2, 1.5, 2.0), steps: Steps = 65536, repeats: Repeats = 128, seed: Seed = 0
) -> list[Section]:
    """Clipped and unclipped SGD under heavy-tailed noise."""
    alphas = tuple(sorted(set(alphas)))
    lengths = [steps // 4**power for power in (3, 2, 1, 0)]
    return [
        lemma_3(alphas, repeats, seed),
        theorem_6(alphas, lengths, repeats, seed),
        theorem_7(alphas, lengths, repeats, seed),
    ]


def _clipping(alpha: float, repeats: int, seed: int) -> tuple[list[Estimate], list[Estimate]]:
    """Estimate a clipped gradient's second moment E‖ĝ‖² and squared bias ‖E ĝ − ∇‖².

    Returns two lists, with an entry for each threshold. The true gradient has the norm 2/3 and the
    noise has the size 1/3, so that G = 1.
    """
    random = np.random.default_rng([seed, 3])
    true = np.full((DIMENSIONS, 1), 2 / 3 / DIMENSIONS**0.5)
    squares = np.zeros((len(_THRESHOLDS), repeats))
    errors = np.zeros((len(_THRESHOLDS), repeats, DIMENSIONS))
    for repeat in range(repeats):
        noisy = true + noise([alpha], (_DRAWS, 1), random).reshape(_DRAWS, DIMENSIONS).T / 3
        for at, threshold in enumerate(_THRESHOLDS):
            kept = clipped(noisy, threshold)
            squares[at, repeat], errors[at, repeat] = dot(kept, kept).mean(), (kept - true).mean(1)
    return [mean(row) for row in squares], [mean(row, lambda b: b @ b) for row in errors]


def lemma_3(alphas: Sequence[float], repeats: int, seed: int) -> Section:
    """Check Lemma 3's bounds on a clipped gradient, and return their section of the report."""
    estimates = {alpha: _clipping(alpha, repeats, seed) for alpha in alphas}
    # Each bound is G^(n·α)·τ^(2 − n·α).
    parts = {"second moment": 1, "squared bias": 2}
    checks, panels = [], []
    for name, n in parts.items():
        lines, shares, understated = [], [], []
        for colour, alpha in enumerate(alphas):
            measured, bounds = (
                estimates[alpha][n - 1],
                [tau ** (2 - n * alpha) for tau in _THRESHOLDS],
            )
            lines.append(Line(f"α = {alpha:g}", _THRESHOLDS, measured, colour))
            lines.append(bound_line("", _THRESHOLDS, bounds, colour))
            for estimate, bound in zip(measured, bounds, strict=True):
                shares.append(estimate.over(bound))
                understated.append(estimate.over(bound / 10 ** (n * alpha)))
        checks.append(check(f"The {name}", shares))
        checks.append(check(f"The {name}, G divided by 10", understated, "control"))
        panels.append(Panel("", "threshold τ / G", f"{name} / G²", lines))
    setting = (
        f"Throughout, the noise has a Pareto tail of index α + {MARGIN} in {DIMENSIONS} "
        "dimensions, and G is computed from its α-th moment. Its large values point one way, so "
        "clipping is biased. The lemma bounds a clipped gradient's second moment by G^α·τ^(2 − α), "
        "and its squared bias by G^(2α)·τ^(2 − 2α)."
    )
    figure = Figure(
        "A higher threshold trades bias for variance, and each solid line must stay under the "
        "dashed bound of its colour.",
        panels,
    )
    return Section("Lemma 3", setting, checks, [figure])
