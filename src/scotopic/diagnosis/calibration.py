"""Whether confidence can be trusted: as a probability, and as a reason to set an image aside."""

import math

import torch
from torch import Tensor

from scotopic.diagnosis.estimates import mean_of, within
from scotopic.diagnosis.results import Calibration
from scotopic.evaluation.calibration_error import confidence_bins
from scotopic.evaluation.intervals import accuracy

_COVERAGES = 10


def calibration(logits: Tensor, labels: Tensor) -> Calibration:
    """Measure the expected calibration error over equal-sized bins, and accuracy by coverage."""
    confidences, predicted = logits.softmax(1).max(1)
    correct = (predicted == labels).double()
    order = confidences.argsort(descending=True, stable=True)
    bins = confidence_bins(confidences)
    excess = confidences - correct
    # With each bin's sign held fixed, the error is a mean over the examples.
    signed = torch.cat([excess[rows] * excess[rows].sum().sign() for rows in bins])
    error = mean_of(signed)
    # Chance alone parts a bin's accuracy from its confidence, so the true error may be less.
    deviations = sum(float((confidences * (1 - confidences))[rows].sum().sqrt()) for rows in bins)
    error["low"] -= math.sqrt(2 / math.pi) * deviations / len(order)
    kept = {math.ceil(len(order) * step / _COVERAGES) for step in range(1, _COVERAGES + 1)}
    return {
        "error": within(error, 0, 1),
        "overconfidence": mean_of(excess),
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
