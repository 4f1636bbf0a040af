"""Check Theorem 1 of SharpDRO's supplement, which bounds how fast the method converges.

It states that the mean of ‖∇L*‖² is at most 320·√(3κ⁴lΔσ²/(11MT)).
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from scotopic.errors import InputError
from scotopic.studies.theory.estimates import Array, Estimate, mean, slope
from scotopic.studies.theory.findings import (
    Cell,
    Figure,
    Line,
    Panel,
    Section,
    Table,
    bound_line,
    check,
)
from scotopic.studies.theory.minimax import Case, Cosine, Quadratic, simulate
from scotopic.studies.theory.run import Repeats, Seed

Runs = Mapping[Case, Array]
Counts = tuple[Annotated[int, Field(ge=1, le=10**8)], ...]
Kappas = tuple[Annotated[float, Field(ge=1, le=1000)], ...]

_STEPS = tuple(4**power for power in range(4, 10))
_SIZES = tuple(4**power for power in range(6))
_FAMILIES = (Quadratic, Cosine)
_SLOWED = 100
_BASELINE = Case(Quadratic, kappa=2, batch=16, steps=4096)
_FIRST_BRANCH = replace(_BASELINE, sigma=0.01)
_WRONG_OMEGA = replace(_BASELINE, omega_error=-1000)


def convergence(
    steps: Annotated[Counts, Field(min_length=1, description="The numbers of steps T.")] = _STEPS,
    batch_sizes: Annotated[Counts, Field(min_length=1, description="The batch sizes M.")] = _SIZES,
    kappas: Annotated[Kappas, Field(min_length=1, description="The condition numbers κ = l/μ.")] = (
        1.0,
        2.0,
        4.0,
        8.0,
    ),
    repeats: Repeats = 16,
    seed: Seed = 0,
) -> list[Section]:
    """How fast SharpDRO converges, as analysed."""
    points = sorted(set(itertools.product(kappas, batch_sizes, steps)))
    requested = [Case(family, *point) for point in points for family in _FAMILIES]
    grid = [case for case in requested if case.on_second_branch]
    if not grid:
        raise InputError(
            "Theorem 1 needs T ≥ 125·MΔ, with Δ near 1 here, and no --steps is that long. "
            "Give more --steps, or smaller --batch-sizes."
        )
    extra = [_BASELINE, _FIRST_BRANCH, _WRONG_OMEGA, replace(_BASELINE, perturbed=False)]
    runs = simulate([*grid, *map(_slowed, grid), *extra], repeats, seed)
    return [
        _bound_section(grid, len(requested) - len(grid), runs),
        _conditions_section(runs),
        _lemmas_section(),
    ]


def _slowed(case: Case) -> Case:
    """Return `case` with its step sizes divided by 100, as a control that should fail."""
    return replace(case, slowed=_SLOWED)


def _ratio_to_bound(case: Case, runs: Runs) -> Estimate:
    """Return the mean squared gradient measured for `case`, divided by the theorem's bound."""
    return mean(runs[case]).over(case.bound)


def _is_wide_range(x: Sequence[float]) -> bool:
    """Return whether the values `x` span a factor of 2 or more, as fitting a slope requires.

    Between close points, a slope reflects the details of the problem instead of the rate.
    """
    return bool(x) and max(x) >= 2 * min(x)


def _slope_against_samples(cases: Sequence[Case], runs: Runs) -> Estimate | None:
    """Fit the exponent of the mean squared gradient against M·T (batch size times steps).

    Only runs that are long enough to near the minimum count. Returns None if they span too narrow a
    range.
    """
    long = [case for case in cases if case.is_long]
    sizes = [case.batch * case.steps for case in long]
    return slope(sizes, [runs[case] for case in long]) if _is_wide_range(sizes) else None


def _slopes_against_kappa(grid: Sequence[Case], runs: Runs) -> list[Estimate]:
    """Fit the exponent of the mean squared gradient against κ, for each problem, M and T.

    Only runs that are long enough to near the minimum count.
    """
    series: dict[Case, list[Case]] = {}
    for case in (case for case in grid if case.is_long):
        series.setdefault(replace(case, kappa=1), []).append(case)
    return [
        slope([case.kappa for case in cases], [runs[case] for case in cases])
        for cases in series.values()
        if _is_wide_range([case.kappa for case in cases])
    ]


def _bound_section(grid: Sequence[Case], left_out: int, runs: Runs) -> Section:
    """Build the report section that checks the theorem's bound and rates on the cases `grid`.

    `left_out` is the number of requested cases that were too short for the theorem.
    """
    series: dict[tuple[str, float], list[Case]] = {}
    for case in sorted(grid, key=lambda case: (case.family.name, case.batch * case.steps)):
        series.setdefault((case.family.name, case.kappa), []).append(case)
    series = dict(sorted(series.items()))
    slopes = {key: _slope_against_samples(cases, runs) for key, cases in series.items()}
    slowed_slopes = [
        _slope_against_samples([*map(_slowed, cases)], runs) for cases in series.values()
    ]
    slowed = f"both steps divided by {_SLOWED}"
    half = (-0.6, -0.4)
    checks = [
        check("The bound", (_ratio_to_bound(case, runs) for case in grid)),
        check(
            f"The bound, {slowed}",
            (_ratio_to_bound(_slowed(case), runs) for case in grid),
            "control",
        ),
        check("Long runs fall as 1/√(MT)", filter(None, slopes.values()), "claim", "slope", half),
        check(f"The slope, {slowed}", filter(None, slowed_slopes), "control", "slope", half),
        check(
            "Long runs grow as κ²", _slopes_against_kappa(grid, runs), "claim", "slope", (1.8, 2.2)
        ),
    ]
    rows: list[list[Cell]] = []
    for (name, kappa), cases in series.items():
        tightest = max(cases, key=lambda case: runs[case].mean() / case.bound)
        looseness = mean(runs[tightest] / tightest.bound, np.reciprocal)
        long = sum(case.is_long for case in cases)
        rows.append([name, kappa, len(cases), long, slopes[name, kappa], looseness])
    setting = (
        "Equation 1 with the theorem's steps and ρ = η_θ/(2l), from ω₀ optimal for θ₀. The "
        "problems are L*(θ) − μ(ω − cθ)²/2 with l = σ = 1, where L* is a quadratic or a cosine. A "
        "run is long if η_θ·T is at least twice the minimum's time constant; a slope needs two, "
        "at least a factor of 2 apart. "
        f"{left_out} cases are left out, because they have T < 125·MΔl/σ²."
    )
    header = ["problem", "κ", "cases", "long", "slope against MT", "least bound / measured"]
    table = Table("How fast the gradient falls, and how loose the bound is.", header, rows)
    return Section("Theorem 1", setting, checks, _figures(series, runs), [table])


def _figures(series: Mapping[tuple[str, float], Sequence[Case]], runs: Runs) -> list[Figure]:
    """Plot the mean squared gradient against M·T, and its ratio to the theorem's bound.

    `series` holds the cases of each problem's name and κ, and `runs` holds their measurements.
    """
    kappas = sorted({kappa for _, kappa in series})
    sizes, shares = [], []
    for family in _FAMILIES:
        measured, control = [], []
        for (name, kappa), cases in series.items():
            if name != family.name:
                continue
            x, colour = [case.batch * case.steps for case in cases], kappas.index(kappa)
            label = f"κ = {kappa:g}"
            measured.append(Line(label, x, [mean(runs[case] / kappa**2) for case in cases], colour))
            measured.append(bound_line("", x, (case.bound / kappa**2 for case in cases)))
            control.append(Line(label, x, [_ratio_to_bound(case, runs) for case in cases], colour))
            slowed = [_ratio_to_bound(_slowed(case), runs) for case in cases]
            control += [Line("", x, slowed, colour, "control"), bound_line("", x, [1] * len(x))]
        sizes.append(Panel(family.name, "M·T", "mean ‖∇L*‖² / κ²", measured))
        shares.append(Panel(family.name, "M·T", "measured / bound", control))
    return [
        Figure(
            "Every line must stay under the dashed bound, and long runs fall parallel to it.", sizes
        ),
        Figure(
            "The theorem's steps (solid) stay under the dashed line at 1, and steps a hundred "
            "times smaller (dotted) cross it once the run is long enough.",
            shares,
        ),
    ]


def _conditions_section(runs: Runs) -> Section:
    """Build the report section that breaks each of the theorem's two unstated conditions."""
    checks = [
        check("The bound, with both conditions met", [_ratio_to_bound(_BASELINE, runs)]),
        check(
            "The first branch (σ = 0.01)", [_ratio_to_bound(_FIRST_BRANCH, runs)], "counterexample"
        ),
        check(
            "ω₀ is 1,000 below its optimum", [_ratio_to_bound(_WRONG_OMEGA, runs)], "counterexample"
        ),
    ]
    pair = np.stack([runs[_BASELINE], runs[replace(_BASELINE, perturbed=False)]], axis=1)
    change = mean(pair, lambda both: 100 * (both[1] / both[0] - 1))
    table = Table(
        "The theorem's ρ is so small that it describes plain descent and ascent equally well.",
        ["run", "change in mean ‖∇L*‖², %"],
        [["ρ = 0, with the same noise", change]],
    )
    setting = (
        "The statement leaves out two conditions that its proof uses: that η_θ is on the second "
        "branch of its minimum, and that ω₀ is optimal for θ₀. Each is broken in turn, on the "
        f"quadratic with κ = {_BASELINE.kappa}, M = {_BASELINE.batch} and T = {_BASELINE.steps:,}."
    )
    return Section("The conditions of Theorem 1", setting, checks, tables=[table])


def _lemmas_section() -> Section:
    """Build the report section with counterexamples to the constants in Lemmas A.1 and A.2."""
    kappa = 8
    problem = Quadratic(kappa)
    curvature, drift = Estimate.exact(problem.curvature), Estimate.exact(problem.coupling)
    checks = [
        check("L* is (l + lκ/2)-smooth", [curvature.over(1 + kappa / 2)], "counterexample"),
        check("ω* is (κ/2)-Lipschitz", [drift.over(kappa / 2)], "counterexample"),
    ]
    setting = (
        f"In closed form, on the quadratic with κ = {kappa}: L* has the curvature lκ, and ω* moves "
        "√(κ² − 1) times as fast as θ. Both lemmas need κ in place of κ/2."
    )
    return Section("Lemmas A.1 and A.2", setting, checks)
