"""A model's own exposure control, so that a dark frame reaches its network as a bright one does.

It has no weights, sees one image at a time, and is part of every saved and exported model.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from scotopic.data.pixels.tensors import stretched
from scotopic.models.layout import without_autocast
from scotopic.options.train import Exposure

_WANTED_MEAN, _MOST_GAIN = 0.26, 16
_REACH = 0.06  # The deviation of a neighbourhood, as a share of the side.
# Flat parts are divided by at least this share of the image's contrast, and flat images by at
# least a quarter of an 8-bit step. Otherwise their noise would look like detail.
_FLOOR, _LEAST_CONTRAST = 0.3, 1e-3
# Added before the logarithm, so that the noise in black is not stretched without limit.
_LOG_OFFSET, _LOG_OFFSET_OF_MEAN = 0.004, 0.02


class Gain(nn.Module):
    """Brightens a dark image as a whole. It stays a photograph, which pretrained networks need."""

    def forward(self, images: Tensor) -> Tensor:
        mean = images.mean((1, 2, 3), keepdim=True)
        gain = _WANTED_MEAN / mean.clamp(_WANTED_MEAN / _MOST_GAIN, _WANTED_MEAN)
        return (images * gain).clamp(max=1)


class LocalContrast(nn.Module):
    """Each pixel less the grey around it, over the contrast around it."""

    down: Tensor
    across: Tensor

    def __init__(self, size: Sequence[int]) -> None:
        """Images are first stretched to `size` (H, W), so that shrinking averages their noise."""
        super().__init__()
        self._size = size[0], size[1]
        self.register_buffer("down", _weights(size[0]), persistent=False)
        self.register_buffer("across", _weights(size[1]).T.contiguous(), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        with without_autocast(images):  # The detail of a dark frame is in its last digits.
            images = stretched(images, self._size)
            detail = images - self._around(images)
            # The root has no gradient at zero, and some methods take gradients of the images.
            contrast = (self._around(detail.square()) + 1e-12).sqrt()
            floor = _FLOOR * contrast.mean((2, 3), keepdim=True) + _LEAST_CONTRAST
            return detail / (contrast + floor)

    def _around(self, images: Tensor) -> Tensor:
        """[N, 1, H, W]: a Gaussian mean over each pixel's neighbours, and over the channels."""
        return self.down @ images.mean(1, keepdim=True) @ self.across


class LogContrast(LocalContrast):
    """Take the local contrast of the logarithm, in which a shadow is only an offset."""

    def forward(self, images: Tensor) -> Tensor:
        with without_autocast(images):
            images = stretched(images, self._size)
            offset = _LOG_OFFSET + _LOG_OFFSET_OF_MEAN * images.mean((1, 2, 3), keepdim=True)
            return super().forward((images.clamp(min=0) + offset).log())


def _weights(side: int) -> Tensor:
    """[side, side], whose rows sum to 1."""
    places = torch.arange(side, dtype=torch.float32)
    weights = (-0.5 * ((places[:, None] - places) / max(1, _REACH * side)).square()).softmax(1)
    return weights.where(weights > 1e-9, 0)  # Subnormal numbers are slow on many processors.


def exposure_for(kind: Exposure, size: Sequence[int]) -> nn.Module:
    """For a network that sees images of `size` (H, W)."""
    if kind == "local":
        return LocalContrast(size)
    if kind == "log":
        return LogContrast(size)
    return Gain() if kind == "gain" else nn.Identity()
