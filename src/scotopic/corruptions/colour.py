"""Brightness, contrast and saturation, with the constants of Hendrycks and Dietterich (2019).

Three channels are RGB. The benchmark edits HSV; hue never changes, so it need not be computed:
each channel keeps its place between the pixel's largest channel, V, and its smallest.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from scotopic.corruptions.base import Corruption
from scotopic.corruptions.streams import Streams
from scotopic.errors import InputError

_LUMA = (0.299, 0.587, 0.114)  # ITU-R BT.601


class Saturation(NamedTuple):
    """A change of the HSV saturation S to factor·S + offset."""

    factor: float
    offset: float = 0


def grey(images: Tensor) -> Tensor:
    """Convert `images` [N, C, H, W] to grey [N, 1, H, W]: the luma of RGB, or else the mean."""
    if images.shape[1] != 3:
        return images.mean(1, keepdim=True)
    return (images * images.new_tensor(_LUMA)[:, None, None]).sum(1, keepdim=True)


def colours_like(colours: Sequence[Sequence[int]], images: Tensor) -> Tensor:
    """Convert K 8-bit RGB `colours` to a tensor in 0..1 that broadcasts against `images`.

    The result is [K, 3, 1, 1] for RGB images. For other images it is the luma, [K, 1, 1, 1].
    """
    rgb = images.new_tensor(colours)[:, :, None, None] / 255
    return rgb if images.shape[1] == 3 else grey(rgb)


def _brightness(images: Tensor, lift: float, _: Streams) -> Tensor:
    """Brighten `images` in place, by adding `lift` to the HSV value V of each pixel, up to 1.

    Unless the images are RGB, each channel is treated as a separate grey image.
    """
    if images.shape[1] != 3:
        return images.add_(lift).clamp_(max=1)
    value = images.amax(1, keepdim=True)
    lifted = (value + lift).clamp_(max=1)
    # Counting down from V lets black, which has no hue, become grey.
    images.sub_(value).div_(value.clamp_(min=torch.finfo(images.dtype).tiny))
    return images.add_(1).mul_(lifted)


def _contrast(images: Tensor, factor: float, _: Streams) -> Tensor:
    """Lower the contrast in place: scale each channel's deviations from its mean by `factor`."""
    means = images.mean((2, 3), keepdim=True)
    return images.mul_(factor).add_(means, alpha=1 - factor).clamp_(max=1)


def _saturate(images: Tensor, change: Saturation, _: Streams) -> Tensor:
    """Change the HSV saturation S of each pixel to min(factor·S + offset, 1), in place.

    S·V is the difference between the pixel's largest and smallest channels.
    """
    value = images.amax(1, keepdim=True)
    spread = value - images.amin(1, keepdim=True)
    new_spread = torch.minimum((spread * change.factor).add_(value, alpha=change.offset), value)
    positions = images.sub_(value).div_(spread.clamp(min=torch.finfo(images.dtype).tiny))
    positions[:, 1:] += spread.sign_().sub_(1)  # HSV gives grey the hue 0, so an offset reddens it.
    return positions.mul_(new_spread).add_(value)


def _check_rgb(shape: Sequence[int]) -> None:
    """Raise InputError unless images of `shape` (C, H, W) have three channels."""
    if shape[0] != 3:
        raise InputError(
            f"saturate needs colour images, with three channels (RGB), but these have {shape[0]}. "
            "Choose another corruption."
        )


BRIGHTNESS = Corruption(
    {
        "cifar": (0.05, 0.1, 0.15, 0.2, 0.3),
        "imagenet64": (0.1, 0.2, 0.3, 0.4, 0.5),
        "imagenet": (0.1, 0.2, 0.3, 0.4, 0.5),
    },
    _brightness,
)

CONTRAST = Corruption(
    {
        "cifar": (0.75, 0.5, 0.4, 0.3, 0.15),
        "imagenet64": (0.4, 0.3, 0.2, 0.1, 0.05),
        "imagenet": (0.4, 0.3, 0.2, 0.1, 0.05),
    },
    _contrast,
)

_PALER = (Saturation(0.3), Saturation(0.1))

SATURATE = Corruption(
    {
        "cifar": (*_PALER, Saturation(1.5), Saturation(2, 0.1), Saturation(2.5, 0.2)),
        "imagenet64": (*_PALER, Saturation(2), Saturation(5, 0.1), Saturation(30, 0.2)),
        "imagenet": (*_PALER, Saturation(2), Saturation(5, 0.1), Saturation(20, 0.2)),
    },
    _saturate,
    check=_check_rgb,
)
