"""Describe the noise that is left after a camera has processed a photograph.

A camera smooths and compresses flat areas most, and those are where noise is measured. Near edges
and in textures, the fine noise is still there, and coarse colour noise hides among the scene's own
colours. So the measured spectrum is too low at both ends. Its middle frequencies are reliable, and
a nearly white spectrum at their level describes the picture as a whole much better.
"""

from dataclasses import replace

import numpy as np

from scotopic.tasks.restore.noisy.noise import SIDE, Array, Noise

# A camera's noise correlates by more than this, between pixels and between colours.
_CORRELATED = 0.4
_RADII = np.hypot(*np.indices((SIDE, SIDE)))
_MIDDLE = (_RADII >= 3) & (_RADII < 7) & (np.indices((SIDE, SIDE)).min(0) > 0)
_BLANK = 0.01  # Blocks with less than this share of the median power are clipped.
_QUIET, _ORDINARY = 0.2, 0.4  # Quantiles of the blocks' power.
_TEXTURED = 2.5  # Ordinary blocks with more than this times the quiet ones' power hold a scene.
_OVER_ORDINARY = 1.9  # The power to remove, as a multiple of that in the ordinary blocks.
_COLOUR_OVER_BRIGHTNESS = 1.5
_SLOPE = 0.4  # The power falls with this exponent of the frequency.


def is_from_camera(noise: Noise) -> bool:
    """Return whether `noise` is smoothed and shared by three colours, as in a processed photo."""
    if len(noise.levels) != 3 or min(noise.correlation) < _CORRELATED:
        return False
    return bool(noise.spectrum.mean((0, 1)).min() > _CORRELATED)


def with_hidden_noise(noise: Noise, blocks: Array) -> Noise:
    """Return a stronger and nearly white noise model for a photo that a camera has processed.

    `noise` was measured in the flattest of the DCT `blocks`, where the camera smoothed most of it
    away. The result takes its level from the middle frequencies of ordinary blocks instead.
    """
    channels = len(blocks)
    # The power of the brightness, without colour.
    powers = np.square(blocks[:, :, _MIDDLE].sum(0)).mean(1) / channels
    quiet, ordinary = np.quantile(powers[powers >= _BLANK * np.median(powers)], [_QUIET, _ORDINARY])
    level = _OVER_ORDINARY * min(ordinary, _TEXTURED * quiet)

    shared = np.full((channels, channels), 1 / channels)
    covariance = shared + _COLOUR_OVER_BRIGHTNESS * (np.eye(channels) - shared)
    falloff = (_RADII.clip(1) / _RADII[_MIDDLE].mean()) ** -_SLOPE
    spectrum = falloff[:, :, None, None] * covariance
    mean_power = spectrum[:, :, 0, 0].mean()
    # The measured dependence on the light is as uneven as the smoothing, so it counts only half.
    usual = np.median(noise.variances, axis=1, keepdims=True)
    variances = level * mean_power * np.sqrt(noise.variances / usual)
    return replace(
        noise,
        variances=variances.astype(np.float32),
        spectrum=(spectrum / mean_power).astype(np.float32),
        std=float(np.sqrt(level * mean_power)),
    )
