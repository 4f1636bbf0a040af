"""Flag an image when one class's probability reaches a threshold, so that few of it are missed."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from scotopic.evaluation.labels import Answers
from scotopic.evaluation.scores import judged
from scotopic.runs.results import SubsetScore, ThresholdChoice, ThresholdEffect

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Threshold:
    label: int
    value: float
    record: ThresholdChoice  # How it was chosen, for the results.
    judged: Tensor  # The rows of the test split's store that had no part in choosing it.
    slices: Mapping[str, Tensor]  # Masks over the test split, by title.
    support: Mapping[str, int]  # How many unrelated images of each slice chose it.


def fewest_needed(miss_rate: float) -> int:
    """The least n for which the lowest of n probabilities is a safe threshold: (1 − r)ⁿ ≤ 5%."""
    return math.ceil(math.log1p(-CONFIDENCE) / math.log1p(-miss_rate))


def threshold_for(probabilities: Tensor, miss_rate: float) -> float:
    """The highest of `probabilities` [n] that misses at most `miss_rate`, with 95% confidence.

    They are of unrelated images of the class. The k-th lowest misses more than the rate r only if
    fewer than k fell below the r-quantile, which has the chance P(Binomial(n, r) < k).
    """
    from scipy.special import bdtr  # It takes a moment to import.

    count = len(probabilities)
    rank = int((bdtr(np.arange(count), count, miss_rate) <= 1 - CONFIDENCE).sum())
    return float(probabilities.kthvalue(max(1, rank)).values)


def effect(answers: Answers, threshold: Threshold) -> ThresholdEffect:
    """Measure the misses, false alarms and precision on images that did not choose `threshold`."""
    flagged, wanted = answers.watched >= threshold.value, answers.labels == threshold.label
    held_out = torch.isin(answers.rows, threshold.judged)

    def share(hits: Tensor, among: Tensor) -> SubsetScore | None:
        score = answers.share(hits, held_out & among)
        return None if score is None else judged(score)

    return {
        "missed": share(~flagged, wanted),
        "false_alarms": share(flagged, ~wanted),
        "precision": share(wanted, flagged),
    }


def promises(answers: Answers, threshold: Threshold) -> dict[str, ThresholdEffect]:
    """Measure the effect of `threshold` in each slice, and tell whether its rate is promised there.

    A promise takes enough examples, and test images that do not show a higher rate.
    """
    rate = threshold.record["miss_rate"]
    found: dict[str, ThresholdEffect] = {}
    for title, inside in threshold.slices.items():
        measured, count = effect(answers[inside], threshold), threshold.support[title]
        refuted = measured["missed"] is not None and measured["missed"]["low"] > rate
        promised = count >= fewest_needed(rate) and not refuted
        found[title] = {"promised": promised, "examples": count, **measured}
    return found
