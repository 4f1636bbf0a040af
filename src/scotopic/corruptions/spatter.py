"""Spatter, of water or mud, with the constants of Hendrycks and Dietterich (2019)."""

from typing import NamedTuple

from torch import Tensor

from scotopic.corruptions.base import Corruption
from scotopic.corruptions.colour import colours_like
from scotopic.corruptions.edges import UNIT, canny, distances, equalised
from scotopic.corruptions.separable import gaussian, mirrored
from scotopic.corruptions.streams import Streams

_TURQUOISE, _BROWN = (175, 238, 238), (63, 42, 20)


class Splashes(NamedTuple):
    """The constants that place the splashes of liquid on an image.

    A pixel is wet where Gaussian noise (`mean`, `std`), blurred by `sigma`, exceeds `threshold`.
    """

    mean: float
    std: float
    sigma: float
    threshold: float


class Water(NamedTuple):
    """The constants of a severity that adds shiny, translucent drops of water."""

    splashes: Splashes
    opacity: float


class Mud(NamedTuple):
    """The constants of a severity that adds brown mud, whose outline is blurred by `softening`."""

    splashes: Splashes
    softening: float


def _spatter(images: Tensor, liquid: Water | Mud, streams: Streams) -> Tensor:
    """Cover random patches of each image with water or mud, in place."""
    mean, std, sigma, threshold = liquid.splashes
    field = gaussian(streams.normal(1, *images.shape[2:]), sigma).mul_(std).add_(mean)
    wet = field > threshold
    if isinstance(liquid, Mud):
        cover = gaussian(wet.to(images.dtype), liquid.softening)
        cover *= cover >= 0.8
        return images.lerp_(colours_like([_BROWN], images), cover).clamp_(0, 1)
    depth = field.clamp_(max=1).mul_(255).int().mul_(wet)[:, 0]
    shine = (depth * relief(depth))[:, None].to(images.dtype)
    shine /= shine.amax((2, 3), keepdim=True).clamp_(min=1)
    return images.addcmul_(shine, colours_like([_TURQUOISE], images), value=liquid.opacity).clamp_(
        max=1
    )


def relief(depth: Tensor) -> Tensor:
    """Shade drops of water as if they were lit from one corner.

    The shading is the embossed distance from the drops' rims. `depth` and the result are 8-bit
    values, stored as int32 [N, H, W].
    """
    heights = equalised(_box_sum(distances(canny(depth, 50, 150), 20)) // (9 * UNIT))
    around = mirrored(heights, 1)
    embossed = (around[:, 2:, 2:] - around[:, :-2, :-2]).mul_(2).add_(heights)
    embossed.add_(around[:, 2:, 1:-1]).sub_(around[:, :-2, 1:-1])
    embossed.add_(around[:, 1:-1, 2:]).sub_(around[:, 1:-1, :-2])
    return (_box_sum(embossed.clamp_(0, 255)) / 9).round_().int()


def _box_sum(pictures: Tensor) -> Tensor:
    """Sum the 3×3 neighbourhood of each pixel, with a mirrored border."""
    around = mirrored(pictures, 1)
    tall = (around[:, :-2] + around[:, 1:-1]).add_(around[:, 2:])
    return (tall[:, :, :-2] + tall[:, :, 1:-1]).add_(tall[:, :, 2:])


SPATTER: Corruption[Water | Mud] = Corruption(
    {
        "cifar": (
            Water(Splashes(0.62, 0.1, 0.7, 0.7), 0.5),
            Water(Splashes(0.65, 0.1, 0.8, 0.7), 0.5),
            Water(Splashes(0.65, 0.3, 1, 0.69), 0.5),
            Mud(Splashes(0.65, 0.1, 0.7, 0.69), 0.6),
            Mud(Splashes(0.65, 0.1, 0.5, 0.68), 0.6),
        ),
        "imagenet64": (
            Water(Splashes(0.62, 0.1, 0.7, 0.7), 0.6),
            Water(Splashes(0.65, 0.1, 0.8, 0.7), 0.6),
            Water(Splashes(0.65, 0.3, 1, 0.69), 0.6),
            Mud(Splashes(0.65, 0.1, 0.7, 0.68), 0.6),
            Mud(Splashes(0.65, 0.1, 0.5, 0.67), 0.6),
        ),
        "imagenet": (
            Water(Splashes(0.65, 0.3, 4, 0.69), 0.6),
            Water(Splashes(0.65, 0.3, 3, 0.68), 0.6),
            Water(Splashes(0.65, 0.3, 2, 0.68), 0.5),
            Mud(Splashes(0.65, 0.3, 1, 0.65), 1.5),
            Mud(Splashes(0.67, 0.4, 1, 0.65), 1.5),
        ),
    },
    _spatter,
)
