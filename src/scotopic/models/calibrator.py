"""Calibrate a trained classifier's logits, and flag images that are too dark or unfamiliar."""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from scotopic.models.trust import Trust

_BLOCKS = 8  # The number of blocks along each side, in `large_scale_structure`.
_TINY = 1e-6
# The smallest variance. It is a clamp, because ONNX export would drop so small a summand.
_FLAT = 1e-9
_MOST_DOUBT = 4


def mean_brightness(images: Tensor) -> Tensor:
    """Return the mean brightness [N] of each of `images` [N, C, H, W]."""
    return images.mean((1, 2, 3))


def large_scale_structure(images: Tensor) -> Tensor:
    """Measure how much large-scale structure each image has, as [N].

    This is the fraction of the image's variance that lies between large blocks, minus the fraction
    that white noise would have. It is near 0 for a blank image or pure noise.
    """
    detail = images - images.mean((2, 3), keepdim=True)
    down, across = (min(side, max(2, side // _BLOCKS)) for side in images.shape[2:])
    blocks = F.avg_pool2d(detail, (down, across))
    share = blocks.square().mean((1, 2, 3)) / detail.square().mean((1, 2, 3)).clamp(min=_FLAT)
    return (share - 1 / (down * across)).clamp(min=0)


def lit_share(light: Tensor, lights: Sequence[float]) -> Tensor:
    """Place each brightness in `light` on a logarithmic scale from 0 (dark) to 1 (well lit).

    `lights` holds the two reference brightnesses: that of dark images, and that of lit ones.
    """
    dark, lit = (math.log(level + _TINY) for level in lights)
    return (((light + _TINY).log() - dark) / max(lit - dark, math.log(2))).clamp(0, 1)


class Calibrator(nn.Module):
    """A module that scales logits by image brightness, and scores how unusual an image is.

    It is fitted after training. `trust` holds its thresholds, and its buffers describe the features
    of the training images.
    """

    centre: Tensor  # [F]
    # [F, D]: the directions of greatest variance within a class, each scaled by its damping.
    directions: Tensor
    classes: Tensor  # [F, K]: each class's mean, transformed by `direction_of`.

    def __init__(self, trust: Trust) -> None:
        super().__init__()
        self.trust = trust
        features, directions, classes = trust.sizes
        self.register_buffer("centre", torch.zeros(features))
        self.register_buffer("directions", torch.zeros(features, directions))
        self.register_buffer("classes", torch.zeros(features, classes))

    def direction_of(self, features: Tensor) -> Tensor:
        """Map `features` [N, F] to the unit vectors [N, F] that are compared with the class means.

        The features are centred, shrunk along the directions in which a class varies most, and
        scaled to a length of 1.
        """
        centred = features - self.centre
        along = centred @ self.directions
        return F.normalize(centred - (self.directions @ along.T).T)

    def distance_of(self, features: Tensor) -> Tensor:
        """Return the cosine distance [N] from each row of `features` to the nearest class mean."""
        return 1 - (self.direction_of(features) @ self.classes).amax(1)

    def calibrated(self, logits: Tensor, light: Tensor) -> Tensor:
        """Scale `logits` [N, K] by the factor fitted for each image's brightness `light`."""
        return logits * self._interpolate_by_light(light.detach(), self.trust.scales)[:, None]

    def _interpolate_by_light(self, light: Tensor, ends: tuple[float, float]) -> Tensor:
        """Return a value for each brightness in `light` [N], interpolated on a logarithmic scale.

        `ends` holds the value for dark images, and the value for well-lit ones.
        """
        dark, lit = map(math.log, ends)
        return (dark + (lit - dark) * lit_share(light, self.trust.lights)).exp()

    def doubts(self, features: Tensor, light: Tensor, structure: Tensor) -> Tensor:
        """Score how dark and how unfamiliar each image is, as [N, 2].

        A score above 1 in the first column means that the image is too dark. In the second, it
        means that the image is unlike the training images: it has too little structure, or its
        features are too far from every class.
        """
        trust = self.trust
        dark = trust.least_light / (light + _TINY)
        blank = trust.least_structure / (structure + _TINY)
        far = self.distance_of(features) / self._interpolate_by_light(light, trust.farthest)
        return torch.stack([dark, torch.maximum(blank, far)], 1).clamp(max=_MOST_DOUBT)


def trust_of(model: nn.Module) -> Trust | None:
    """Return the model's calibration thresholds, or None if scotopic has not calibrated it."""
    return getattr(getattr(model, "config", None), "trust", None)


def assess_views(model: Any, views: Sequence[Tensor]) -> tuple[Tensor, Tensor | None]:
    """Run `model` on each of `views`, which are crops of one batch, and average the results.

    Returns the logits [N, K], and scores [N, 2] for "too dark" and "unfamiliar" (see
    `Calibrator.doubts`). Both are on the CPU. The scores are None for an uncalibrated model.
    """
    if not trust_of(model):
        return _mean([model(images) for images in views]), None
    both = zip(*map(model.assess, views), strict=True)
    logits, doubts = map(_mean, both)
    return logits, doubts


def _mean(parts: list[Tensor] | tuple[Tensor, ...]) -> Tensor:
    """Return the elementwise mean of the tensors `parts`, on the CPU."""
    return (parts[0] if len(parts) == 1 else torch.stack(parts).mean(0)).cpu()
