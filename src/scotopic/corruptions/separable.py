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

# How an image is extended past its edge, with SciPy's names. To the left of the pixels a b c,
# "nearest" puts a a, "reflect" puts b a, and "mirror" puts c b.
Edge = Literal["nearest", "reflect", "mirror"]


class Taps(NamedTuple):
    """A linear filter that computes each output row as a weighted sum of K input rows.

    For T output rows, `sources` [T, K] holds the indices of the input rows, and `weights` [T, K]
    holds their weights.
    """

    sources: Tensor
    weights: Tensor

    def to(self, dtype: torch.dtype, device: torch.device) -> "Taps":
        """Return the filter on `device`, with its weights in `dtype` and its indices in int32."""
        return Taps(self.sources.to(device, torch.int32), self.weights.to(device, dtype))

    def __call__(self, images: Tensor) -> Tensor:
        """Filter the rows of `images` [N, C, H, W], and return [N, C, T, W]."""
        count, channels, _, width = images.shape
        weights = self.weights.expand(count * channels, -1, -1).flatten(0, 1)
        summed = F.embedding_bag(
            self.flat_sources(images),
            images.flatten(0, 2),
            mode="sum",
            per_sample_weights=weights,
        )
        return summed.view(count, channels, -1, width)

    def flat_sources(self, images: Tensor) -> Tensor:
        """Return `sources` as indices [N·C·T, K] into all N·C·H rows of `images`."""
        count, channels, height, _ = images.shape
        tops = torch.arange(
            0, count * channels * height, height, dtype=torch.int32, device=images.device
        )
        return (tops.view(-1, 1, 1) + self.sources).flatten(0, 1)


def transposed(images: Tensor) -> Tensor:
    """Return a contiguous copy of `images` [N, C, H, W] with the shape [N, C, W, H]."""
    count, channels, height, width = images.shape
    if not images.is_cpu:
        return images.mT.contiguous()
    # A channels-last shuffle is torch's only vectorised transpose, and is three times as fast.
    lines = images.reshape(1, count * channels, 1, height * width).permute(0, 3, 1, 2)
    shuffled = F.channel_shuffle(lines, height).permute(0, 2, 3, 1)
    return shuffled.reshape(count, channels, width, height).contiguous()


def fold_positions(positions: Tensor, size: int, edge: Edge) -> Tensor:
    """Map `positions`, however far outside, to pixels in 0..size−1 by the boundary rule `edge`."""
    if edge == "nearest" or size == 1:
        return positions.clamp(0, size - 1)
    if edge == "reflect":
        folded = positions % (2 * size)
        return torch.minimum(folded, 2 * size - 1 - folded)
    folded = positions % (2 * size - 2)
    return torch.minimum(folded, 2 * size - 2 - folded)


def mirrored(images: Tensor, border: int) -> Tensor:
    """Pad `images` [..., H, W] with a mirrored `border`, which may be wider than they are."""
    if border < min(images.shape[-2:]):
        return F.pad(images, [border] * 4, mode="reflect")
    for axis in (-1, -2):
        size = images.shape[axis]
        positions = torch.arange(-border, size + border, device=images.device)
        images = images.index_select(axis, fold_positions(positions, size, "mirror"))
    return images


def gaussian_weights(sigma: float, radius: int) -> Tensor:
    """Return the weights of a Gaussian at −radius..radius, normalised to sum to 1."""
    return torch.softmax(-(torch.arange(-radius, radius + 1).double() ** 2) / (2 * sigma**2), 0)


def gaussian(
    images: Tensor, sigma: float, edge: Edge = "nearest", radius: int | None = None
) -> Tensor:
    """Blur `images` [N, C, H, W] with a Gaussian that is cut off at `radius`, by default 4σ.

    `edge` is the rule for extending the images past their borders. If the radius is 0, `images`
    itself is returned instead of a copy.
    """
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
    """Return the filter that blurs an axis of length `size` with a Gaussian."""
    sources = fold_positions(
        torch.arange(size)[:, None] + torch.arange(-radius, radius + 1), size, edge
    )
    return Taps(sources, gaussian_weights(sigma, radius).repeat(size, 1)).to(dtype, device)
