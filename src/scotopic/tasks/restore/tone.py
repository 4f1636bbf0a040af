"""Estimate each image's gain and offset, for targets that are each exposed in their own way.

The network then learns the picture alone, from pairs that were brought to one brightness.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

_BLOCK = 8
_SHAPE_ONLY = 3  # The first features, which neither a gain nor an offset changes.
_WORTH_THE_LEVEL = 0.8  # The others must shrink the error to this share.


def pooled(images: Tensor) -> Tensor:
    """The means of blocks, which hold the scene and little of the noise."""
    below, right = ((side + _BLOCK - 1) // _BLOCK * _BLOCK - side for side in images.shape[2:])
    return F.avg_pool2d(F.pad(images, (0, right, 0, below), "replicate"), _BLOCK)


def moments(images: Tensor) -> tuple[Tensor, Tensor]:
    """Each image's mean and deviation, [N, 1, 1, 1]."""
    mean = images.mean((1, 2, 3), keepdim=True)
    return mean, (images - mean).square().mean((1, 2, 3), keepdim=True).clamp(min=1e-12).sqrt()


def levels_of(inputs: Tensor, targets: Tensor) -> Tensor:
    """[N, 2, 2]: the shift and the scale that standardise each input, and match its target."""
    (mean, std), (_, scene), (wanted, contrast) = map(
        moments, (inputs, *map(pooled, (inputs, targets)))
    )
    return torch.cat([mean, std, wanted, std * contrast / scene], 1).view(-1, 2, 2)


def levelled(inputs: Tensor, targets: Tensor, levels: Tensor) -> tuple[Tensor, Tensor]:
    shifts, scales = levels[..., None, None, None].permute(2, 1, 0, 3, 4, 5)
    return (inputs - shifts[0]) / scales[0], (targets - shifts[1]) / scales[1]


def features(images: Tensor) -> Tensor:
    """[N, 6]"""
    blocks = pooled(images)
    (mean, scene), (_, whole) = moments(blocks), moments(images)
    low, high = blocks.amin((1, 2, 3), keepdim=True), blocks.amax((1, 2, 3), keepdim=True)
    shape = torch.cat([whole, mean - low, high - mean], 1) / scene
    return torch.cat([shape.clamp(min=1e-3).log(), scene.log(), mean, low], 1).flatten(1)


@dataclass(frozen=True)
class Tone:
    """A linear model from an input's `features` to the logarithm of a gain, and an offset."""

    weights: Sequence[Sequence[float]]  # [1 + features, 2]
    lowest: Sequence[float]  # Of each feature in training. It does not guess beyond them.
    highest: Sequence[float]

    def applied(self, outputs: Tensor, inputs: Tensor) -> Tensor:
        weights, lowest, highest = map(inputs.new_tensor, (self.weights, self.lowest, self.highest))
        known = features(inputs)[:, : len(self.lowest)].maximum(lowest).minimum(highest)
        found = (weights[0] + known @ weights[1:])[..., None, None]
        return outputs * found[:, :1].exp() + found[:, 1:]


def fitted_tone(known: Tensor, levels: Tensor) -> tuple[Tone, Tensor]:
    """From the pairs' `features` and `levels_of`. With each pair's squared error, left out."""
    simple, full = (
        _ridge(one.double(), levels.double()) for one in (known[:, :_SHAPE_ONLY], known)
    )
    return full if full[1].mean() < _WORTH_THE_LEVEL * simple[1].mean() else simple


def _ridge(known: Tensor, levels: Tensor) -> tuple[Tone, Tensor]:
    (mean, std), (wanted, contrast) = levels.permute(1, 2, 0)
    centre, spread = known.mean(0), known.std(0, correction=0).clamp(min=1e-6)
    design = F.pad((known - centre) / spread, (1, 0), value=1)
    penalty = F.pad(torch.ones_like(centre), (1, 0)).diag()
    solver = torch.linalg.solve(design.T @ design + penalty, design.T)
    leverage = (design * solver.T).sum(1).clamp(max=0.99)

    def left_out(values: Tensor) -> Tensor:
        return values.sub((values - design @ solver @ values) / (1 - leverage))

    gains = (contrast / std).log()
    offsets = wanted - (design @ solver @ gains).exp() * mean  # They make up for the gains' errors.
    gain = left_out(gains).exp()
    errors = (gain * mean + left_out(offsets) - wanted) ** 2 + (gain * std - contrast) ** 2
    first, *rest = solver @ torch.stack([gains, offsets], 1)
    slopes = torch.stack(rest) / spread[:, None]
    weights = torch.cat([(first - centre @ slopes)[None], slopes])
    return Tone(weights.tolist(), known.amin(0).tolist(), known.amax(0).tolist()), errors
