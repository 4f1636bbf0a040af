"""Snow, with the constants of Hendrycks and Dietterich (2019)."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from scotopic.corruptions.base import Corruption
from scotopic.corruptions.blur import directional_blur
from scotopic.corruptions.colour import grey
from scotopic.corruptions.streams import Streams


class Snowfall(NamedTuple):
    """The constants of one severity of snow.

    Flakes lie where Gaussian noise (`mean`, `std`), magnified by `zoom`, reaches `threshold`.
    `radius` and `sigma` set their motion blur. `blend` is the weight of the image against a
    whitened copy of it.
    """

    mean: float
    std: float
    zoom: float
    threshold: float
    radius: int
    sigma: float
    blend: float


def _snow(images: Tensor, fall: Snowfall, streams: Streams) -> Tensor:
    """Whiten the images in place, and add motion-blurred flakes and their rotation by 180°."""
    height, width = images.shape[2:]
    field = fall.mean + fall.std * streams.normal(1, height, width).to(images.dtype)
    field = magnify_centre(field, fall.zoom)
    flakes = field.where(field >= fall.threshold, 0).clamp(max=1)
    angles = torch.deg2rad(-135 + 90 * streams.fork("angle").uniform())
    flakes = directional_blur(flakes, angles, fall.radius, fall.sigma)
    whitened = torch.maximum(images, 1.5 * grey(images) + 0.5)
    picture = images.mul_(fall.blend).add_(whitened.mul_(1 - fall.blend))
    return picture.add_(flakes).add_(flakes.flip(2, 3)).clamp_(0, 1)


def _centre_crop(images: Tensor, height: int, width: int) -> Tensor:
    top, left = (images.shape[2] - height) // 2, (images.shape[3] - width) // 2
    return images[:, :, top : top + height, left : left + width]


def magnify_centre(images: Tensor, zoom: float) -> Tensor:
    """Enlarge the centre of `images` [N, C, H, W] bilinearly by `zoom`, keeping their size."""
    height, width = images.shape[2:]
    crop = _centre_crop(images, math.ceil(height / zoom), math.ceil(width / zoom))
    size = [round(side * zoom) for side in crop.shape[2:]]
    return _centre_crop(
        F.interpolate(crop, size, mode="bilinear", align_corners=True), height, width
    )


_CIFAR = (
    Snowfall(0.1, 0.2, 1, 0.6, 8, 3, 0.95),
    Snowfall(0.1, 0.2, 1, 0.5, 10, 4, 0.9),
    Snowfall(0.15, 0.3, 1.75, 0.55, 10, 4, 0.9),
    Snowfall(0.25, 0.3, 2.25, 0.6, 12, 6, 0.85),
    Snowfall(0.3, 0.3, 1.25, 0.65, 14, 12, 0.8),
)

SNOW = Corruption(
    {
        "cifar": _CIFAR,
        "imagenet64": [
            fall._replace(blend=blend)
            for fall, blend in zip(_CIFAR, (0.8, 0.8, 0.7, 0.65, 0.6), strict=True)
        ],
        "imagenet": (
            Snowfall(0.1, 0.3, 3, 0.5, 10, 4, 0.8),
            Snowfall(0.2, 0.3, 2, 0.5, 12, 4, 0.7),
            Snowfall(0.55, 0.3, 4, 0.9, 12, 8, 0.7),
            Snowfall(0.55, 0.3, 4.5, 0.85, 12, 8, 0.65),
            Snowfall(0.55, 0.3, 2.5, 0.85, 12, 12, 0.55),
        ),
    },
    _snow,
)
