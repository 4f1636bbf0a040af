"""The models `dinov2` and `dinov2-base`: a linear layer on a DINOv2 vision transformer."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from scotopic.models import patch_grid
from scotopic.models.backbones import create_timm_model
from scotopic.models.pretrained import pretrained
from scotopic.options.models import DINOV2, DINOV2_BASE


class Backbone(NamedTuple):
    """The name of a DINOv2 transformer in timm, and the size of its tokens."""

    timm_name: str
    width: int  # The number of values in a token.


BACKBONES = {
    DINOV2: Backbone("timm:vit_small_patch14_dinov2.lvd142m", 384),
    DINOV2_BASE: Backbone("timm:vit_base_patch14_dinov2.lvd142m", 768),
}

_BLOCKS = 12
_CLOSE_CALL = 0.25  # If the top two logits are closer than this, float32 decides the label.


class FeatureNetwork(nn.Module):
    """A DINOv2 transformer (`body`) with a linear classifier (`head`) on its pooled tokens."""

    def __init__(self, body: Any, outputs: int) -> None:
        super().__init__()
        self.body = body
        self.head = nn.Linear(2 * body.num_features, outputs)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)
        self.query: nn.Parameter | None = None
        self._test_dtype: torch.dtype | None = None

    def add_attention(self) -> None:
        """Weight the mean of the patch tokens by a learned `query`, which starts out neutral."""
        self.query = nn.Parameter(torch.zeros(self.body.num_features))

    def features(self, images: Tensor) -> Tensor:
        """Return the class token followed by the mean of the patch tokens, as [N, F].

        Inside `testing_in`, the backbone runs in that context's precision.
        """
        if self._test_dtype is None:
            return self._pooled_tokens(images)
        with torch.autocast(images.device.type, self._test_dtype):
            features = self._pooled_tokens(images).float()
        best, second = F.linear(features, self.head.weight, self.head.bias).topk(2).values.T
        if (close := best - second < _CLOSE_CALL).any():
            features[close] = self._pooled_tokens(images[close])
        return features

    @contextmanager
    def testing_in(self, precision: str) -> Iterator[None]:
        """Run the backbone in `precision` inside the block, to speed up evaluation.

        Images whose top two logits are close are run again in float32. The labels are then those of
        float32, in little more than the time of the 16-bit type.
        """
        self._test_dtype = None if precision == "float32" else getattr(torch, precision)
        try:
            yield
        finally:
            self._test_dtype = None

    def _pooled_tokens(self, images: Tensor) -> Tensor:
        """Run the backbone, and concatenate its class token and the mean of its patch tokens."""
        tokens = self.body.forward_features(images)
        patches = tokens[:, 1:]
        if self.query is None:
            return torch.cat([tokens[:, 0], patches.mean(1)], 1)
        weights = (patches * self.query).sum(2, keepdim=True).softmax(1)
        return torch.cat([tokens[:, 0], (weights * patches).sum(1)], 1)

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.head(self.features(images))
        return logits

    def get_classifier(self) -> nn.Module:
        """Return the last layer, as timm's models do."""
        return self.head


def operations(model: str, size: Sequence[int]) -> float:
    """Count the floating-point operations of one forward pass on an image of `size` (H, W)."""
    width, tokens = BACKBONES[model].width, 1 + math.prod(size) / patch_grid.PATCH**2
    return _BLOCKS * (24 * width**2 * tokens + 4 * width * tokens**2)


def untrained(model: str, shape: Sequence[int], outputs: int) -> nn.Module:
    """Build the DINOv2 network `model` with random weights, for images of `shape` (C, H, W)."""
    body = create_timm_model(BACKBONES[model].timm_name, shape, 0, img_size=tuple(shape[1:]))
    return FeatureNetwork(body, outputs)


def published(model: str, shape: Sequence[int], outputs: int, file: str | None) -> nn.Module:
    """Build the network with the backbone's published weights, or with those in `file`."""
    body: Any = pretrained(BACKBONES[model].timm_name, shape, 0, file)
    body.set_input_size(img_size=tuple(shape[1:]))
    return FeatureNetwork(body, outputs)
