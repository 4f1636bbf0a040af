"""Show the effect of gradient clipping, which appears only in the rare, worst runs.

The theorems' thresholds are so high that most runs never reach them: by Markov's inequality,
Theorem 6 clips step k with a chance below 1/(kμ). To see the difference takes many short runs.
"""

from collections.abc import Callable, Sequence

import numpy as np

from scotopic.studies.theory.estimates import Array, mean, quantile
from scotopic.studies.theory.findings import Cell, Figure, Line, Panel, Table, bound_line
from scotopic.studies.theory.heavy_errors import Bound, in_rows

STEPS = 256
_AT_ONCE = 1024


def outliers(
    errors: Callable[[int], Array],
    arms: Sequence[str],
    alphas: Sequence[float],
    bound: Bound,
    repeats: int,
) -> tuple[list[Figure], Table]:
    """Compare the tails of the final error between variants of SGD, over many short runs.

    `errors(runs)` returns the errors [alphas, arms, runs] after `STEPS` steps. `arms` names the
    variants, of which the first clips. `bound` is the theorem's bound on the mean error. There are
    1,024 runs for every 8 `repeats`. Returns figures of the quantiles, and a table.
    """
    final_errors = np.concatenate([errors(_AT_ONCE) for _ in range(repeats // 8)], axis=2)
    runs = final_errors.shape[2]
    shares = np.geomspace(0.5, 1 / runs, 12).tolist()
    panels, rows = [], list[list[Cell]]()
    for alpha, by_arm in zip(alphas, final_errors, strict=True):
        lines = []
        for colour, (name, ends) in enumerate(zip(arms, by_arm, strict=True)):
            lines.append(
                Line(name, shares, [quantile(ends, 1 - share) for share in shares], colour)
            )
            changed = mean(100.0 * (ends != by_arm[0])) if colour else None
            spread = [quantile(ends, 0.5), quantile(ends, 0.999), ends.max(), ends.mean()]
            rows.append([f"α = {alpha:g}, {name}", changed, *spread])
        lines.append(bound_line("bound on the mean", shares, [bound(STEPS, alpha)] * len(shares)))
        panels.append(Panel(f"α = {alpha:g}", "share of runs that are worse", "error", lines))
    reading = (
        "Typical runs, on the right, are alike; the rarest are on the left, and the gap between "
        "the lines there is what was saved."
    )
    table = Table(
        f"The error of {runs:,} runs of {STEPS} steps, with the same step sizes and noise. An "
        "unclipped mean may not exist, so the means have no interval.",
        ["arm", "% of runs that differ", "median", "99.9th percentile", "worst", "mean"],
        rows,
    )
    return in_rows(reading, panels), table
