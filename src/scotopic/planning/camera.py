"""What the frames say of their camera, where the options give only its gain."""

import math
from typing import get_args

import numpy as np

from scotopic.corruptions.sensor import fit as sensor_fit
from scotopic.corruptions.sensor.estimate import NoiseEstimate
from scotopic.corruptions.sensor.frames import Frames
from scotopic.options.checks import Options
from scotopic.options.sensor import Encoding

_ALIKE = math.log(1.3)  # Two estimates of one gain differ by less.
_VALUES_OF_EACH, _FRAMES = 2**14, 16


def estimate_for(frames: Frames, fields: Options, averaged: float) -> NoiseEstimate:
    """If a gain is among the sensor's `fields`, under the encoding that gives that gain."""

    def under(encoding: Encoding | None) -> NoiseEstimate:
        black = fields.get("black_level")
        return sensor_fit.estimate_noise(frames, encoding=encoding, black_level=black)

    best, gain = under(fields.get("encoding")), fields.get("gain")
    if gain is None or "encoding" in fields or pixels_meant(gain, best, averaged):
        return best
    others = (under(one) for one in get_args(Encoding) if one != best.encoding)
    return next((one for one in others if pixels_meant(gain, one, averaged)), best)


def is_same_gain(first: float | None, second: float | None) -> bool:
    return bool(first and second and abs(math.log(first / second)) < _ALIKE)


def pixels_meant(gain: float, estimate: NoiseEstimate, averaged: float) -> float | None:
    """1 if `gain` is the estimate's, `averaged` if it is that of resized pixels, or None."""
    if estimate.gain is None:
        return None
    distances = {one: abs(math.log(gain * one / estimate.gain)) for one in (1, averaged)}
    nearest = min(distances, key=distances.__getitem__)
    return nearest if is_same_gain(gain * nearest, estimate.gain) else None


def usual_encoding(frames: Frames) -> Encoding | None:
    """8-bit pictures are sRGB, and deeper ones that are not colour are counts. Else None."""
    some = [np.ravel(one)[:_VALUES_OF_EACH] for one in frames[:_FRAMES]]
    if (np.diff(np.unique(np.concatenate(some))) > 1 / 256).all():
        return "srgb"
    return None if len(frames[0]) == 3 else "linear"
