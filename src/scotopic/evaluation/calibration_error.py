"""The expected calibration error: the mean gap between confidence and accuracy."""

from torch import Tensor

_BINS, _LEAST_IN_A_BIN = 10, 20


def confidence_bins(confidences: Tensor) -> tuple[Tensor, ...]:
    """Sort the examples by rising confidence, and return their indices in up to ten equal bins."""
    order = confidences.argsort(descending=True, stable=True).flip(0)
    return order.tensor_split(max(1, min(_BINS, len(order) // _LEAST_IN_A_BIN)))


def calibration_error(confidences: Tensor, correct: Tensor) -> float:
    """Return the expected calibration error, over bins of equally many examples."""
    gaps = (
        abs(float((confidences - correct)[rows].sum())) for rows in confidence_bins(confidences)
    )
    return sum(gaps) / len(correct)
