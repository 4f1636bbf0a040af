"""Forecast a range for the accuracy on real night frames, from day frames alone.

A camera's real night may be easier or harder than the simulated one. So the range starts from the
accuracy by day, and is lowered only if the model does much worse under the simulation.
`benchmarks/night/accuracy.py` checks it against real frames.
"""

from collections.abc import Mapping
from statistics import fmean

from scotopic.evaluation.scores import Scored
from scotopic.models.trust import HeldOutAccuracy
from scotopic.runs.results import NightForecast

_WIDTH = 0.15
_ABOVE_DAY, _ABOVE_SIMULATION = 0.02, 0.15  # The most that a real night is expected to score.


def forecast_range(day: float, simulated: float) -> tuple[float, float]:
    """Return the (low, high) accuracy to expect on real night frames.

    `day` is the accuracy by day, and `simulated` is the mean over the simulated severities.
    """
    high = min(1.0, day + _ABOVE_DAY, simulated + _ABOVE_SIMULATION)
    return max(0.0, high - _WIDTH), high


def night_forecast(
    simulated: Mapping[str, Scored], held_out: HeldOutAccuracy | None
) -> NightForecast:
    """Forecast the accuracy on real night frames, as a range.

    `simulated` holds the test results by severity, starting at 0. `held_out` is the accuracy that
    calibration measured on other held-out images. If it is given, the two are averaged, weighted by
    their numbers of images.
    """
    day, *severities = (float(answers.scores.mean()) for answers in simulated.values())
    night = fmean(severities)
    if held_out:
        counts = len(simulated["0"].scores), held_out.images
        day, night = fmean((day, held_out.given), counts), fmean((night, held_out.degraded), counts)
    low, high = forecast_range(day, night)
    return {"low": low, "high": high, "day": day, "simulated": night}
