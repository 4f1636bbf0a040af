"""The checks, figures and table for Theorems 6 and 7, whose errors fall as a power of T."""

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

# A bound on the error, as a function of the number of steps and α.
Bound = Callable[[int, float], float]

# The theorems promise a bound, but no slope at a finite T. This extra check tells a run that
# converges from one that does not, even where the bound is too loose to do so.
_RATE = ("fitted / theorem's", (0.75, math.inf))


@dataclass(frozen=True)
class Errors:
    """The measured errors of several variants ("arms") of SGD, with the theorem's bound.

    `values` is [alphas, arms, lengths, repeats], where `lengths` are numbers of steps. `rate` maps
    α to the theorem's exponent.
    """

    values: Array
    alphas: Sequence[float]
    arms: Sequence[Hashable]
    lengths: Sequence[int]
    bound: Bound
    rate: Callable[[float], float]

    def of(self, arm: Hashable, alpha: float) -> Array:
        """Return the errors [lengths, repeats] of one variant at one α."""
        return np.asarray(self.values[self.alphas.index(alpha), self.arms.index(arm)])

    def shares(
        self, arm: Hashable, bound: Bound | None = None, alphas: Sequence[float] = ()
    ) -> list[Estimate]:
        """Return the mean error of `arm` divided by the bound, for each α and number of steps.

        `bound` and `alphas` default to those of this object.
        """
        return [
            mean(samples).over((bound or self.bound)(steps, alpha))
            for alpha in alphas or self.alphas
            for steps, samples in zip(self.lengths, self.of(arm, alpha), strict=True)
        ]

    def checks(self, clipped: Hashable, slowed: Hashable, long: Sequence[float]) -> list[Check]:
        """Check the bound and the exponent for the variant `clipped`, with `slowed` as control.

        Both name entries of `arms`. The exponent is checked only at the values of α in `long`, at
        which even the shortest run has time to near the optimum.
        """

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
        """Plot the mean errors of the variants `clipped` and `slowed` with the bound, for each α.

        `error` is the label of the vertical axis.
        """

        def panel(alpha: float) -> Panel:
            fast, slow = ([mean(row) for row in self.of(arm, alpha)] for arm in (clipped, slowed))
            lines = [
                Line("clipped SGD", self.lengths, fast, 0),
                Line("the step divided by 100", self.lengths, slow, 3, "control"),
                bound_line(
                    "bound", self.lengths, (self.bound(steps, alpha) for steps in self.lengths)
                ),
            ]
            return Panel(f"α = {alpha:g}", "steps T", error, lines)

        reading = (
            "The solid line must stay under the dashed bound; where the dotted control does too, "
            "the bound says little."
        )
        return in_rows(reading, [panel(alpha) for alpha in self.alphas])

    def table(self, clipped: Hashable, unclipped: Hashable) -> Table:
        """Tabulate the fitted exponents of T beside the theorem's, for each α.

        `clipped` and `unclipped` name the two variants in `arms` to fit.
        """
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
    """Arrange `panels` into figures of at most three, each with the caption `reading`."""
    return [Figure(reading, panels[at : at + 3]) for at in range(0, len(panels), 3)]
