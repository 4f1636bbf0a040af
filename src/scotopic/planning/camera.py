"""Infer a camera's noise and encoding from its frames, consistently with any given gain."""

import math
from typing import get_args

import numpy as np

from scotopic.corruptions.sensor import fit as sensor_fit
from scotopic.corruptions.sensor.estimate import NoiseEstimate
from scotopic.corruptions.sensor.frames import Frames
from scotopic.options.checks import Options
from scotopic.options.sensor import Encoding

# Two estimates of the same gain differ by less than this log ratio.
_GAIN_TOLERANCE = math.log(1.3)
_VALUES_PER_FRAME, _SAMPLE_FRAMES = 2**14, 16


def estimate_for(frames: Frames, fields: Options, averaged: float) -> NoiseEstimate:
    """Estimate the noise of `frames`, given the `Sensor` `fields` that the user has set.

    If they include a gain but no encoding, prefer the encoding under which the estimate matches
    that gain. `averaged` is the number of camera pixels that one resized pixel averages.
    """

    def estimate_with(encoding: Encoding | None) -> NoiseEstimate:
        black = fields.get("black_level")
        return sensor_fit.estimate_noise(frames, encoding=encoding, black_level=black)

    best, gain = estimate_with(fields.get("encoding")), fields.get("gain")
    if gain is None or "encoding" in fields or pixels_meant(gain, best, averaged):
        return best
    others = (estimate_with(name) for name in get_args(Encoding) if name != best.encoding)
    return next((estimate for estimate in others if pixels_meant(gain, estimate, averaged)), best)


def is_same_gain(first: float | None, second: float | None) -> bool:
    """Return whether both gains are known and agree to within a factor of 1.3."""
    return bool(first and second and abs(math.log(first / second)) < _GAIN_TOLERANCE)


def pixels_meant(gain: float, estimate: NoiseEstimate, averaged: float) -> float | None:
    """Return how many camera pixels make up the pixel to which the user's `gain` refers.

    The result is 1 if `gain` matches the gain that `estimate` measured in the original frames. It
    is `averaged` if `gain` matches that of resized pixels, which each average that many camera
    pixels. It is None if neither matches, or if no gain could be measured.
    """
    if estimate.gain is None:
        return None
    distances = {factor: abs(math.log(gain * factor / estimate.gain)) for factor in (1, averaged)}
    nearest = min(distances, key=distances.__getitem__)
    return nearest if is_same_gain(gain * nearest, estimate.gain) else None


def usual_encoding(frames: Frames) -> Encoding | None:
    """Guess the encoding of `frames` from their bit depth and channels.

    Return "srgb" for 8-bit values, "linear" for deeper images that are not in colour, and None for
    deeper colour images, which could be either.
    """
    samples = [np.ravel(frame)[:_VALUES_PER_FRAME] for frame in frames[:_SAMPLE_FRAMES]]
    if (np.diff(np.unique(np.concatenate(samples))) > 1 / 256).all():
        return "srgb"
    return None if len(frames[0]) == 3 else "linear"
