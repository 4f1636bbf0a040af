"""Denoise a registered part of a movie that fits in memory."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional

from scotopic.devices.device import fast_precision
from scotopic.tasks.restore.movie.background import fit_background
from scotopic.tasks.restore.movie.frames import without_outliers
from scotopic.tasks.restore.movie.lowrank import (
    PYRAMIDS,
    Filtered,
    blur_frames,
    blur_matrix,
    low_rank_filter,
)
from scotopic.tasks.restore.movie.network import (
    NetworkSize,
    make_features,
    make_summaries,
    trained_network,
)
from scotopic.tasks.restore.movie.noise import MovieNoise
from scotopic.tasks.restore.movie.safeguards import restore_lost_signal

# The frames that the network takes at once, and the extra frames of context on each side.
_CHUNK, _CONTEXT = 176, 10
# For `lost_amplitude`: the scale of the correction, and the sizes of a change at which it sets in
# and fades out, in standard deviations of the error.
_SHORTFALL, _STANDS_OUT, _FAR_OUT = 0.5, 1.8, 4
_WIDE = 4  # Changes wider than a blur with this σ, in pixels, get little correction.


@dataclass(frozen=True)
class Settings:
    """The noise model and the tuned parameters with which a movie is denoised."""

    noise: MovieNoise
    network: NetworkSize = "large"
    weights: tuple[float, ...] = (1,)  # The weights of the first few `blend_terms`.
    passes: int = 1  # Each pass uses a different grid of patches, and the results are averaged.
    error_scale: float = 1  # A factor that calibrates the squared error that the network predicts.
    boost: float = 0  # The share of the `lost_amplitude` that is given back.


class Denoised(NamedTuple):
    """A denoised movie [T, H, W], with the expected error of each value."""

    values: Tensor
    error: Tensor  # The expected squared error, divided by the noise's variance.


@dataclass(frozen=True)
class Standardized:
    """A movie [T, H, W], split into its background and its changes in units of the noise."""

    background: Tensor
    deviation: Tensor  # The noise's standard deviation at the brightness of the background.
    changes: Tensor  # Their noise is white, and they are zero where nothing was measured.
    noise: MovieNoise

    def __getitem__(self, frames: slice) -> Self:
        """Return the same movie cut down to the slice `frames`."""
        parts = {name: getattr(self, name)[frames] for name in ("background", "deviation")}
        return replace(self, changes=self.changes[frames], **parts)

    def in_movie_units(self, changes: Tensor) -> Tensor:
        """Convert standardised `changes` back to pixel values, including the background."""
        return torch.addcmul(self.background, self.deviation, self.noise.correlate(changes))

    def features(self, filtered: Filtered) -> Tensor:
        """Build the network's inputs from this movie and the low-rank filter's result for it."""
        picture = self.in_movie_units(filtered.estimate)
        ratio = self.noise.variance(picture).div_(self.deviation.square())
        # With an offset in the file, the deviation's own pattern would otherwise dominate.
        picture = picture.sub_(self.background.amin()).div_(self.deviation)
        return make_features(self.changes, filtered, picture, ratio)


def standardize(movie: Tensor, noise: MovieNoise) -> Standardized:
    """Subtract the background from `movie` [T, H, W], and whiten and normalise the noise.

    NaN in `movie` marks the pixels that were not measured.
    """
    missing = movie.isnan() if movie.sum().isnan() else None
    background = fit_background(movie, missing, noise)
    deviation = noise.variance(background).sqrt_()
    changes = (movie - background).div_(deviation).nan_to_num_(0)
    return Standardized(background, deviation, noise.whiten(changes), noise)


def denoise_block(movie: Tensor, settings: Settings) -> Denoised:
    """Denoise `movie` [T, H, W], and return the values with their expected squared errors.

    The values are NaN where the movie is NaN or has an outlier.
    """
    movie = without_outliers(movie, settings.noise)
    standardized = standardize(movie, settings.noise)
    changes, correction, error = run_passes(standardized, settings)
    terms = blend_terms(standardized, changes, correction)
    for weight, term in zip(settings.weights, terms, strict=False):
        changes = changes.add(term, alpha=weight)
    error *= settings.error_scale
    if settings.boost:
        changes = changes.add_(lost_amplitude(changes, error), alpha=settings.boost)
    values = standardized.in_movie_units(changes)
    return Denoised(restore_lost_signal(movie, values, settings.noise), error)


def run_passes(movie: Standardized, settings: Settings) -> list[Tensor]:
    """Run the filter and the network `settings.passes` times, and average over the passes.

    Return the filter's estimate, the network's correction to it, and the squared error that the
    network predicts.
    """
    totals: list[Tensor] = []
    for number in range(settings.passes):
        filtered = filter_pass(movie, number)
        parts = [filtered.estimate, *network_pass(movie, filtered, settings.network, number)]
        totals = list(map(torch.add, totals, parts)) if totals else parts
    return [total.div_(settings.passes) for total in totals] if settings.passes > 1 else totals


def blend_terms(movie: Standardized, estimate: Tensor, correction: Tensor) -> Iterator[Tensor]:
    """Yield the terms [T, H, W] that may be added to the low-rank filter's `estimate`.

    The network's `correction` comes first. The others adapt the result to a movie that is unlike
    the simulated ones: blurs of what was removed, and a smoothing of the picture. The caller gives
    each term its own weight.
    """
    yield correction
    refined = estimate + correction
    removed = movie.changes - refined
    yield blur_frames(removed, 0.8)
    for in_time, in_space in ((1.5, 2), (5, 1)):
        blurred = blur_matrix(len(removed), in_time) @ removed.flatten(1)
        yield blur_frames(blurred.view_as(removed), in_space)
    picture = movie.in_movie_units(refined)
    yield movie.noise.whiten((blur_frames(picture, 1) - picture).div_(movie.deviation))


def lost_amplitude(changes: Tensor, error: Tensor) -> Tensor:
    """Estimate how much amplitude denoising took from the transients in `changes` [T, H, W].

    The result can be added to `changes`, and has a mean of zero over time at each pixel.

    The estimate with the least squared error shrinks every change, so each gets up to a third more.
    A change within its `error` gets nothing, since it may be noise. A very large, wide or lasting
    change gets less, since it was measured well and has hardly been shrunk.
    """
    excursion = changes - changes.mean(0)
    ratio = excursion.square().div_(error.mean(0))
    lost = excursion.div_(ratio + _FAR_OUT**2).mul_(_SHORTFALL * _FAR_OUT**2)
    lost /= ratio.pow_(-2).mul_(_STANDS_OUT**4).add_(1)
    lost -= blur_frames(lost, _WIDE)
    ramp = functional.normalize(torch.linspace(-1, 1, len(lost)), dim=0)
    lost.flatten(1).addr_(ramp, ramp @ lost.flatten(1), alpha=-0.5)
    return lost.sub_(lost.mean(0))


def filter_pass(movie: Standardized, number: int = 0) -> Filtered:
    """Run the low-rank filter on `movie`, with the scales and patch grid of pass `number`."""
    top, left = number, 3 * number % 8
    changes = functional.pad(movie.changes, (left, 0, top, 0)) if number else movie.changes
    filtered = low_rank_filter(changes, PYRAMIDS[number % len(PYRAMIDS)])
    return Filtered(*(part[:, top:, left:] for part in filtered))


def network_pass(
    movie: Standardized, filtered: Filtered, size: NetworkSize, number: int = 0
) -> tuple[Tensor, Tensor]:
    """Run the network, and return its correction to `filtered` and its predicted squared error.

    `size` selects the network, and the pass `number` sets the offset of its grid.
    """
    correction, error = torch.empty_like(movie.changes), torch.empty_like(movie.changes)
    summaries = make_summaries(movie.changes, filtered)
    for start in range(0, len(correction), _CHUNK):
        first = max(0, start - _CONTEXT)
        frames = slice(first, start + _CHUNK + _CONTEXT)
        features = movie[frames].features(Filtered(*(part[frames] for part in filtered)))
        outputs = _run_network(features, summaries, size, number)
        for whole, part in zip((correction, error), outputs, strict=True):
            whole[start : start + _CHUNK] = part[start - first :][:_CHUNK]
    return correction, error.exp_()


def _run_network(
    features: Tensor, summaries: Tensor, size: NetworkSize, number: int
) -> list[Tensor]:
    """Run the network on `features`, and return its correction and its predicted log error.

    The features are padded to whole 2×2×2 cubes, at an offset that depends on the pass `number`.
    """
    offsets = (number % 2, (number + number // 2) % 2, (number // 2 + number // 4) % 2)
    padding, inner = list[int](), list[slice]()
    for offset, length in zip(offsets, features.shape[1:], strict=True):
        padding[:0] = offset, (offset + length) % 2
        inner.append(slice(offset, offset + length))
    use_bfloat16 = fast_precision("cpu") == "bfloat16"
    features = features.bfloat16() if use_bfloat16 else features
    features = functional.pad(features, padding) if any(padding) else features
    summaries = functional.pad(summaries, padding[:4])
    with torch.autocast("cpu", enabled=use_bfloat16):
        outputs = trained_network(size)(features[None], summaries[None])
    return [output[0, *inner] for output in outputs]
