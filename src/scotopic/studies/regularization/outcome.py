"""From one network's trials to its row in the results. Each figure is a list over the seeds."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from scotopic.studies.regularization.networks import DEEP
from scotopic.studies.regularization.trial import Trial

Ending = Mapping[str, Any]

_AT_THE_END = ("gap", "risk_gap", "test_error", "capacity", "rademacher")


def outcome_of(trial: Trial, arms: Mapping[str, Sequence[Ending]]) -> dict[str, Any]:
    """An arm `matches` when its risk first reaches the least that supervision had with that seed.

    That measures a speed-up even where no arm converges.
    """
    marks = [min(one["curves"]["risk"], default=0) for one in arms["supervised"]]
    marks = [max(mark, trial.enough) for mark in marks]
    return {
        "network": trial.network,
        "width": trial.width,
        "enough": trial.enough,
        "paper_epochs": DEEP[trial.network].paper_epochs if trial.network in DEEP else None,
        "arms": {name: _arm(endings, marks, trial.enough) for name, endings in arms.items()},
    }


def _arm(endings: Sequence[Ending], marks: Sequence[float], enough: float) -> dict[str, Any]:
    curves = [one["curves"] for one in endings]
    arm: dict[str, Any] = {
        "rate": endings[0]["rate"],
        "diverged": [one["diverged"] for one in endings],
        "epochs": [len(one["risk"]) for one in curves],
        "best_risk": [min(one["risk"], default=None) for one in curves],
        **{name: [one.get(name) for one in endings] for name in _AT_THE_END},
        "curves": {
            name: curves[0][name] for name in ("risk", "first", "last")
        },  # The first seed's.
    }
    for name, levels in (("converge", [enough] * len(marks)), ("match", marks)):
        epochs = [_first_at(one["risk"], level) for one, level in zip(curves, levels, strict=True)]
        arm[f"epochs_to_{name}"] = epochs
        arm[f"seconds_to_{name}"] = [
            n and sum(one["seconds"][:n]) for one, n in zip(curves, epochs, strict=True)
        ]
    for layer in ("first", "last"):  # Over the last tenth of the epochs.
        tails = [one[layer][-max(1, len(one[layer]) // 10) :] for one in curves]
        arm[f"{layer}_gradient"] = [fmean(tail) if tail else None for tail in tails]
    return arm


def _first_at(risks: Sequence[float], level: float) -> int | None:
    return next((epoch for epoch, risk in enumerate(risks, 1) if risk <= level), None)
