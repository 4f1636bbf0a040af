"""Filter a movie whose noise is white with unit variance, by local low-rank approximation.

In each patch, the filter keeps the spatial components that are stronger than pure noise could
make them, and applies a Wiener filter to each component's trace. It does so first on a binned copy,
which finds faint changes over large areas, and then on what remains at finer scales.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional


class Scale(NamedTuple):
    """The settings of one resolution level of the filter.

    The blurs are used only to find the components, and are not applied to the result.
    """

    binning: int  # The side of the squares of pixels that are summed into one.
    patch: int  # The side of a patch, in binned pixels. Patches overlap by half.
    time_blur: int  # The standard deviation of a Gaussian blur over time, in frames.
    space_blur: float  # The same over space, in binned pixels.


PYRAMIDS = (  # Successive passes alternate between these sequences of scales.
    (Scale(4, 8, 1, 0), Scale(1, 4, 2, 0.5)),
    (Scale(8, 4, 1, 0), Scale(2, 8, 2, 0.4), Scale(1, 4, 3, 0.5)),
)

# The factor by which a component must exceed the noise, whose level is only an estimate.
_MARGIN = 1.05
# The width of the bands over which a trace's power is averaged, in log frequency.
_BAND_WIDTH = 0.2


class Filtered(NamedTuple):
    """The result of the low-rank filter: the estimated signal, and what it smoothed away."""

    estimate: Tensor
    # What the Wiener filter took from the finest components' traces, such as a fast rise.
    smoothed_away: Tensor


def low_rank_filter(movie: Tensor, scales: Sequence[Scale]) -> Filtered:
    """Estimate the signal in `movie` [T, H, W], whose noise must be white with unit variance.

    `scales` are applied in order, from the coarsest to a last one with a binning of 1.
    """
    estimate = torch.zeros_like(movie)
    for scale in scales[:-1]:
        # Dividing a bin's sum by its side keeps the noise's variance at 1.
        binned = functional.avg_pool2d(
            movie - estimate, scale.binning, ceil_mode=True, divisor_override=scale.binning
        )
        coarse = _filter_patches(binned, scale).estimate / scale.binning
        down, across = (_enlarging_matrix(size, scale.binning) for size in movie.shape[1:])
        estimate += down @ (coarse @ across.T)
    finest = _filter_patches(movie - estimate, scales[-1])
    return Filtered(estimate.add_(finest.estimate), finest.smoothed_away)


def wiener_filter(traces: Tensor) -> Tensor:
    """Denoise `traces` [..., T] with a Wiener filter that is estimated from each one's spectrum.

    Their noise must be white, with unit variance.
    """
    length = traces.shape[-1]
    if not traces.numel():
        return traces
    spectrum = torch.fft.rfft(torch.cat([traces, traces.flip(-1)], -1), norm="ortho")
    averaging, spreading = _bands(length)
    power = (spectrum.real.square() + spectrum.imag.square()) @ averaging
    gain = (1 - 1 / power).clamp_min(0) @ spreading
    filtered: Tensor = torch.fft.irfft(spectrum * gain, norm="ortho")
    return filtered[..., :length]


@lru_cache(32)
def blur_matrix(size: int, deviation: float) -> Tensor:
    """Return the matrix [size, size] that applies a Gaussian blur along one axis."""
    if not deviation:
        return torch.eye(size)
    distances = (torch.arange(size)[:, None] - torch.arange(size)) / deviation
    weights = torch.exp(-distances.square() / 2) * (distances.abs() < 5)
    return weights / weights.sum(1, keepdim=True)


def blur_frames(movie: Tensor, deviation: float) -> Tensor:
    """Blur the last two axes of `movie` with a Gaussian whose σ is `deviation` pixels."""
    down, across = (blur_matrix(size, deviation) for size in movie.shape[-2:])
    return down @ (movie @ across.T)


def _filter_patches(movie: Tensor, scale: Scale) -> Filtered:
    """Apply the low-rank filter to the patches of `movie` [T, H, W] at a single `scale`.

    Four grids of patches, half a patch apart, are filtered, and their results are blended.
    """
    length, height, width = movie.shape
    side, half = scale.patch, scale.patch // 2
    rows, columns = (math.ceil((size + half) / side) for size in (height, width))
    padded = movie.new_zeros(rows * side + half, columns * side + half, length)
    inner = (slice(half, half + height), slice(half, half + width))
    padded[inner] = movie.flatten(1).T.contiguous().view(height, width, length)
    blurred = padded @ _time_blur(length, scale.time_blur)
    taper = torch.sin((torch.arange(side) + 0.5) * math.pi / side).square()
    window = torch.outer(taper, taper).view(-1, 1)  # The four grids' windows add up to 1.

    def grid(array: Tensor, top: int, left: int) -> Tensor:
        part = array[top : top + rows * side, left : left + columns * side]
        return part.view(rows, side, columns, side, -1).transpose(1, 2)

    result = padded.new_zeros(*padded.shape[:2], 2 * length)
    # One row of patches at a time stays in the processor's cache.
    for corner in product((0, half), repeat=2):
        grids = (grid(array, *corner) for array in (padded, blurred, result))
        for patches, blurred_patches, target in zip(*grids, strict=True):
            components, kept = _components(blurred_patches.flatten(1, 2), length, scale)
            traces = components.mT @ patches.flatten(1, 2)
            smooth = traces.index_put((kept,), wiener_filter(traces[kept]))
            both = torch.cat([smooth, traces - smooth], 2)
            target += ((components * window) @ both).view_as(target)
    frames = result.flatten(0, 1).T.contiguous().view(-1, *result.shape[:2])
    return Filtered(*frames[:, *inner].split(length))


def _components(blurred: Tensor, length: int, scale: Scale) -> tuple[Tensor, Tensor]:
    """Find the principal components of patches [N, pixels, frames] that are stronger than noise.

    Return the components [N, pixels, K] and a mask [N, K] of those that are kept. The others are
    zero. `length` is the number of frames before the blur over time.
    """
    strengths, components = torch.linalg.eigh(_covariance(blurred, scale))
    kept = strengths > _MARGIN * _strength_of_noise(length, scale)
    first = int((~kept).sum(1).min())
    return components[..., first:] * kept[:, None, first:], kept[:, first:]


def _covariance(blurred: Tensor, scale: Scale) -> Tensor:
    """Return the covariance between the pixels of each patch, after the scale's spatial blur."""
    blur = blur_matrix(scale.patch, scale.space_blur)
    blur = torch.kron(blur, blur)
    # LAPACK can fail on the many equal eigenvalues of a partly empty patch, so make them differ.
    return blur @ (blurred @ blurred.mT) @ blur.T + torch.linspace(0, 0.01, len(blur)).diag()


@lru_cache(32)
def _strength_of_noise(length: int, scale: Scale) -> float:
    """Simulate the largest eigenvalue that a patch of pure noise has on average."""
    noise = torch.randn(32, scale.patch**2, length, generator=torch.Generator().manual_seed(0))
    covariance = _covariance(noise @ _time_blur(length, scale.time_blur), scale)
    return float(torch.linalg.eigvalsh(covariance)[:, -1].mean())


def _time_blur(length: int, deviation: int) -> Tensor:
    """Return the matrix that blurs traces of `length` frames over time, and subsamples them.

    `deviation` is both the Gaussian's σ in frames and the step between the frames that are kept.
    """
    return blur_matrix(length, deviation)[::deviation].T


@lru_cache(8)
def _bands(length: int) -> tuple[Tensor, Tensor]:
    """Return the matrices that average a spectrum into bands, and that interpolate it back.

    The spectrum is that of a mirrored trace of `length` frames, so it has `length` + 1 bins.
    """
    places = torch.log(torch.arange(length + 1) + max(length / 40, 4)) / _BAND_WIDTH
    centres = torch.arange(float(places[0]), float(places[-1]) + 1)
    distances = (places[:, None] - centres).abs()
    averaging = torch.exp(-distances.square() / 2) * (distances < 5)
    return averaging / averaging.sum(0), (1 - distances).clamp_min(0).T


@lru_cache(32)
def _enlarging_matrix(size: int, factor: int) -> Tensor:
    """Return the matrix [size, bins] that interpolates linearly between the centres of bins."""
    bins = torch.eye(math.ceil(size / factor))[None]
    return functional.interpolate(bins, scale_factor=factor, mode="linear")[0].T[:size].contiguous()
