"""Statistical bounds on the miss rate of a probability threshold, and its measured effect."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from scotopic.evaluation.labels import Answers
from scotopic.evaluation.scores import with_size_flag
from scotopic.runs.results import SubsetScore, ThresholdChoice, ThresholdEffect

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Threshold:
    """A probability `value` from which an image is flagged as the class `label`."""

    label: int
    value: float
    record: ThresholdChoice  # How it was chosen, for the results.
    judged: Tensor  # The rows of the test split's store that had no part in choosing it.
    slices: Mapping[str, Tensor]  # Masks over the test split, by title.
    support: Mapping[str, int]  # By slice: the independent images on which it was chosen.


def fewest_needed(miss_rate: float) -> int:
    """Return how many independent images are needed to guarantee `miss_rate` with 95% confidence.

    This is the least n with (1 − r)ⁿ ≤ 5%, for which the lowest of n probabilities is a safe
    threshold.
    """
    return math.ceil(math.log1p(-CONFIDENCE) / math.log1p(-miss_rate))


def threshold_for(probabilities: Tensor, miss_rate: float) -> float:
    """Return the highest threshold that misses at most `miss_rate`, with 95% confidence.

    `probabilities` [n] are the class's probabilities for independent images of that class, and the
    threshold is one of them. The k-th lowest misses more than the rate r only if fewer than k fell
    below the r-quantile, which has the probability P(Binomial(n, r) < k). With fewer images than
    `fewest_needed`, the lowest probability is returned, and nothing is guaranteed.
    """
    from scipy.special import bdtr  # It takes a moment to import.

    count = len(probabilities)
    rank = int((bdtr(np.arange(count), count, miss_rate) <= 1 - CONFIDENCE).sum())
    return float(probabilities.kthvalue(max(1, rank)).values)


def effect(answers: Answers, threshold: Threshold) -> ThresholdEffect:
    """Return the threshold's miss rate, false alarm rate and precision.

    Only images that played no part in choosing the threshold are counted.
    """
    flagged, wanted = answers.watched >= threshold.value, answers.labels == threshold.label
    held_out = torch.isin(answers.rows, threshold.judged)

    def share(hits: Tensor, among: Tensor) -> SubsetScore | None:
        score = answers.share(hits, held_out & among)
        return None if score is None else with_size_flag(score)

    return {
        "missed": share(~flagged, wanted),
        "false_alarms": share(flagged, ~wanted),
        "precision": share(wanted, flagged),
    }


def promises(answers: Answers, threshold: Threshold) -> dict[str, ThresholdEffect]:
    """Return the threshold's effect in each slice, and whether its miss rate is guaranteed there.

    A guarantee needs enough examples from the slice, and no significantly higher miss rate on its
    test images.
    """
    rate = threshold.record["miss_rate"]
    effects: dict[str, ThresholdEffect] = {}
    for title, inside in threshold.slices.items():
        measured, count = effect(answers[inside], threshold), threshold.support[title]
        refuted = measured["missed"] is not None and measured["missed"]["low"] > rate
        promised = count >= fewest_needed(rate) and not refuted
        effects[title] = {"promised": promised, "examples": count, **measured}
    return effects
