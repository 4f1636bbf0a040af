"""`night`: what a camera gives in less light.

The frames that users have are developed ones, after the camera's gain, tone curve and denoiser.
So this does not count photons as `sensor` does. Each image draws a light and a camera of its own.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import get_args

import torch.nn.functional as F
from torch import Tensor

from scotopic.corruptions.base import Corruption
from scotopic.corruptions.overlays import overlay_mask, without_overlays
from scotopic.corruptions.separable import gaussian
from scotopic.corruptions.streams import Streams
from scotopic.options.noise import Ladder

_TINY = 1e-6
_STEPS = 255
# An image whose lit parts are dimmer than this counts as one with a lower white. Its noise and
# its steps shrink with it, so that a dim 16-bit frame is not simply erased.
_DIM = 0.25
_SHOT_OVER_READ = 10  # The variance that white adds to the noise, over that of black.
_SHARPEST_SHADOW = 15


@dataclass(frozen=True)
class Night:
    """One severity. `uneven` scales the four that follow it, which are each a draw's upper end."""

    light: float  # The share of the image's mean that is left.
    noise: float  # Its deviation in black, as a share of white.
    uneven: float = 1
    tone: float = 0.7  # The logarithm of a gamma.
    shade: float = 1  # The deviation of the logarithm of a smooth field of light.
    shadow: float = 3  # The depth of a shadow with an edge, as a logarithm. Half have one.
    tint: float = 0.3  # The deviation of the logarithm of each channel's gain.
    haze: float = 0.5  # The share of the light that lifts black. As much may be cut from it.
    grey: float = 0.1  # The chance of an infrared camera, for colour images.
    smooth: float = 0.4  # The chance of a denoiser, or of a soft focus.


SEVERITIES = (
    Night(0.6, 0.003, uneven=0.4),
    Night(0.37, 0.004, uneven=0.6),
    Night(0.22, 0.005, uneven=0.8),
    Night(0.12, 0.006),
    Night(0.06, 0.007),
)

FITTED = 3  # The severity that --night-camera describes.


def severities_for(camera: Sequence[float] | None) -> tuple[Night, ...]:
    """`camera` is the light, the noise and the share of grey frames at the severity `FITTED`."""
    if camera is None:
        return SEVERITIES
    (light, noise, grey), usual = camera, SEVERITIES[FITTED - 1]
    power = math.log(light) / math.log(usual.light)
    return tuple(
        replace(one, light=one.light**power, noise=one.noise * noise / usual.noise, grey=grey)
        for one in SEVERITIES
    )


def less_light(
    camera: Sequence[float] | None = None, *, keep_overlays: bool = True
) -> Corruption[Night]:
    """Build the corruption. With `keep_overlays`, an information bar stays as bright as it was."""
    darken = _night_behind_overlays if keep_overlays else _night
    return Corruption(dict.fromkeys(get_args(Ladder), severities_for(camera)), darken)


def _night_behind_overlays(images: Tensor, night: Night, streams: Streams) -> Tensor:
    """Darken the scene alone, since a camera stamps its overlays on after the exposure."""
    mask = overlay_mask(images)
    if not mask.any():
        return _night(images, night, streams)
    return images.where(mask, _night(without_overlays(images, mask), night, streams))


def _night(images: Tensor, night: Night, streams: Streams) -> Tensor:
    light, haze, noise = _draws(streams, "camera", 3)
    mean = _mean(images).clamp(min=_TINY)
    white = (_mean(images.square()) / mean / _DIM).clamp(_TINY, 1)
    left = mean / white * night.light * _between(light, -0.25, 0.25).exp()
    black = _between(haze, -0.5, 1) * night.haze
    frames = _relit(images / white, night, streams)
    frames.mul_(left * (1 - black.clamp(min=0)) / _mean(frames).clamp(min=_TINY))
    deviation = night.noise * _between(noise, -1.5, 0.7).exp()
    spread = frames.mul(_SHOT_OVER_READ).add_(1).sqrt_().mul_(deviation)
    frames.add_(spread.mul_(streams.fork("noise").normal(*images.shape[1:]))).add_(left * black)
    return _developed(frames, night, streams).mul_(white)


def _relit(images: Tensor, night: Night, streams: Streams) -> Tensor:
    """Under another tone curve, and a light that varies across the frame and the channels."""
    tone, shade, shadow, edge, tint = _draws(streams, "light", 5)
    _, channels, height, width = images.shape
    smooth, edged = _fields(streams, (height, width)).split(1, dim=1)
    field = smooth * (shade * night.shade * night.uneven)
    depth = _between(shadow, -1, 1).clamp(min=0) * night.shadow * night.uneven
    field -= (edged * _between(edge, 0.2, 1) * _SHARPEST_SHADOW).tanh_().mul_(depth / 2)
    gains = streams.fork("tint").normal(channels, 1, 1) * tint * night.tint * night.uneven
    gamma = (_between(tone, -0.4, 1) * night.tone * night.uneven).exp()
    return images.clamp_(min=_TINY).log_().mul_(gamma).add_(field).add_(gains).exp_()


def _fields(streams: Streams, size: tuple[int, int]) -> Tensor:
    """Two smooth random fields for each image, [N, 2, H, W], of about unit deviation."""
    knots = streams.fork("fields").normal(2, 3, 3)
    fields: Tensor = F.interpolate(knots, size, mode="bilinear", align_corners=True)
    return fields


def _developed(frames: Tensor, night: Night, streams: Streams) -> Tensor:
    """Perhaps grey or smoothed, and rounded to eight bits."""
    grey, smooth = streams.fork("develop").uniform(2).unbind(1)
    if frames.shape[1] == 3 and len(rows := (grey < night.grey).nonzero()[:, 0]):
        red, green, blue = frames[rows].split(1, dim=1)
        frames[rows] = (red + green + blue) / 3
    if len(rows := (smooth < night.smooth).nonzero()[:, 0]):
        sigma = max(0.6, min(frames.shape[2:]) / 160)
        frames[rows] = gaussian(frames[rows], sigma, radius=math.ceil(1.5 * sigma))
    return frames.clamp_(0, 1).mul_(_STEPS).round_().div_(_STEPS)


def _draws(streams: Streams, purpose: str, count: int) -> tuple[Tensor, ...]:
    """Uniform numbers, each [N, 1, 1, 1]."""
    return streams.fork(purpose).uniform(count, 1, 1, 1).unbind(1)


def _between(uniform: Tensor, low: float, high: float) -> Tensor:
    return uniform * (high - low) + low


def _mean(images: Tensor) -> Tensor:
    """[N, 1, 1, 1]. Row by row, so that it is rounded the same way in every batch."""
    return images.mean(3).flatten(1).mean(1).view(-1, 1, 1, 1)


LESS_LIGHT = less_light()
