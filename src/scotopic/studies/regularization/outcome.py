"""Summarise one network's trials as a row of the results, with a value for each seed."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from scotopic.reports.regularization_results import ArmOutcome, NetworkOutcome
from scotopic.studies.regularization.networks import DEEP_NETWORKS
from scotopic.studies.regularization.trial import StoredTrial, TimedCurves, Trial


def summarise_trials(trial: Trial, arms: Mapping[str, Sequence[StoredTrial]]) -> NetworkOutcome:
    """Summarise the trials of one network, for each arm (way of training it).

    `trial` gives the network and the target risk.

    `arms` maps each arm's name to its results, one for each seed. An arm "matches" at the first
    epoch when its risk (training loss) reaches the lowest that the supervised arm had with the same
    seed, or the target risk if that is higher. This measures a speed-up even if no arm converges.
    """
    risks_to_match = [min(result["curves"]["risk"], default=0) for result in arms["supervised"]]
    risks_to_match = [max(risk, trial.target_risk) for risk in risks_to_match]
    return {
        "network": trial.network,
        "width": trial.width,
        "enough": trial.target_risk,
        "paper_epochs": list(DEEP_NETWORKS[trial.network].paper_epochs)
        if trial.network in DEEP_NETWORKS
        else None,
        "arms": {
            name: _summarise_arm(results, risks_to_match, trial.target_risk)
            for name, results in arms.items()
        },
    }


def _summarise_arm(
    results: Sequence[StoredTrial], risks_to_match: Sequence[float], target_risk: float
) -> ArmOutcome:
    """Summarise one arm's trials. `results` and `risks_to_match` have an entry for each seed."""
    curves = [result["curves"] for result in results]
    converged = [_first_epoch_at(curve["risk"], target_risk) for curve in curves]
    matched = [
        _first_epoch_at(curve["risk"], risk)
        for curve, risk in zip(curves, risks_to_match, strict=True)
    ]
    return {
        "rate": results[0]["rate"],
        "diverged": [result["diverged"] for result in results],
        "epochs": [len(curve["risk"]) for curve in curves],
        "best_risk": [min(curve["risk"], default=None) for curve in curves],
        "gap": [result.get("gap") for result in results],
        "risk_gap": [result.get("risk_gap") for result in results],
        "test_error": [result.get("test_error") for result in results],
        "capacity": [result.get("capacity") for result in results],
        "rademacher": [result.get("rademacher") for result in results],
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
    """Return each trial's training time up to its entry of `epochs`, or None where that is None."""
    return [
        None if count is None else sum(curve["seconds"][:count])
        for curve, count in zip(curves, epochs, strict=True)
    ]


def _final_mean(values: Sequence[float]) -> float | None:
    """Average the last tenth of the epochs' values, if there are any."""
    return fmean(values[-max(1, len(values) // 10) :]) if values else None


def _first_epoch_at(risks: Sequence[float], level: float) -> int | None:
    """Return the first epoch, counting from 1, whose risk is at most `level`, or None."""
    return next((epoch for epoch, risk in enumerate(risks, 1) if risk <= level), None)
