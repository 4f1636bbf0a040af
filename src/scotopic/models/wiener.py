"""`--denoise`: a Wiener filter that each image sets by its own noise."""

import math

import torch
from torch import Tensor, nn

from scotopic.models.autocast import without_autocast


class WienerFilter(nn.Module):
    """Images [N, C, H, W] of one shape, to the same with less noise.

    In a basis of cosines and principal colours, a coefficient whose usual power is S is multiplied
    by √(S/(S + σ²)). That gives a noisy image the spectrum of a clean one; the full Wiener gain
    blurs more, and classifies worse. σ² is the power that the image has beyond the usual in the
    finest detail of its weakest colour, so a clean image passes almost unchanged.
    """

    mean: Tensor
    colours: Tensor
    power: Tensor
    down: Tensor
    across: Tensor

    def __init__(self, channels: int, height: int, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(channels, 1, 1))
        self.register_buffer("colours", torch.eye(channels))  # A row each, the weakest first.
        self.register_buffer("power", torch.ones(channels, height, width))
        self.register_buffer("down", _cosines(height), persistent=False)
        self.register_buffer("across", _cosines(width), persistent=False)

    def fit(self, images: Tensor) -> None:
        """Learn what is usual from well-lit `images`."""
        self.mean.copy_(images.mean((0, 2, 3))[:, None, None])
        pixels = (images - self.mean).transpose(0, 1).flatten(1).double()
        self.colours.copy_(torch.linalg.eigh(pixels @ pixels.T).eigenvectors.T)
        self.power.copy_(self._coefficients(images).square().mean(0).clamp(min=1e-12))

    def forward(self, images: Tensor) -> Tensor:
        with without_autocast(images):  # Rounding would pass for noise.
            return self._filtered(images)

    def _filtered(self, images: Tensor) -> Tensor:
        coefficients, (_, height, width) = self._coefficients(images), self.power.shape
        beyond = coefficients[:, :1].square() - self.power[:1]
        noise = beyond[..., height // 2 :, width // 2 :].mean((2, 3), keepdim=True).clamp(min=0)
        kept = self.down.T @ (coefficients * (1 + noise / self.power).rsqrt()) @ self.across
        return _mixed(self.colours.T, kept) + self.mean

    def _coefficients(self, images: Tensor) -> Tensor:
        return self.down @ _mixed(self.colours, images - self.mean) @ self.across.T


def _mixed(colours: Tensor, images: Tensor) -> Tensor:
    return (colours @ images.flatten(2)).view_as(images)


def _cosines(size: int) -> Tensor:
    """The orthonormal DCT-II, with a frequency in each row."""
    places = torch.arange(size, dtype=torch.float64)
    basis = torch.cos(math.pi * places[:, None] * (places + 0.5) / size)
    return (basis / basis.square().sum(1, keepdim=True).sqrt()).float()
