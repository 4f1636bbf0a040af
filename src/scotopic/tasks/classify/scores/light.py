"""Accuracy on the real dark frames among the test images, beside what the simulation foretold."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from torch import Tensor

from scotopic.corruptions.night import Night
from scotopic.data.darkness import brightness, dark_frames
from scotopic.data.groups import has_severities
from scotopic.options.data import FOLDER
from scotopic.options.noise import NIGHT
from scotopic.tasks.classify.scores.measures import headline
from scotopic.tasks.classify.scores.scoring import Answers, LabelEvalSet


def by_light(
    eval_set: LabelEvalSet, versions: Mapping[str, Answers], beside: Mapping[str, Answers]
) -> dict[str, Any]:
    """`dark` and `lit` frames, and the `forecast` for the dark from the lit: those that there are.

    Files with a severity of their own may well be simulated, so they do not count as real.
    """
    split, given = eval_set.split, next(iter(versions.values()))
    if has_severities(split) or not (dark := dark_frames(split)).any():
        return {}

    def figure(among: Tensor) -> dict[str, Any]:
        folders = split.columns[FOLDER][among.numpy()] if FOLDER in split.columns else []
        about = {"brightness": float(brightness(split)[among].mean())}
        return headline(given[among], split.classes) | about | {"of": np.unique(folders).tolist()}

    if dark.all():
        return {"dark": figure(dark)}
    found = {"dark": figure(dark), "lit": figure(~dark)}
    if eval_set.suite and list(eval_set.suite.corrupters) == [NIGHT]:
        night = eval_set.suite.corrupters[NIGHT]
        share = found["dark"]["brightness"] / found["lit"]["brightness"]
        severity = as_dark_as(share, night.corruption.ladders[night.ladder])
        simulated = (beside or versions)[str(severity)]
        if len(simulated.scores) == len(dark):
            simulated = simulated[~dark]
        found["forecast"] = headline(simulated, split.classes) | {"severity": severity}
    return found


def as_dark_as(share: float, severities: Sequence[Night]) -> int:
    """The severity of `night` that leaves the nearest share of the light."""
    distances = [abs(math.log(max(share, 1e-9) / one.light)) for one in severities]
    return 1 + distances.index(min(distances))
