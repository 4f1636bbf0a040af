"""Estimate how heavy-tailed the gradient noise is, as a tail index α.

Gaussian noise has α = 2. Below that, the moments of order α and above are infinite.
"""

import math
from collections.abc import Iterable

import torch
from torch import Tensor

from scotopic.diagnosis.case import Case
from scotopic.diagnosis.estimates import mean_estimate
from scotopic.diagnosis.landscape import Inapplicable
from scotopic.diagnosis.results import CheckedEstimate, TailIndex

_BLOCK, _LEAST_BLOCKS = 4, 4
_LARGEST_BATCH, _WANTED_GRADIENTS = 8, 128
_WIDEST_CONVERGED_INTERVAL = 0.5


def gradient_tail(case: Case) -> TailIndex:
    """Estimate the tail index from the gradients of small, disjoint batches."""
    size = max(1, min(_LARGEST_BATCH, len(case.sample) // _WANTED_GRADIENTS))
    whole = case.sample[: len(case.sample) // size * size]
    return {**tail_index(map(case.landscape.gradient, whole.batches(size))), "batch_size": size}


def tail_index(draws: Iterable[Tensor]) -> CheckedEstimate:
    """Estimate the tail index α from independent draws of a random vector with any mean.

    The difference X of two draws is symmetric, and if it is α-stable, the sum of K of them is
    distributed as K^(1/α)·X. So 1/α = (E log‖sum‖ − E log‖X‖)/log K. Only whole vectors are
    summed: pooling coordinates of different scales would make Gaussian noise look heavy. Noise
    that is not stable gets the index at which these short sums grow, even if it is bounded.
    """
    stream, growths = iter(draws), []
    differences = (first - second for first, second in zip(stream, stream, strict=False))
    for block in zip(*[differences] * _BLOCK, strict=False):
        stacked = torch.stack(block)
        growth = stacked.sum(0).norm().log() - stacked.norm(dim=1).log().mean()
        growths.append(float(growth) / math.log(_BLOCK))
    if len(growths) < _LEAST_BLOCKS:
        raise Inapplicable(f"It needs {2 * _BLOCK * _LEAST_BLOCKS} examples or more.")
    if not all(map(math.isfinite, growths)):
        raise Inapplicable(
            "It cannot be estimated, since some batches' gradients are equal, or not finite."
        )
    inverse = mean_estimate(torch.tensor(growths))
    value, low, high = (1 / max(0.5, inverse[key]) for key in ("value", "high", "low"))
    return {
        "value": value,
        "low": low,
        "high": high,
        "converged": high - low <= _WIDEST_CONVERGED_INTERVAL,
    }
