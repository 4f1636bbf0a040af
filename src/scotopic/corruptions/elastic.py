"""The elastic transform, with the constants of Hendrycks and Dietterich (2019)."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from scotopic.corruptions.base import Corruption
from scotopic.corruptions.separable import gaussian, gaussian_weights, transposed
from scotopic.corruptions.streams import Streams

_MAX_RADIUS_WITHOUT_FFT = 40


class Elastic(NamedTuple):
    """The constants of one severity, as fractions of the image's shorter side.

    `alpha` scales the displacement of the pixels, `sigma` is the width of the Gaussian that smooths
    it, and `jitter` is the farthest that the affine map moves a control point along each axis.
    """

    alpha: float
    sigma: float
    jitter: float


def _elastic(images: Tensor, elastic: Elastic, streams: Streams) -> Tensor:
    """Apply a random affine map, and then a smooth random displacement of each pixel."""
    height, width = images.shape[2:]
    alpha, sigma, jitter = (share * min(height, width) for share in elastic)
    if jitter:
        moves = (2 * streams.fork("affine").uniform(3, 2).to(images.dtype) - 1) * jitter
        images = affine_warp(images, moves)
    if alpha:
        noise = streams.uniform(2, height, width).to(images.dtype).sub_(0.5).mul_(2 * alpha)
        images = displaced(images, smoothed(noise, sigma))
    return images.clamp_(0, 1)


def smoothed(noise: Tensor, sigma: float) -> Tensor:
    """Blur `noise` [N, C, H, W] with a Gaussian cut off at 3σ, reflecting it at the edges."""
    radius = int(3 * sigma + 0.5)
    if radius <= _MAX_RADIUS_WITHOUT_FFT:
        return gaussian(noise, sigma, "reflect", radius)
    # σ grows with the image, so direct convolution would take cubic time. A reflected signal is
    # periodic, so the FFT gives the same result.
    for size in reversed(noise.shape[2:]):
        wrapped = torch.arange(-radius, radius + 1) % (2 * size)
        gains = torch.fft.rfft(wrapped.bincount(gaussian_weights(sigma, radius), 2 * size)).real
        spectrum = torch.fft.rfft(torch.cat([noise, noise.flip(3)], 3)).mul_(gains.to(noise))
        noise = transposed(torch.fft.irfft(spectrum)[..., :size])
    return noise


def affine_warp(images: Tensor, moves: Tensor) -> Tensor:
    """Warp `images` by the affine map that moves three corners of a central square by `moves`.

    `moves` is [N, 3, 2], and holds the (x, y) offset of each corner in pixels.
    """
    height, width = images.shape[2:]
    corners = moves.new_tensor([[1, 1], [1, -1], [-1, -1]]) * max(min(height, width) // 3, 1)
    centre = moves.new_tensor([width // 2, height // 2])
    # Each output pixel looks up its source, so solve for the map from moved corners to unmoved.
    moved = F.pad(corners + moves, [0, 1], value=1)
    sources = (corners + centre) * 2 / moves.new_tensor([width - 1, height - 1]).clamp(min=1) - 1
    solution = torch.linalg.solve_ex(moved, sources.expand_as(moves).clone()).result
    by_x, by_y, constant = solution[..., None, None].unbind(1)
    x, y = _coordinates(images)
    grid = by_x * (x - width // 2) + (by_y * (y - height // 2) + constant)
    return _sample(images, grid, align_corners=True)


def displaced(images: Tensor, shifts: Tensor) -> Tensor:
    """Resample `images`, taking each pixel from the position that is `shifts` away from it.

    `shifts` is [N, 2, H, W], holds (x, y) offsets in pixels, and is overwritten.
    """
    for shift, place in zip(shifts.unbind(1), _coordinates(images), strict=True):
        shift.add_(place + 0.5).mul_(2 / len(place)).sub_(1)
    return _sample(images, shifts, align_corners=False)


def _coordinates(images: Tensor) -> tuple[Tensor, Tensor]:
    """Return the pixel coordinates x [W] and y [H, 1] of `images`."""
    y, x = (torch.arange(n, dtype=images.dtype, device=images.device) for n in images.shape[2:])
    return x, y[:, None]


def _sample(images: Tensor, grid: Tensor, *, align_corners: bool) -> Tensor:
    """Interpolate `images` bilinearly at `grid` [N, 2, H, W], mirroring them at the border.

    With `align_corners` the mirror lies at the centres of the edge pixels. Otherwise it lies at
    their outer sides.
    """
    return F.grid_sample(images, grid.permute(0, 2, 3, 1), "bilinear", "reflection", align_corners)


# The benchmark multiplies these fractions by 244 pixels, although its images have 224.
_IMAGENET = (
    (2, 0.7, 0.1),
    (2, 0.08, 0.2),
    (0.05, 0.01, 0.02),
    (0.07, 0.01, 0.02),
    (0.12, 0.01, 0.02),
)

ELASTIC_TRANSFORM = Corruption(
    {
        "cifar": (
            Elastic(0, 0, 0.08),
            Elastic(0.05, 0.2, 0.07),
            Elastic(0.08, 0.06, 0.06),
            Elastic(0.1, 0.04, 0.05),
            Elastic(0.1, 0.03, 0.03),
        ),
        "imagenet64": (
            Elastic(0, 0, 0.08),
            Elastic(0.05, 0.3, 0.06),
            Elastic(0.1, 0.08, 0.06),
            Elastic(0.1, 0.03, 0.03),
            Elastic(0.16, 0.03, 0.02),
        ),
        "imagenet": [Elastic(*(share * 244 / 224 for share in shares)) for shares in _IMAGENET],
    },
    _elastic,
)
