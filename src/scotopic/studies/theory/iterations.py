"""Check Theorems 2 and 3 of the adversarial regularization paper, and their corollaries.

Each bounds the number of steps until ‖∇ℓ‖ ≤ ε by (ℓ₀ − ℓ*)/(h·D), where h is the step size and h·D
is the least decrease of the loss in a step. Theorem 2 has D = ε²/2, Theorem 3 has (ε² + 2εζ −
L²δ²)/2, Corollary 1 has ε², and Corollary 2 has ε² + εζ. With the cross term that its proof drops,
Theorem 3 has (ε² − L²δ²)/2.
"""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from scotopic.studies.theory.bowls import Bowls, Parabola, descend
from scotopic.studies.theory.estimates import Estimate, mean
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
from scotopic.studies.theory.run import Problems, Seed

_TARGETS = [3.0, 1.0, 0.3, 0.1, 0.03, 0.01]
# Runs that are meant to fail go on to _PATIENCE times their bound, which is long at a small ε.
_COARSE = _TARGETS[:2]
_PATIENCE = 4
_STEPS = "steps / bound"


class Count:
    """A run of gradient descent on every problem, with the theorem's bound on its steps.

    `step` is the step size h, and `target` is the gradient norm ε to reach. `descent` is the
    theorem's D/ε², `critic` is the critic's strength ζ/ε, and `slowed` divides the step size.
    """

    def __init__(
        self,
        bowls: Bowls,
        step: float,
        target: float,
        descent: float,
        critic: float = 0,
        slowed: float = 1,
    ) -> None:
        self.bound = bowls.gap / (step * descent * target**2)
        self.run = descend(bowls, step / slowed, target, _PATIENCE * self.bound, critic * target)


def _ratios_to_bound(counts: Iterable[Count]) -> list[Estimate]:
    """Return the steps taken divided by their bound, for each problem of each run.

    Problems that start at their target test nothing, and are left out.
    """
    return [
        Estimate.exact(steps / bound) if arrived else Estimate(_PATIENCE, _PATIENCE, math.inf)
        for count in counts
        for steps, arrived, bound in zip(
            count.run.steps, count.run.arrived, count.bound, strict=True
        )
        if steps
    ]


def iterations(problems: Problems = 256, seed: Seed = 0) -> list[Section]:
    """The steps to converge, with and without a critic."""
    bowls, lines = (Bowls.drawn(problems, size, 1, seed) for size in (4, 1))
    near = [Bowls.drawn(problems, 4, target, seed) for target in _TARGETS[1:]]
    return [_theorem_2(bowls, near), _theorem_3(bowls), _corollaries(lines)]


def _panel(title: str, arms: Mapping[str, Sequence[Count]]) -> Panel:
    """Plot the mean number of steps and its bound against the target ε, for each variant.

    `arms` maps each variant's name to its runs, one for each target.
    """
    lines = []
    for colour, (name, counts) in enumerate(arms.items()):
        lines.append(Line(name, _TARGETS, [mean(count.run.steps) for count in counts], colour))
        lines.append(bound_line("", _TARGETS, (count.bound.mean() for count in counts), colour))
    return Panel(title, "target ε", "mean steps", lines)


def _theorem_2(bowls: Bowls, near: Sequence[Bowls]) -> Section:
    """Build the report section for Theorem 2, on gradient descent without a critic.

    The problems `bowls` start at a distance of 1 from their optimum. `near` holds a batch of
    problems for each target ε, which start at the distance ε.
    """

    def within_target(slowed: float) -> list[Estimate]:
        return _ratios_to_bound(
            Count(batch, batch.step(batch.radius), batch.radius, 0.5, 0, slowed) for batch in near
        )

    step = bowls.step(bowls.radius)
    counts = [Count(bowls, step, target, 0.5) for target in _TARGETS]
    slowed = [Count(bowls, step, target, 0.5, slowed=100) for target in _COARSE]
    steep = Bowls(np.ones((1, 1)), np.full((1, 1), 3.0), radius=3, l0=1)
    diverging = Count(steep, steep.step(0.01), 0.01, 0.5)
    checks = [
        check("From within ε of the optimum", within_target(1), "claim", _STEPS),
        check("The same, the step divided by 100", within_target(100), "control", _STEPS),
        check("From R = 1, with R in place of ε in h", _ratios_to_bound(counts), "claim", _STEPS),
        check("The same, the step divided by 100", _ratios_to_bound(slowed), "control", _STEPS),
        check(
            "From R = 3, with the paper's h",
            _ratios_to_bound([diverging]),
            "counterexample",
            _STEPS,
        ),
    ]
    setting = (
        "Gradient descent on random bowls Σ aᵢ(cosh θᵢ − 1), which are (10, 1)-smooth, until "
        "‖∇ℓ‖ ≤ ε. The bound is 2(ℓ₀ − ℓ*)/(hε²), with h = 1/(L₀ + L₁L²βε). Its proof uses the "
        "same ε for the distance from the optimum. From further away that step can diverge, as it "
        "does on cosh θ from θ = 3 with ε = 0.01; the starting distance R in its place is safe."
    )
    figure = Figure(
        "The steps needed must stay under the dashed bound, which grows as 1/ε² to the left while "
        "they grow only as log(1/ε).",
        [_panel("From R = 1", {"no critic": counts})],
    )
    return Section("Theorem 2", setting, checks, [figure])


def _theorem_3(bowls: Bowls) -> Section:
    """Build the report section for Theorem 3, on gradient descent with a critic."""

    def corrected(targets: Sequence[float], critic: float, slowed: float = 1) -> list[Count]:
        return [
            Count(bowls, step, target, (1 - critic**2) / 2, critic, slowed) for target in targets
        ]

    step = bowls.step(bowls.radius)
    agreeing, opposing = corrected(_TARGETS, 0.5), corrected(_TARGETS, -0.5)
    slowed = corrected(_COARSE, 0.5, slowed=100)
    parabola, target, critic = Parabola(), 0.1, 1.5
    cycling = Count(parabola, 1, target, (1 + 2 * critic - critic**2) / 2, critic)
    checks = [
        check("As printed", _ratios_to_bound([cycling]), "counterexample", _STEPS),
        check("Corrected, a critic that agrees", _ratios_to_bound(agreeing), "claim", _STEPS),
        check("Corrected, a critic that opposes", _ratios_to_bound(opposing), "claim", _STEPS),
        check("Corrected, the step divided by 100", _ratios_to_bound(slowed), "control", _STEPS),
    ]
    setting = (
        "The paper replaces ε² in Theorem 2's bound by ε² + 2εζ − L²δ², but its proof drops the "
        "cross term of ‖∇ℓ − ∇g‖². With that term it is ε² − L²δ², which promises no speed-up. The "
        "counterexample is ℓ = θ²/2 and g = −1.5ε|θ| with h = 1. The corrected bound is checked "
        "on the bowls from R = 1, with g = ∓ε‖θ‖/2."
    )
    panels = [
        _counterexample_panel(parabola, target, critic),
        _panel("Corrected, on the bowls", {"a critic that agrees": agreeing}),
    ]
    figure = Figure(
        "On the left the critic throws θ across the optimum for ever, so the gradient never falls "
        "to the dashed target; on the right the corrected bound holds.",
        panels,
    )
    return Section("Theorem 3", setting, checks, [figure], [_step_size_table(bowls, step)])


def _counterexample_panel(parabola: Bowls, target: float, critic: float) -> Panel:
    """Plot the gradient's norm in the counterexample to Theorem 3, where θ cycles for ever.

    `target` is the gradient norm ε to reach, and `critic` is the critic's strength ζ/ε.
    """
    steps = list(range(1, 21))
    ends = (descend(parabola, 1, target, np.array([limit]), critic * target) for limit in steps)
    lines = [
        Line("g = −1.5ε|θ|", steps, [Estimate.exact(end.norm[0]) for end in ends], 1),
        bound_line("target ε", steps, [target] * len(steps), 1),
    ]
    return Panel("The counterexample", "step", "‖∇ℓ‖", lines)


def _step_size_table(bowls: Bowls, step: float) -> Table:
    """Tabulate the steps to converge with no critic, an agreeing one and an opposing one.

    A larger gradient also makes a larger step, so each variant is run at its best step size too.
    """
    target, limit = 0.1, np.full(len(bowls.start), 500)
    critics = {"no critic": 0, "a critic that agrees": 0.5, "a critic that opposes": -0.5}
    rows: list[list[Cell]] = []
    for name, critic in critics.items():
        runs = {n: descend(bowls, n * step, target, limit, critic * target) for n in range(1, 9)}
        finished = [n for n, run in runs.items() if run.arrived.all()]
        best = min(finished, key=lambda n: runs[n].steps.mean())
        cosine = mean(np.sign(critic) * runs[1].cosine[runs[1].steps > 0]) if critic else None
        rows.append([name, cosine, mean(runs[1].steps), f"{best}h", mean(runs[best].steps)])
    header = ["arm", "cosine of ∇ℓ and −∇g", "steps at h", "best step", "steps at the best"]
    return Table(
        f"Steps to ε = {target} with ζ = ε/2, at h and at the best of h to 8h.", header, rows
    )


def _corollaries(lines: Bowls) -> Section:
    """Build the report section for Corollaries 1 and 2, on the one-dimensional problems `lines`."""

    def counts(
        targets: Sequence[float], descent: float, critic: float, slowed: float = 1
    ) -> list[Count]:
        return [Count(lines, step, target, descent, critic, slowed) for target in targets]

    step, critic = lines.step(lines.radius) / 10, 1.5
    first, second = counts(_TARGETS, 1, 0), counts(_TARGETS, 1 + critic, critic)
    slowed, opposed = counts(_COARSE, 1, 0, slowed=100), counts(_COARSE, 1 + critic, -critic)
    checks = [
        check("Corollary 1", _ratios_to_bound(first), "claim", _STEPS),
        check("Corollary 1, the step divided by 100", _ratios_to_bound(slowed), "control", _STEPS),
        check("Corollary 2", _ratios_to_bound(second), "claim", _STEPS),
        check(
            "Corollary 2, a critic that opposes",
            _ratios_to_bound(opposed),
            "counterexample",
            _STEPS,
        ),
    ]
    setting = (
        "The bounds are (ℓ₀ − ℓ*)/(hε²) and (ℓ₀ − ℓ*)/(hε² + hεζ). They keep only the first term "
        "of Taylor's series, so the step here is a tenth of Theorem 2's. The bowls have one "
        f"dimension, where the cosine of ∇ℓ and −∇g is exactly 1 or −1, and ζ = {critic}ε."
    )
    figure = Figure(
        "At a small step, a critic that agrees lowers both the steps and their dashed bound.",
        [_panel("", {"no critic": first, "a critic that agrees": second})],
    )
    return Section("Corollaries 1 and 2", setting, checks, [figure])
