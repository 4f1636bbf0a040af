"""Linear maps that act on the rows and the columns of an image separately: blurs and resizings.

Each new row is a weighted sum of a few old ones, which is what `embedding_bag` computes. It is
faster here than a convolution or a matrix product, and unlike them it rounds the same way in every
batch and is not lowered to 16 bits by autocast or TF32. Columns are rows of the transpose.
"""

from functools import lru_cache
from typing import Literal, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

# What lies left of a b c: "nearest" a a, "reflect" b a, "mirror" c b. The names are scipy's.
Edge = Literal["nearest", "reflect", "mirror"]


class Taps(NamedTuple):
    """For each of T new rows, the K old rows that it sums and their weights: both [T, K]."""

    sources: Tensor
    weights: Tensor

    def to(self, dtype: torch.dtype, device: torch.device) -> "Taps":
        return Taps(self.sources.to(device, torch.int32), self.weights.to(device, dtype))

    def __call__(self, images: Tensor) -> Tensor:
        """From `images` [N, C, H, W] to [N, C, T, W]."""
        count, channels, _, width = images.shape
        weights = self.weights.expand(count * channels, -1, -1).flatten(0, 1)
        summed = F.embedding_bag(
            self.among_all_rows(images),
            images.flatten(0, 2),
            mode="sum",
            per_sample_weights=weights,
        )
        return summed.view(count, channels, -1, width)

    def among_all_rows(self, images: Tensor) -> Tensor:
        """The sources as indices into the N·C·H rows of `images`: [N·C·T, K]."""
        count, channels, height, _ = images.shape
        tops = torch.arange(
            0, count * channels * height, height, dtype=torch.int32, device=images.device
        )
        return (tops.view(-1, 1, 1) + self.sources).flatten(0, 1)


def transposed(images: Tensor) -> Tensor:
    """A contiguous copy of `images` [N, C, H, W] as [N, C, W, H]."""
    count, channels, height, width = images.shape
    if not images.is_cpu:
        return images.mT.contiguous()
    # Shuffling channels that lie last in memory is torch's one vectorised transpose: 3× as fast.
    lines = images.reshape(1, count * channels, 1, height * width).permute(0, 3, 1, 2)
    shuffled = F.channel_shuffle(lines, height).permute(0, 2, 3, 1)
    return shuffled.reshape(count, channels, width, height).contiguous()


def inside(positions: Tensor, size: int, edge: Edge) -> Tensor:
    """The pixel of 0..size−1 that stands for each of `positions`, however far outside it lies."""
    if edge == "nearest" or size == 1:
        return positions.clamp(0, size - 1)
    if edge == "reflect":
        folded = positions % (2 * size)
        return torch.minimum(folded, 2 * size - 1 - folded)
    folded = positions % (2 * size - 2)
    return torch.minimum(folded, 2 * size - 2 - folded)


def mirrored(images: Tensor, reach: int) -> Tensor:
    """`images` [..., H, W] with a mirrored border, which may be wider than they are."""
    if reach < min(images.shape[-2:]):
        return F.pad(images, [reach] * 4, mode="reflect")
    for axis in (-1, -2):
        size = images.shape[axis]
        positions = torch.arange(-reach, size + reach, device=images.device)
        images = images.index_select(axis, inside(positions, size, "mirror"))
    return images


def bell(sigma: float, radius: int) -> Tensor:
    """A Gaussian's weights at −radius..radius, which sum to 1."""
    return torch.softmax(-(torch.arange(-radius, radius + 1).double() ** 2) / (2 * sigma**2), 0)


def gaussian(
    images: Tensor, sigma: float, edge: Edge = "nearest", radius: int | None = None
) -> Tensor:
    """Blur `images` [N, C, H, W] with a Gaussian that ends at `radius`: by default, 4σ."""
    radius = int(4 * sigma + 0.5) if radius is None else radius
    if radius == 0:
        return images
    for size in images.shape[2:]:
        taps = _gaussian_taps(size, sigma, radius, edge, images.dtype, images.device)
        images = transposed(taps(images))
    return images


@lru_cache(maxsize=64)
def _gaussian_taps(
    size: int, sigma: float, radius: int, edge: Edge, dtype: torch.dtype, device: torch.device
) -> Taps:
    sources = inside(torch.arange(size)[:, None] + torch.arange(-radius, radius + 1), size, edge)
    return Taps(sources, bell(sigma, radius).repeat(size, 1)).to(dtype, device)
