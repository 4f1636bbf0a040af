"""The score by day and at night, beside what the simulation forecast for the night."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from torch import Tensor

from scotopic.corruptions.night import Night
from scotopic.data.conditions.darkness import infrared_frames
from scotopic.data.conditions.measured import brightness
from scotopic.evaluation.image_eval_set import ImageEvalSet
from scotopic.evaluation.scores import S
from scotopic.options.data import FOLDER
from scotopic.options.noise import NIGHT
from scotopic.runs.results import Light, LightScore


def by_light(eval_set: ImageEvalSet[S], as_given: S, simulated: Mapping[str, S]) -> Light:
    """Return the scores on real night frames (`dark`) and on day frames (`lit`), or {} if no night.

    `as_given` holds the per-image results on the unmodified images, and `simulated` those at each
    severity. If the corruption is `night`, the entry `forecast` is the score at the severity that
    is closest in brightness to the real night.
    """
    split, night = eval_set.split, eval_set.night
    if not night.any():
        return {}
    levels = brightness(split)

    def figure(among: Tensor) -> LightScore:
        folders = split.columns[FOLDER][among.numpy()] if FOLDER in split.columns else []
        return {
            **eval_set.figure(as_given[among]),
            "brightness": float(levels[among].mean()),
            "of": np.unique(folders).tolist(),
        }

    infrared = infrared_frames(split, eval_set.trained_grey) & night
    scores: Light = {"dark": {**figure(night), "infrared": int(infrared.sum())}}
    if night.all():
        return scores
    scores["lit"] = figure(~night)
    if simulated and eval_set.suite and list(eval_set.suite.corrupters) == [NIGHT]:
        corrupter = eval_set.suite.corrupters[NIGHT]
        share = scores["dark"]["brightness"] / max(scores["lit"]["brightness"], 1e-9)
        severity = nearest_severity(share, corrupter.corruption.ladders[corrupter.ladder])
        forecast = eval_set.figure(simulated[str(severity)])
        scores["forecast"] = {**forecast, "severity": severity}
    return scores


def nearest_severity(share: float, severities: Sequence[Night]) -> int:
    """Return the severity of the corruption `night` whose light level is nearest to `share`.

    `share` is a brightness as a fraction of the day's. `severities` lists the levels from 1 on.
    """
    distances = [abs(math.log(max(share, 1e-9) / night.light)) for night in severities]
    return 1 + distances.index(min(distances))
