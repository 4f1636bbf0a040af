"""The thresholds that calibration has fitted, and the reasons not to trust a label."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

USUAL_PRECISION = 0.95
TOO_DARK, UNLIKE, UNSURE = REASONS = ("too dark", "unlike the training images", "unsure")

NEVER = 2.0  # A threshold that no confidence reaches.


@dataclass(frozen=True)
class HeldOutAccuracy:
    """The accuracy on the held-out images that calibration used, as given and degraded."""

    given: float
    # The accuracy over the severities 1 to 5, and over a linear probe's simulated infrared images.
    degraded: float
    images: int


@dataclass(frozen=True)
class Trust:
    """The calibration of a classifier, and its thresholds for trusting a prediction.

    "Light" means an image's mean brightness, as a fraction of white.
    """

    lights: tuple[float, float]  # The typical light of dark images, and of well-lit ones.
    scales: tuple[float, float]  # The factors that multiply the logits at those two lights.
    least_light: float  # An image with less light is too dark.
    least_structure: float  # An image with less large-scale structure counts as unfamiliar.
    # The largest accepted distance from the nearest class, at those two lights.
    farthest: tuple[float, float]
    sizes: tuple[int, int, int]  # The numbers of features, of dampened directions and of classes.
    # Pairs of a precision and the confidence that is needed to reach it.
    thresholds: Sequence[tuple[float, float]]
    held_out: HeldOutAccuracy | None = None

    def threshold(self, precision: float) -> float:
        """Return the lowest confidence at which to trust a label.

        `precision` is the fraction of the trusted labels that should be correct.
        """
        precisions, confidences = zip(*self.thresholds, strict=True)
        return float(np.interp(precision, precisions, confidences))

    def reasons(
        self, confidences: ArrayLike, doubts: ArrayLike, precision: float
    ) -> NDArray[np.intp]:
        """Return why each label is not trusted, as indices [N] into `REASONS`; -1 means trusted.

        `doubts` [N, 2] comes from `Calibrator.doubts`. `precision` is the fraction of the trusted
        labels that should be correct.
        """
        dark, unlike = np.asarray(doubts).T > 1
        unsure = np.asarray(confidences) < self.threshold(precision)
        return np.where(dark, 0, np.where(unlike, 1, np.where(unsure, 2, -1)))
