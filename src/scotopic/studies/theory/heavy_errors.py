"""What Theorems 6 and 7 share: errors that fall as a power of T, under a bound."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from scotopic.studies.theory.estimates import Array, Estimate, mean, slope, typical_slope
from scotopic.studies.theory.findings import (
    Cell,
    Check,
    Figure,
    Line,
    Panel,
    Table,
    bound_line,
    check,
)

# Of the steps and α.
Bound = Callable[[int, float], float]

# The theorems promise a bound, and no slope at a finite T. This check is ours: it still tells a run
# that converges from one that does not, where the bound is too loose to.
_RATE = ("fitted / theorem's", (0.75, math.inf))


@dataclass(frozen=True)
class Errors:
    """`values` is [alphas, arms, lengths, repeats], and `rate` gives the theorem's exponent."""

    values: Array
    alphas: Sequence[float]
    arms: Sequence[Hashable]
    lengths: Sequence[int]
    bound: Bound
    rate: Callable[[float], float]

    def of(self, arm: Hashable, alpha: float) -> Array:
        return np.asarray(self.values[self.alphas.index(alpha), self.arms.index(arm)])

    def shares(
        self, arm: Hashable, bound: Bound | None = None, alphas: Sequence[float] = ()
    ) -> list[Estimate]:
        return [
            mean(samples).over((bound or self.bound)(steps, alpha))
            for alpha in alphas or self.alphas
            for steps, samples in zip(self.lengths, self.of(arm, alpha), strict=True)
        ]

    def checks(self, clipped: Hashable, slowed: Hashable, long: Sequence[float]) -> list[Check]:
        """`long` holds the α at which even the shortest run has time to near the optimum."""

        def kept(arm: Hashable, alpha: float) -> Estimate:
            return typical_slope(self.lengths, 1 / self.of(arm, alpha)).over(-self.rate(alpha))

        fast, slow = ([kept(arm, alpha) for alpha in long] for arm in (clipped, slowed))
        return [
            *(
                check(f"The bound at α = {alpha:g}", self.shares(clipped, alphas=[alpha]))
                for alpha in self.alphas
            ),
            check("The bound, the step divided by 100", self.shares(slowed), "control"),
            check("The typical run's exponent", fast, "claim", *_RATE),
            check("That exponent, the step divided by 100", slow, "control", *_RATE),
        ]

    def figures(self, clipped: Hashable, slowed: Hashable, error: str) -> list[Figure]:
        def panel(alpha: float) -> Panel:
            fast, slow = ([mean(row) for row in self.of(arm, alpha)] for arm in (clipped, slowed))
            lines = [
                Line("clipped SGD", self.lengths, fast, 0),
                Line("the step divided by 100", self.lengths, slow, 3, "control"),
                bound_line("bound", self.lengths, (self.bound(one, alpha) for one in self.lengths)),
            ]
            return Panel(f"α = {alpha:g}", "steps T", error, lines)

        reading = (
            "The solid line must stay under the dashed bound; where the dotted control does too, "
            "the bound says little."
        )
        return in_rows(reading, [panel(alpha) for alpha in self.alphas])

    def table(self, clipped: Hashable, unclipped: Hashable) -> Table:
        rows: list[list[Cell]] = []
        for alpha in self.alphas:
            runs, free = self.of(clipped, alpha), self.of(unclipped, alpha)
            fits = [
                slope(self.lengths, runs),
                *(typical_slope(self.lengths, r) for r in (runs, free)),
            ]
            looseness = mean(runs[-1] / self.bound(self.lengths[-1], alpha), np.reciprocal)
            rows.append([f"{alpha:g}", self.rate(alpha), *fits, looseness])
        return Table(
            f"The exponent of T, fitted from {self.lengths[0]:,} to {self.lengths[-1]:,} steps. "
            "The typical run is the geometric mean.",
            ["α", "theorem", "mean", "typical run", "typical, unclipped", "last bound / mean"],
            rows,
        )


def in_rows(reading: str, panels: Sequence[Panel]) -> list[Figure]:
    return [Figure(reading, panels[at : at + 3]) for at in range(0, len(panels), 3)]
