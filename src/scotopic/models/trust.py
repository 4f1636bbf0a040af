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
    """The accuracy on the images that calibration used."""

    given: float
    degraded: float  # Over the severities from 1 to 5, and a probe's infrared views.
    images: int


@dataclass(frozen=True)
class Trust:
    """What was fitted after training. A light is an image's mean, as a share of white."""

    lights: tuple[float, float]  # Of dark images, and of lit ones.
    scales: tuple[float, float]  # Of the logits, at those lights.
    least_light: float
    least_structure: float
    farthest: tuple[float, float]  # From the nearest class, at those lights.
    sizes: tuple[int, int, int]  # The numbers of features, of dampened directions and of classes.
    thresholds: Sequence[tuple[float, float]]  # A precision, and the confidence that it takes.
    held_out: HeldOutAccuracy | None = None

    def threshold(self, precision: float) -> float:
        precisions, confidences = zip(*self.thresholds, strict=True)
        return float(np.interp(precision, precisions, confidences))

    def reasons(
        self, confidences: ArrayLike, doubts: ArrayLike, precision: float
    ) -> NDArray[np.intp]:
        """[N]: a place in `REASONS`, or -1 for a label that is trusted."""
        dark, unlike = np.asarray(doubts).T > 1
        unsure = np.asarray(confidences) < self.threshold(precision)
        return np.where(dark, 0, np.where(unlike, 1, np.where(unsure, 2, -1)))
