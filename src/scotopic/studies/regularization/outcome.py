"""From one network's trials to its row in the results. Each figure is a list over the seeds."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from scotopic.reports.regularization_results import ArmOutcome, NetworkOutcome
from scotopic.studies.regularization.networks import DEEP
from scotopic.studies.regularization.trial import StoredTrial, TimedCurves, Trial


def outcome_of(trial: Trial, arms: Mapping[str, Sequence[StoredTrial]]) -> NetworkOutcome:
    """Summarise one network's trials, which `arms` holds seed by seed.

    An arm "matches" when its risk first reaches the least that supervision had with that seed.
    That measures a speed-up even where no arm converges.
    """
    marks = [min(ending["curves"]["risk"], default=0) for ending in arms["supervised"]]
    marks = [max(mark, trial.enough) for mark in marks]
    return {
        "network": trial.network,
        "width": trial.width,
        "enough": trial.enough,
        "paper_epochs": list(DEEP[trial.network].paper_epochs) if trial.network in DEEP else None,
        "arms": {name: _arm(endings, marks, trial.enough) for name, endings in arms.items()},
    }


def _arm(endings: Sequence[StoredTrial], marks: Sequence[float], enough: float) -> ArmOutcome:
    curves = [ending["curves"] for ending in endings]
    converged = [_first_at(curve["risk"], enough) for curve in curves]
    matched = [_first_at(curve["risk"], mark) for curve, mark in zip(curves, marks, strict=True)]
    return {
        "rate": endings[0]["rate"],
        "diverged": [ending["diverged"] for ending in endings],
        "epochs": [len(curve["risk"]) for curve in curves],
        "best_risk": [min(curve["risk"], default=None) for curve in curves],
        "gap": [ending.get("gap") for ending in endings],
        "risk_gap": [ending.get("risk_gap") for ending in endings],
        "test_error": [ending.get("test_error") for ending in endings],
        "capacity": [ending.get("capacity") for ending in endings],
        "rademacher": [ending.get("rademacher") for ending in endings],
        "curves": {
            "risk": curves[0]["risk"],
            "first": curves[0]["first"],
            "last": curves[0]["last"],
        },
        "epochs_to_converge": converged,
        "seconds_to_converge": _seconds_until(curves, converged),
        "epochs_to_match": matched,
        "seconds_to_match": _seconds_until(curves, matched),
        "first_gradient": [_final_mean(curve["first"]) for curve in curves],
        "last_gradient": [_final_mean(curve["last"]) for curve in curves],
    }


def _seconds_until(
    curves: Sequence[TimedCurves], epochs: Sequence[int | None]
) -> list[float | None]:
    return [
        None if count is None else sum(curve["seconds"][:count])
        for curve, count in zip(curves, epochs, strict=True)
    ]


def _final_mean(values: Sequence[float]) -> float | None:
    """Average the last tenth of the epochs' values, if there are any."""
    return fmean(values[-max(1, len(values) // 10) :]) if values else None


def _first_at(risks: Sequence[float], level: float) -> int | None:
    return next((epoch for epoch, risk in enumerate(risks, 1) if risk <= level), None)
