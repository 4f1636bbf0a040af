"""Exposure normalisation layers, which make a dark frame look like a bright one to the network.

They have no trained weights, treat each image separately, and are part of the saved and exported
model.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from scotopic.data.pixels.tensors import stretched
from scotopic.models.layout import without_autocast
from scotopic.options.train import Exposure

_WANTED_MEAN, _MOST_GAIN = 0.26, 16
_NEIGHBOURHOOD_SIGMA = 0.06  # The σ of a neighbourhood, as a fraction of the image's side.
# Flat parts are divided by at least this share of the image's contrast, and flat images by at
# least a quarter of an 8-bit step. Otherwise their noise would look like detail.
_FLOOR, _LEAST_CONTRAST = 0.3, 1e-3
# Added before the logarithm, so that the noise in black is not stretched without limit.
_LOG_OFFSET, _LOG_OFFSET_OF_MEAN = 0.004, 0.02


class Gain(nn.Module):
    """A layer that brightens each dark image by a single factor, of at most 16.

    The result still looks like a photograph, which pretrained networks need.
    """

    def forward(self, images: Tensor) -> Tensor:
        """Scale each dark image up towards a mean of 0.26, and clip at 1. None is darkened."""
        mean = images.mean((1, 2, 3), keepdim=True)
        gain = _WANTED_MEAN / mean.clamp(_WANTED_MEAN / _MOST_GAIN, _WANTED_MEAN)
        return (images * gain).clamp(max=1)


class LocalContrast(nn.Module):
    """A layer that subtracts the local mean from each pixel, and divides by the local contrast."""

    down: Tensor
    across: Tensor

    def __init__(self, size: Sequence[int]) -> None:
        """Prepare for images that are resized to `size` (H, W) before they are normalised.

        Resizing comes first so that shrinking an image averages out its noise.
        """
        super().__init__()
        self._size = size[0], size[1]
        self.register_buffer("down", _gaussian_matrix(size[0]), persistent=False)
        self.register_buffer("across", _gaussian_matrix(size[1]).T.contiguous(), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        """Resize `images` to the layer's size, and normalise their local mean and contrast."""
        with without_autocast(images):  # The detail of a dark frame is in its last digits.
            images = stretched(images, self._size)
            detail = images - self._local_mean(images)
            # The root has no gradient at zero, and some methods take gradients of the images.
            contrast = (self._local_mean(detail.square()) + 1e-12).sqrt()
            floor = _FLOOR * contrast.mean((2, 3), keepdim=True) + _LEAST_CONTRAST
            return detail / (contrast + floor)

    def _local_mean(self, images: Tensor) -> Tensor:
        """Return the Gaussian mean [N, 1, H, W] over each pixel's neighbours and all channels."""
        return self.down @ images.mean(1, keepdim=True) @ self.across


class LogContrast(LocalContrast):
    """Local contrast normalisation of the log image, in which a shadow is only an offset."""

    def forward(self, images: Tensor) -> Tensor:
        """Resize `images`, take their logarithm, and normalise its local mean and contrast."""
        with without_autocast(images):
            images = stretched(images, self._size)
            offset = _LOG_OFFSET + _LOG_OFFSET_OF_MEAN * images.mean((1, 2, 3), keepdim=True)
            return super().forward((images.clamp(min=0) + offset).log())


def _gaussian_matrix(side: int) -> Tensor:
    """Return a matrix [side, side] that blurs one axis with a Gaussian. Its rows sum to 1."""
    places = torch.arange(side, dtype=torch.float32)
    weights = (
        -0.5 * ((places[:, None] - places) / max(1, _NEIGHBOURHOOD_SIGMA * side)).square()
    ).softmax(1)
    return weights.where(weights > 1e-9, 0)  # Subnormal numbers are slow on many processors.


def exposure_for(kind: Exposure, size: Sequence[int]) -> nn.Module:
    """Build the exposure normalisation layer `kind`, for a network whose input size is (H, W).

    For `none`, the layer is the identity.
    """
    if kind == "local":
        return LocalContrast(size)
    if kind == "log":
        return LogContrast(size)
    return Gain() if kind == "gain" else nn.Identity()
