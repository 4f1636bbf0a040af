"""Gaussian, defocus, motion and zoom blur, after Hendrycks and Dietterich (2019)."""

import math
from functools import lru_cache
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from scotopic.corruptions.base import Corruption
from scotopic.corruptions.separable import Taps, gaussian, mirrored, transposed
from scotopic.corruptions.streams import Streams


class Disc(NamedTuple):
    """The kernel of defocus blur: a disc's radius, and the σ of the Gaussian that softens it."""

    radius: float
    softening: float


class Motion(NamedTuple):
    """The kernel of motion blur: half a Gaussian of width `sigma`, 2·radius + 1 pixels long."""

    radius: int
    sigma: float


class Zooms(NamedTuple):
    """The magnifications that zoom blur averages: 1, 1 + step, ..., 1 + steps·step."""

    step: float
    steps: int


def _gaussian(images: Tensor, sigma: float, _: Streams) -> Tensor:
    """Blur `images` with a Gaussian whose standard deviation is `sigma` pixels."""
    return gaussian(images, sigma).clamp_(0, 1)


def _defocus(images: Tensor, disc: Disc, _: Streams) -> Tensor:
    """Blur `images` by convolving them with a disc.

    The kernel has up to 441 weights and is not separable, so the convolution uses the FFT.
    """
    height, width = images.shape[2:]
    border = len(_disc_kernel(disc)) // 2
    # Multiples of 16 transform fastest. What wraps around falls in the border, which is cut off.
    size = tuple(16 * math.ceil((side + 2 * border) / 16) for side in (height, width))
    spectrum = torch.fft.rfft2(mirrored(images, border), size)
    spectrum *= _disc_spectrum(disc, size, images.dtype, images.device)
    blurred: Tensor = torch.fft.irfft2(spectrum, size)[:, :, 2 * border :, 2 * border :]
    return blurred[:, :, :height, :width].clamp(0, 1)


@lru_cache
def _disc_kernel(disc: Disc) -> Tensor:
    """Return a disc-shaped kernel, softened by a Gaussian on a grid of at least 17×17.

    The two largest discs touch the mirrored edge of their grid, so their weights sum to 1.01, as
    they do in the benchmark.
    """
    half, softening_radius = (8, 1) if disc.radius <= 8 else (int(disc.radius), 2)
    squares = torch.arange(-half, half + 1) ** 2
    covered = (squares[:, None] + squares <= disc.radius**2).double()[None, None]
    kernel = gaussian(covered / covered.sum(), disc.softening, "mirror", softening_radius)[0, 0]
    used = kernel.any(0)
    return kernel[used][:, used]


@lru_cache(maxsize=16)
def _disc_spectrum(
    disc: Disc, size: tuple[int, int], dtype: torch.dtype, device: torch.device
) -> Tensor:
    """Return the Fourier transform of the disc kernel, padded with zeros to `size`."""
    spectrum: Tensor = torch.fft.rfft2(_disc_kernel(disc).to(device, dtype), size)
    return spectrum


def _motion(images: Tensor, motion: Motion, streams: Streams) -> Tensor:
    """Blur each image along a random direction within 45° of the horizontal."""
    angles = torch.deg2rad(-45 + 90 * streams.uniform())
    return directional_blur(images, angles, *motion).clamp_(0, 1)


def directional_blur(images: Tensor, angles: Tensor, radius: int, sigma: float) -> Tensor:
    """Blur each of `images` [N, C, H, W] in one direction, given by `angles` [N] in radians.

    The kernel is half a Gaussian, 2·radius + 1 pixels long. Edge pixels repeat outside the frame.
    """
    reach = 2 * radius
    distances = torch.arange(reach + 1, device=images.device)
    weights = torch.softmax(-(distances**2) / (2 * sigma**2), 0)
    down = (angles.sin() * distances[:, None]).round().long() + reach
    across = (angles.cos() * distances[:, None]).round().long() + reach
    padded = F.pad(images, [reach] * 4, mode="replicate").contiguous()
    per_image, _, per_row, _ = padded.stride()
    starts = torch.arange(len(images), device=images.device) * per_image + down * per_row + across
    # There is a window for every memory offset, so that each kernel weight needs only a block copy
    # instead of indexing single pixels.
    places = (len(images) - 1) * per_image + 2 * reach * (per_row + 1) + 1
    windows = padded.as_strided((places, *images.shape[1:]), (1, *padded.stride()[1:]))
    blurred, shifted = images.new_zeros(images.shape), images.new_empty(images.shape)
    for start, weight in zip(starts, weights, strict=True):
        blurred += torch.index_select(windows, 0, start, out=shifted).mul_(weight)
    return blurred


def _zoom(images: Tensor, zooms: Zooms, _: Streams) -> Tensor:
    """Average each image with copies of its centre at each magnification, starting from 1."""
    total = transposed(images).mul_(2)
    # The step is rounded as numpy.arange rounds it, which decides sizes that fall on a tie.
    step = (1 + zooms.step) - 1
    for index in range(1, zooms.steps + 1):
        vertical, horizontal = (
            _zoom_taps(size, 1 + index * step, images.dtype, images.device)
            for size in images.shape[2:]
        )
        total += horizontal(transposed(vertical(images)))
    return transposed(total).div_(zooms.steps + 2).clamp_(0, 1)


@lru_cache(maxsize=256)
def _zoom_taps(size: int, zoom: float, dtype: torch.dtype, device: torch.device) -> Taps:
    """Return the interpolation weights that magnify one image axis of length `size` by `zoom`.

    The middle size/zoom pixels are stretched linearly, with their end points aligned, and the
    middle `size` pixels of the result are kept.
    """
    crop = math.ceil(size / zoom)
    stretched = round(crop * zoom)
    kept = torch.arange(size).double()[:, None] + (stretched - size) // 2
    positions = (size - crop) // 2 + kept * (crop - 1) / max(stretched - 1, 1)
    sources = positions.long() + torch.arange(2)
    return Taps(sources.clamp(max=size - 1), 1 - (sources - positions).abs()).to(dtype, device)


GAUSSIAN_BLUR = Corruption(
    {
        "cifar": (0.4, 0.6, 0.7, 0.8, 1),
        "imagenet64": (0.5, 0.75, 1, 1.25, 1.5),
        "imagenet": (1, 2, 3, 4, 6),
    },
    _gaussian,
)

DEFOCUS_BLUR = Corruption(
    {
        "cifar": (Disc(0.3, 0.4), Disc(0.4, 0.5), Disc(0.5, 0.6), Disc(1, 0.2), Disc(1.5, 0.1)),
        "imagenet64": (Disc(0.5, 0.6), Disc(1, 0.1), Disc(1.5, 0.1), Disc(2.5, 0.01), Disc(3, 0.1)),
        "imagenet": (Disc(3, 0.1), Disc(4, 0.5), Disc(6, 0.5), Disc(8, 0.5), Disc(10, 0.5)),
    },
    _defocus,
)

MOTION_BLUR = Corruption(
    {
        "cifar": (Motion(6, 1), Motion(6, 1.5), Motion(6, 2), Motion(8, 2), Motion(9, 2.5)),
        "imagenet64": (*(Motion(10, sigma) for sigma in (1, 1.5, 2, 2.5)), Motion(12, 3)),
        "imagenet": (Motion(10, 3), Motion(15, 5), Motion(15, 8), Motion(15, 12), Motion(20, 15)),
    },
    _motion,
)

# Because of rounding, two of the benchmark's half-open ranges include their ends, 1.06 and 1.11.
_SMALL_ZOOMS = [Zooms(0.01, steps) for steps in (6, 11, 15, 20, 25)]

ZOOM_BLUR = Corruption(
    {
        "cifar": _SMALL_ZOOMS,
        "imagenet64": _SMALL_ZOOMS,
        "imagenet": (
            Zooms(0.01, 11),
            Zooms(0.01, 15),
            Zooms(0.02, 10),
            Zooms(0.02, 12),
            Zooms(0.03, 10),
        ),
    },
    _zoom,
)
