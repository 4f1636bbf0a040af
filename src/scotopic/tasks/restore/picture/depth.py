"""Use the neighbouring planes of a depth stack.

The neighbours are averaged into one guide, with the weights that best predict the plane. Their
noise is independent of the plane's, so only what they share with its scene earns them weight.
The filters then treat the guide as further channels of the plane.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

_BIN = 3  # Planes are compared in bins of this side, since the filters smooth about as much.
# The ridge penalties to try, in units of a plane's sum of squares.
_PENALTIES = (1e-4, 1e-2, 0.1, 1, 10)
_SHARED_NOISE = 0.3  # Planes whose finest detail correlates more than this share their noise.
_COMPARED_PIXELS = 2**18


class Guide(NamedTuple):
    """A weighted mean of a plane's neighbours, which helps the filters to denoise that plane."""

    values: Tensor  # [C, H, W]
    variance_share: Tensor  # [C, H, W]: its noise variance, divided by that of one plane.


def guide_for(plane: Tensor, neighbours: Sequence[Tensor]) -> Guide | None:
    """Build the `Guide` of `plane` [C, H, W] from its `neighbours`, which are given nearest first.

    Return None if the plane is blank, or if no neighbour has noise of its own.
    """
    neighbours = _independent(plane, neighbours) if neighbours else []
    if not neighbours:
        return None
    weights = predicting_weights(torch.stack([_binned(image) for image in (plane, *neighbours)]))
    values = torch.zeros_like(plane)
    for neighbour, weight in zip(neighbours, weights.tolist(), strict=True):
        values.add_(neighbour, alpha=weight)
    return Guide(values, weights.square().sum().float().expand_as(plane))


def predicting_weights(rows: Tensor) -> Tensor:
    """Find the weights, positive and summing to 1, with which `rows[1:]` best predict `rows[0]`.

    This is ridge regression, whose penalty evens out the weights. Two-fold cross-validation chooses
    the penalty.
    """
    halves = [half @ half.T for half in (rows[:, ::2], rows[:, 1::2])]

    def held_out_error(penalty: float) -> float:
        residuals = [F.pad(_ridge(half, penalty), (1, 0), value=-1) for half in halves]
        return sum(float(r @ other @ r) for r, other in zip(residuals, halves[::-1], strict=True))

    return _ridge(halves[0] + halves[1], min(_PENALTIES, key=held_out_error))


def _ridge(products: Tensor, penalty: float) -> Tensor:
    """Return the non-negative ridge regression weights, normalised to sum to 1.

    `products` holds the inner products of the target, which comes first, and the predictors.
    """
    from scipy.optimize import nnls  # Imported late, because that is slow.

    products = products / products.diagonal().median().clamp(min=1e-30)
    root = torch.linalg.cholesky(products[1:, 1:] + penalty * torch.eye(len(products) - 1))
    target = torch.linalg.solve(root, products[0, 1:])
    weights = torch.from_numpy(nnls(root.T.numpy(), target.numpy())[0]) + 1e-12
    return weights / weights.sum()


def _binned(plane: Tensor) -> Tensor:
    """Average `plane` in small bins, subtract its mean, and return a flattened sample of them."""
    bins = F.avg_pool2d(plane, _BIN).double()
    return _sampled(bins - bins.mean((1, 2), keepdim=True))


def _sampled(values: Tensor) -> Tensor:
    """Flatten `values` [C, H, W], skipping rows evenly if there are very many."""
    return values[:, :: 1 + values.numel() // _COMPARED_PIXELS].flatten()


def _independent(plane: Tensor, neighbours: Sequence[Tensor]) -> list[Tensor]:
    """Return the `neighbours` whose noise is independent of `plane` and of each other.

    This leaves out blank planes, and those that were copied or interpolated from a nearer one.
    """
    details, chosen = [_finest_detail(plane)], list[Tensor]()
    if not details[0].any():
        return chosen
    for neighbour in neighbours:
        detail = _finest_detail(neighbour)
        if detail.any() and (torch.stack(details) @ detail).max() <= _SHARED_NOISE:
            details.append(detail)
            chosen.append(neighbour)
    return chosen


def _finest_detail(plane: Tensor) -> Tensor:
    """Return a unit vector of the second differences of `plane`, which hold little but noise."""
    return F.normalize(_sampled(plane.diff(2, 1).diff(2, 2)).double(), dim=0, eps=1e-30)


def join_planes(planes: Sequence[Tensor]) -> Tensor:
    """Join `planes` [..., H, W] from top to bottom, to be denoised as one picture.

    Every other plane is upside down, so that neighbouring planes meet without an edge.
    """
    if len(planes) == 1:
        return planes[0]
    return torch.cat([plane.flip(-2) if n % 2 else plane for n, plane in enumerate(planes)], -2)


def split_planes(picture: Tensor, count: int) -> list[Tensor]:
    """Split a `picture` that `join_planes` made back into its `count` planes."""
    return [plane.flip(-2) if n % 2 else plane for n, plane in enumerate(picture.chunk(count, -2))]
