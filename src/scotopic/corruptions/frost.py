"""Frost, with the constants of Hendrycks and Dietterich (2019) and a generated ice texture.

The benchmark overlays crops of six photographs on the image. Here a texture of feathery crystals is
drawn instead, and is given the mean colour and the contrast of one of those photographs.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from scotopic.corruptions.base import Corruption
from scotopic.corruptions.colour import colours_like
from scotopic.corruptions.fog import plasma
from scotopic.corruptions.streams import Streams

_SIDE = 512
_CRYSTALS, _BARBS = 2000, 12
_TINTS = (
    (78, 149, 166),
    (201, 205, 214),
    (201, 205, 214),
    (138, 153, 165),
    (112, 123, 135),
    (71, 95, 105),
)
_CONTRASTS = (17, 22, 22, 29, 43, 42)


class Frost(NamedTuple):
    """The constants of one severity: the weights of the image and the ice, and the ice's scale."""

    picture: float
    ice: float
    scale: float


def _frost(images: Tensor, frost: Frost, streams: Streams) -> Tensor:
    """Blend each image with a random crop of the ice texture, in a random tint and in place."""
    texture = _ice_texture(frost.scale, images.dtype, images.device)
    top, left, tint = streams.words(3).long().unbind(1)
    rows, columns = (
        (start[:, None] + torch.arange(size, device=images.device)) % len(texture)
        for start, size in zip((top, left), images.shape[2:], strict=True)
    )
    crops = texture[rows].gather(2, columns[:, None].expand(-1, images.shape[2], -1))[:, None]
    tint %= len(_TINTS)
    contrasts = images.new_tensor(_CONTRASTS)[tint, None, None, None] / 255
    ice = (crops.mul_(contrasts) + colours_like(_TINTS, images)[tint]).clamp_(0, 1)
    return images.mul_(frost.picture).add_(ice, alpha=frost.ice).clamp_(max=1)


@lru_cache(maxsize=8)
def _ice_texture(scale: float, dtype: torch.dtype, device: torch.device) -> Tensor:
    """Draw a square, tileable ice texture, and resize it by `scale`.

    Before it is resized, its mean is 0 and its standard deviation is 1.
    """
    streams = Streams.of(torch.arange(1), "frost")
    haze = plasma(streams.uniform(_SIDE**2) - 0.5, _SIDE, 1.4)[0]
    grain = streams.fork("grain").normal(_SIDE, _SIDE)[0]
    # These weights divide the contrast between fine and coarse detail as the photographs do.
    texture = _standardise(_standardise(_crystals()) + 1.1 * _standardise(haze) + 0.3 * grain)
    scaled = F.interpolate(texture[None, None], round(_SIDE * scale), mode="bilinear")
    return scaled[0, 0].to(device, dtype)


def _standardise(values: Tensor) -> Tensor:
    """Shift and scale the whole tensor to a mean of 0 and a standard deviation of 1."""
    return (values - values.mean()) / values.std()


def _crystals() -> Tensor:
    """Draw a tileable image of ice needles, each with barbs at 60° that shorten towards its tip.

    Points in the plane are represented as complex numbers.
    """
    draws = Streams.of(torch.arange(_CRYSTALS), "crystals").uniform(5).double()
    x, y, turn, length, glint = draws[:, :, None].unbind(1)
    roots = torch.complex(x, y) * _SIDE
    needles = torch.polar(8 + 45 * length**2, 2 * math.pi * turn)
    along = torch.arange(_BARBS) / _BARBS
    sides = torch.exp(1j * math.pi / 3 * (-1) ** torch.arange(_BARBS))
    starts = torch.cat([roots, roots + needles * along], 1)
    strokes = torch.cat([needles, needles * sides * 0.35 * (1 - along)], 1)
    points = starts[..., None] + strokes[..., None] * torch.linspace(0, 1, 64)
    pixels = (points.imag.floor().long() % _SIDE) * _SIDE + points.real.floor().long() % _SIDE
    light = (strokes.abs() / 64 * (0.2 + glint))[..., None].expand_as(pixels)
    drawn = pixels.flatten().bincount(light.flatten(), _SIDE**2).view(_SIDE, _SIDE)
    for axis in (0, 1):
        drawn = (drawn.roll(1, axis) + 4 * drawn + drawn.roll(-1, axis)) / 6
    return drawn.tanh()  # Crystals that cross hide one another.


_CIFAR = ((1, 0.2), (1, 0.3), (0.9, 0.4), (0.85, 0.4), (0.75, 0.45))
_IMAGENET64 = ((1, 0.3), (0.9, 0.4), (0.8, 0.45), (0.75, 0.5), (0.7, 0.55))
_IMAGENET = ((1, 0.4), (0.8, 0.6), (0.7, 0.7), (0.65, 0.7), (0.6, 0.75))

FROST = Corruption(
    {
        "cifar": [Frost(picture, ice, scale=0.2) for picture, ice in _CIFAR],
        "imagenet64": [Frost(picture, ice, scale=0.3) for picture, ice in _IMAGENET64],
        "imagenet": [Frost(picture, ice, scale=1) for picture, ice in _IMAGENET],
    },
    _frost,
)
