"""The losses by name. Each gives one value for each example, [N]."""

from collections.abc import Callable

from torch import Tensor

from scotopic.options.train import CROSS_ENTROPY
from scotopic.tasks import classify


def squared_error(outputs: Tensor, targets: Tensor) -> Tensor:
    return (outputs - targets).square().flatten(1).mean(1)


def absolute_error(outputs: Tensor, targets: Tensor) -> Tensor:
    return (outputs - targets).abs().flatten(1).mean(1)


LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    CROSS_ENTROPY: classify.loss,
    "mse": squared_error,
    "l1": absolute_error,
}
