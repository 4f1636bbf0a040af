"""`dinov2`: one linear layer on the features of DINOv2's small vision transformer."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from scotopic.models.backbones import created
from scotopic.models.pretrained import pretrained
from scotopic.options.models import DINOV2 as DINOV2

BODY = "timm:vit_small_patch14_dinov2.lvd142m"

_PATCH = 14
_SIDES = (7 * _PATCH, 16 * _PATCH)  # Of a square with the least pixels it sees, and the most.


class FeatureNetwork(nn.Module):
    def __init__(self, body: Any, outputs: int) -> None:
        super().__init__()
        self.body = body
        self.head = nn.Linear(2 * body.num_features, outputs)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def features(self, images: Tensor) -> Tensor:
        """[N, F]: the class token, and the mean of the patches' tokens."""
        tokens = self.body.forward_features(images)
        return torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1)

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.head(self.features(images))
        return logits

    def get_classifier(self) -> nn.Module:
        return self.head


def input_size(height: int, width: int) -> tuple[int, int]:
    """The (H, W) at which it is to see such images: in whole patches."""
    side = math.sqrt(height * width)
    patches = min(max(side, _SIDES[0]), _SIDES[1]) / side / _PATCH
    return max(1, round(height * patches)) * _PATCH, max(1, round(width * patches)) * _PATCH


def untrained(shape: Sequence[int], outputs: int) -> nn.Module:
    return FeatureNetwork(created(BODY, shape, 0, img_size=tuple(shape[1:])), outputs)


def published(shape: Sequence[int], outputs: int, file: str | None) -> nn.Module:
    """With the body's published weights, or with those in `file`."""
    body: Any = pretrained(BODY, shape, 0, file)
    body.set_input_size(img_size=tuple(shape[1:]))
    return FeatureNetwork(body, outputs)
