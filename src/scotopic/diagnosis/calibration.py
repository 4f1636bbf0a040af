"""Measure how well a classifier's confidence matches its accuracy."""

import math

import torch
from torch import Tensor

from scotopic.diagnosis.estimates import clamp_estimate, mean_estimate
from scotopic.diagnosis.results import Calibration
from scotopic.evaluation.calibration_error import confidence_bins
from scotopic.evaluation.intervals import accuracy

_COVERAGE_STEPS = 10


def calibration(logits: Tensor, labels: Tensor) -> Calibration:
    """Return the expected calibration error, the reliability curve and accuracy by coverage.

    The reliability curve has bins of equally many examples. Coverage is the share of the examples
    that is kept when the least confident ones are rejected.
    """
    confidences, predicted = logits.softmax(1).max(1)
    correct = (predicted == labels).double()
    order = confidences.argsort(descending=True, stable=True)
    bins = confidence_bins(confidences)
    excess = confidences - correct
    # With each bin's sign held fixed, the error is a mean over the examples.
    signed = torch.cat([excess[rows] * excess[rows].sum().sign() for rows in bins])
    error = mean_estimate(signed)
    # Sampling noise alone makes a bin's accuracy differ from its confidence, so the true error may
    # be lower. The interval's lower end allows for the expected size of that noise.
    deviations = sum(float((confidences * (1 - confidences))[rows].sum().sqrt()) for rows in bins)
    error["low"] -= math.sqrt(2 / math.pi) * deviations / len(order)
    kept = {
        math.ceil(len(order) * step / _COVERAGE_STEPS) for step in range(1, _COVERAGE_STEPS + 1)
    }
    return {
        "error": clamp_estimate(error, 0, 1),
        "overconfidence": mean_estimate(excess),
        "bins": [
            {"confidence": float(confidences[rows].mean()), **accuracy(correct[rows])}
            for rows in bins
        ],
        "coverage": [
            {
                "coverage": count / len(order),
                "threshold": float(confidences[order[count - 1]]),
                **accuracy(correct[order[:count]]),
            }
            for count in sorted(kept)
        ],
    }
