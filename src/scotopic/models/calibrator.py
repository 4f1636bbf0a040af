"""The part of a trained classifier that calibrates its logits and measures its doubts."""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from scotopic.models.trust import Trust

_BLOCKS = 8  # Along each side.
_TINY = 1e-6
_FLAT = 1e-9  # A variance. The exporter would drop a sum with so small a number.
_MOST_DOUBT = 4


def light_of(images: Tensor) -> Tensor:
    return images.mean((1, 2, 3))


def structure_of(images: Tensor) -> Tensor:
    """[N]: the share of the variance between large blocks, beyond what noise would have."""
    detail = images - images.mean((2, 3), keepdim=True)
    down, across = (min(side, max(2, side // _BLOCKS)) for side in images.shape[2:])
    blocks = F.avg_pool2d(detail, (down, across))
    share = blocks.square().mean((1, 2, 3)) / detail.square().mean((1, 2, 3)).clamp(min=_FLAT)
    return (share - 1 / (down * across)).clamp(min=0)


def lit_share(light: Tensor, lights: Sequence[float]) -> Tensor:
    """0 at the dark one of `lights` and 1 at the lit one, in proportion to the logarithm."""
    dark, lit = (math.log(one + _TINY) for one in lights)
    return (((light + _TINY).log() - dark) / max(lit - dark, math.log(2))).clamp(0, 1)


class Calibrator(nn.Module):
    centre: Tensor  # [F]
    directions: Tensor  # [F, D]: those in which a class varies most, each scaled by its damping.
    classes: Tensor  # [F, K]: each one's mean, as `direction_of` gives it.

    def __init__(self, trust: Trust) -> None:
        super().__init__()
        self.trust = trust
        features, directions, classes = trust.sizes
        self.register_buffer("centre", torch.zeros(features))
        self.register_buffer("directions", torch.zeros(features, directions))
        self.register_buffer("classes", torch.zeros(features, classes))

    def direction_of(self, features: Tensor) -> Tensor:
        """Unit vectors [N, F], in which the variation within a class counts for less."""
        centred = features - self.centre
        along = centred @ self.directions
        return F.normalize(centred - (self.directions @ along.T).T)

    def distance_of(self, features: Tensor) -> Tensor:
        """[N]: one less the cosine to the nearest class."""
        return 1 - (self.direction_of(features) @ self.classes).amax(1)

    def calibrated(self, logits: Tensor, light: Tensor) -> Tensor:
        return logits * self._at(light.detach(), self.trust.scales)[:, None]

    def _at(self, light: Tensor, ends: tuple[float, float]) -> Tensor:
        dark, lit = map(math.log, ends)
        return (dark + (lit - dark) * lit_share(light, self.trust.lights)).exp()

    def doubts(self, features: Tensor, light: Tensor, structure: Tensor) -> Tensor:
        """[N, 2]: how far an image is too dark, and unlike training's. Above 1 it is so."""
        trust = self.trust
        dark = trust.least_light / (light + _TINY)
        blank = trust.least_structure / (structure + _TINY)
        far = self.distance_of(features) / self._at(light, trust.farthest)
        return torch.stack([dark, torch.maximum(blank, far)], 1).clamp(max=_MOST_DOUBT)


def trust_of(model: nn.Module) -> Trust | None:
    """None for a model from elsewhere, and for one that was not calibrated."""
    return getattr(getattr(model, "config", None), "trust", None)


def assessed(model: Any, views: Sequence[Tensor]) -> tuple[Tensor, Tensor | None]:
    """The logits, and the doubts if it has any: on the CPU, as means over `views` of one batch."""
    if not trust_of(model):
        return _mean([model(images) for images in views]), None
    both = zip(*map(model.assess, views), strict=True)
    logits, doubts = map(_mean, both)
    return logits, doubts


def _mean(parts: list[Tensor] | tuple[Tensor, ...]) -> Tensor:
    return (parts[0] if len(parts) == 1 else torch.stack(parts).mean(0)).cpu()
