"""The `night` corruption, which simulates a camera's finished images in low light.

Most users' frames have already been through the camera's gain, tone curve and denoiser, so this
corruption does not count photons as `sensor` does. The lighting and the camera's properties are
drawn at random for each image.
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
# An image whose lit parts are dimmer than this is treated as having a lower white level. Its noise
# and its quantisation steps shrink with it, so that a dim 16-bit frame is not erased.
_DIM = 0.25
_SHOT_OVER_READ = 10  # The extra noise variance at white, as a multiple of the variance at black.
_SHARPEST_SHADOW = 15


@dataclass(frozen=True)
class Night:
    """The constants of one severity of `night`.

    `tone`, `shade`, `shadow` and `tint` are the upper limits of random draws, and `uneven`
    multiplies all four.
    """

    light: float  # The fraction of the image's mean brightness that remains.
    noise: float  # The standard deviation of the noise at black, as a fraction of white.
    uneven: float = 1
    tone: float = 0.7  # The logarithm of the tone curve's gamma.
    shade: float = 1  # The standard deviation of the logarithm of a smooth lighting field.
    # The depth of a sharp-edged shadow, as a logarithm. Half of the images get one.
    shadow: float = 3
    tint: float = 0.3  # The standard deviation of the logarithm of each channel's gain.
    # The black level rises by up to this fraction of the light, or falls by up to half of it.
    haze: float = 0.5
    grey: float = 0.1  # The probability that a colour image turns grey, as with an infrared camera.
    smooth: float = 0.4  # The probability of a blur, as from a denoiser or a soft focus.


SEVERITIES = (
    Night(0.6, 0.003, uneven=0.4),
    Night(0.37, 0.004, uneven=0.6),
    Night(0.22, 0.005, uneven=0.8),
    Night(0.12, 0.006),
    Night(0.06, 0.007),
)

FITTED = 3  # The severity that --night-camera describes.


def severities_for(camera: Sequence[float] | None) -> tuple[Night, ...]:
    """Return the constants for the severities 1 to 5, adapted to `camera` if it is given.

    `camera` is the value of --night-camera, which describes a real camera's night frames by three
    numbers: the fraction of the light that remains, the noise level, and the fraction of frames
    that are grey. The severity `FITTED` gets those values, and the others are scaled to match.
    """
    if camera is None:
        return SEVERITIES
    (light, noise, grey), default = camera, SEVERITIES[FITTED - 1]
    power = math.log(light) / math.log(default.light)
    return tuple(
        replace(
            night, light=night.light**power, noise=night.noise * noise / default.noise, grey=grey
        )
        for night in SEVERITIES
    )


def less_light(
    camera: Sequence[float] | None = None, *, keep_overlays: bool = True
) -> Corruption[Night]:
    """Build the `night` corruption, for `camera` as in `severities_for`.

    With `keep_overlays`, an information bar or a timestamp stays as bright as it was.
    """
    darken = _night_behind_overlays if keep_overlays else _night
    return Corruption(dict.fromkeys(get_args(Ladder), severities_for(camera)), darken)


def _night_behind_overlays(images: Tensor, night: Night, streams: Streams) -> Tensor:
    """Apply the `night` corruption, but leave any information bar or timestamp unchanged.

    A camera stamps these overlays on after the exposure, so they do not darken with the scene.
    """
    mask = overlay_mask(images)
    if not mask.any():
        return _night(images, night, streams)
    return images.where(mask, _night(without_overlays(images, mask), night, streams))


def _night(images: Tensor, night: Night, streams: Streams) -> Tensor:
    """Relight and darken `images`, add noise, and process them as a camera would."""
    light, haze, noise = _uniform_draws(streams, "camera", 3)
    mean = _mean(images).clamp(min=_TINY)
    white = (_mean(images.square()) / mean / _DIM).clamp(_TINY, 1)
    target_mean = mean / white * night.light * _between(light, -0.25, 0.25).exp()
    black = _between(haze, -0.5, 1) * night.haze
    frames = _relight(images / white, night, streams)
    frames.mul_(target_mean * (1 - black.clamp(min=0)) / _mean(frames).clamp(min=_TINY))
    deviation = night.noise * _between(noise, -1.5, 0.7).exp()
    noise_std = frames.mul(_SHOT_OVER_READ).add_(1).sqrt_().mul_(deviation)
    frames.add_(noise_std.mul_(streams.fork("noise").normal(*images.shape[1:]))).add_(
        target_mean * black
    )
    return _develop(frames, night, streams).mul_(white)


def _relight(images: Tensor, night: Night, streams: Streams) -> Tensor:
    """Apply a random tone curve, uneven lighting, a shadow and a colour tint, in place."""
    tone, shade, shadow, edge, tint = _uniform_draws(streams, "light", 5)
    _, channels, height, width = images.shape
    smooth, edged = _smooth_fields(streams, (height, width)).split(1, dim=1)
    field = smooth * (shade * night.shade * night.uneven)
    depth = _between(shadow, -1, 1).clamp(min=0) * night.shadow * night.uneven
    field -= (edged * _between(edge, 0.2, 1) * _SHARPEST_SHADOW).tanh_().mul_(depth / 2)
    gains = streams.fork("tint").normal(channels, 1, 1) * tint * night.tint * night.uneven
    gamma = (_between(tone, -0.4, 1) * night.tone * night.uneven).exp()
    return images.clamp_(min=_TINY).log_().mul_(gamma).add_(field).add_(gains).exp_()


def _smooth_fields(streams: Streams, size: tuple[int, int]) -> Tensor:
    """Draw two smooth random fields [N, 2, H, W] with a standard deviation of about 1."""
    knots = streams.fork("fields").normal(2, 3, 3)
    fields: Tensor = F.interpolate(knots, size, mode="bilinear", align_corners=True)
    return fields


def _develop(frames: Tensor, night: Night, streams: Streams) -> Tensor:
    """Imitate a camera's processing of `frames` in place, and return them.

    Some frames are turned grey and some are blurred, each at random. All are then clipped to 0..1
    and rounded to 8 bits.
    """
    grey, smooth = streams.fork("develop").uniform(2).unbind(1)
    if frames.shape[1] == 3 and len(rows := (grey < night.grey).nonzero()[:, 0]):
        red, green, blue = frames[rows].split(1, dim=1)
        frames[rows] = (red + green + blue) / 3
    if len(rows := (smooth < night.smooth).nonzero()[:, 0]):
        sigma = max(0.6, min(frames.shape[2:]) / 160)
        frames[rows] = gaussian(frames[rows], sigma, radius=math.ceil(1.5 * sigma))
    return frames.clamp_(0, 1).mul_(_STEPS).round_().div_(_STEPS)


def _uniform_draws(streams: Streams, purpose: str, count: int) -> tuple[Tensor, ...]:
    """Draw `count` uniform numbers for each image, as `count` tensors [N, 1, 1, 1]."""
    return streams.fork(purpose).uniform(count, 1, 1, 1).unbind(1)


def _between(uniform: Tensor, low: float, high: float) -> Tensor:
    """Map numbers that are uniform on 0..1 to the range from `low` to `high`."""
    return uniform * (high - low) + low


def _mean(images: Tensor) -> Tensor:
    """Return each image's mean [N, 1, 1, 1].

    The mean is taken row by row, so that it is rounded in the same way in every batch.
    """
    return images.mean(3).flatten(1).mean(1).view(-1, 1, 1, 1)


LESS_LIGHT = less_light()
