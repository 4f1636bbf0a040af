"""The `sensor` corruption: the same scene in less light, with the gain raised to make up for it."""

import math
from functools import lru_cache, partial
from typing import get_args

import torch
from torch import Tensor

from scotopic.corruptions.base import Corruption
from scotopic.corruptions.sensor.counts import binomial, poisson
from scotopic.corruptions.streams import Streams
from scotopic.options.noise import Ladder
from scotopic.options.sensor import Encoding, Sensor, input_photon_count, photon_ladder


def sensor_corruption(sensor: Sensor) -> Corruption[float]:
    """Build the corruption that simulates `sensor`.

    Its constants are the numbers of photons at white, which are the same for every ladder.
    """
    ladders = dict.fromkeys(get_args(Ladder), photon_ladder(sensor))
    return Corruption(ladders, partial(_expose, sensor), partial(_dim, sensor))


def to_linear(values: Tensor, encoding: Encoding) -> Tensor:
    """Convert `values` in 0..1 from `encoding` (linear or sRGB) to linear light."""
    if encoding == "linear":
        return values
    curved = (values + 0.055).div_(1.055).log_().mul_(2.4).exp_()  # Faster than pow.
    return torch.where(values <= 0.04045, values / 12.92, curved)


def from_linear(values: Tensor, encoding: Encoding) -> Tensor:
    """Convert `values` in 0..1 from linear light to `encoding` (linear or sRGB)."""
    if encoding == "linear":
        return values
    return torch.where(values <= 0.0031308, values * 12.92, 1.055 * values ** (1 / 2.4) - 0.055)


def _expose(sensor: Sensor, images: Tensor, photons: float, streams: Streams) -> Tensor:
    """Simulate capturing `images` [N, C, H, W] again, with `photons` photons in a white pixel.

    If `sensor` has a `gain`, the images are taken to have that camera's noise already, and only the
    missing noise is added. Otherwise they are taken to be free of noise.
    """
    if (current_photons := input_photon_count(sensor)) is not None:
        return _dim(sensor, images, current_photons, photons, streams)
    rates = _electrons(sensor, images, photons).clamp_(min=0).add_(sensor.dark_current)
    electrons = poisson(rates, streams.fork("photons"))
    electrons.add_(streams.fork("read").normal(*images.shape[1:]), alpha=sensor.read_noise)
    _add_row_noise(electrons, sensor.row_noise, streams)
    return _read_out(sensor, electrons, photons, images.dtype)


def _dim(
    sensor: Sensor, images: Tensor, current_photons: float, photons: float, streams: Streams
) -> Tensor:
    """Simulate a darker exposure of noisy frames, from `current_photons` at white to `photons`.

    Keeping each electron with probability p turns Poisson(λ) into Poisson(p·λ). This also scales
    read and row noise by p, and thins the dark current, so the missing part of each is added again.
    """
    kept = photons / current_photons
    lacking = 1 - kept**2
    measured = _electrons(sensor, images, current_photons).add_(sensor.dark_current)
    # Read noise hides the true count. So the nearest possible count is thinned and the remainder is
    # scaled, which keeps the mean. The resulting error in the variance is corrected when the new
    # read noise is added.
    counted = measured.round().clamp_(min=0)
    rest = measured.sub_(counted)
    electrons = binomial(counted, kept, streams.fork("photons")).add_(rest, alpha=kept)
    if sensor.read_noise:
        variance = rest.mul_(kept * (1 - kept)).add_(lacking * sensor.read_noise**2).clamp_(min=0)
        electrons += variance.sqrt_().mul_(streams.fork("read").normal(*images.shape[1:]))
    if sensor.dark_current:
        rates = torch.full_like(electrons, (1 - kept) * sensor.dark_current)
        electrons += poisson(rates, streams.fork("dark"))
    _add_row_noise(electrons, math.sqrt(lacking) * sensor.row_noise, streams)
    return _read_out(sensor, electrons, photons, images.dtype)


def _electrons(sensor: Sensor, images: Tensor, photons: float) -> Tensor:
    """Convert pixel values to float64 electron counts above black, with `photons` at white."""
    light = to_linear(images.double(), sensor.encoding) - sensor.black_level
    return light.mul_(photons / (1 - sensor.black_level))


def _add_row_noise(electrons: Tensor, sigma: float, streams: Streams) -> None:
    """Add a random offset with the standard deviation `sigma` to each row, in place."""
    if sigma:  # The channels of a row pass through one amplifier, and share its offset.
        electrons.add_(streams.fork("rows").normal(1, electrons.shape[2], 1), alpha=sigma)


def _read_out(sensor: Sensor, electrons: Tensor, photons: float, dtype: torch.dtype) -> Tensor:
    """Convert electrons to pixel values: apply gain and black level, clip, quantise and encode.

    `photons` is the number of electrons in a white pixel. `electrons` is overwritten.
    """
    # Cameras take the dark current's mean off with their black level. Its shot noise stays.
    gain = (1 - sensor.black_level) / photons
    values = electrons.sub_(sensor.dark_current).mul_(gain).add_(sensor.black_level).clamp_(0, 1)
    codes = values.mul_(2**sensor.bits - 1).round_().long()
    return _stored_values(sensor.bits, sensor.encoding).to(codes.device, dtype).take(codes)


@lru_cache(maxsize=8)
def _stored_values(bits: int, encoding: Encoding) -> Tensor:
    """Return a table of the encoded pixel value for each of the 2^bits linear sensor codes."""
    values = from_linear(torch.linspace(0, 1, 2**bits, dtype=torch.float64), encoding)
    values[-1] = 1  # The curve's constants miss white by one rounding error.
    return values
