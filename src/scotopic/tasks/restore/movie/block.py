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
    Size,
    make_features,
    make_summaries,
    trained_network,
)
from scotopic.tasks.restore.movie.noise import MovieNoise
from scotopic.tasks.restore.movie.safeguards import safeguarded

_CHUNK, _CONTEXT = 176, 10  # Frames that the network takes at once, and more on each side.
_SHORTFALL, _STANDS_OUT, _FAR_OUT = 0.5, 1.8, 4  # The last two are in deviations of the error.
_WIDE = 4  # The deviation of a blur, in pixels.


@dataclass(frozen=True)
class Settings:
    noise: MovieNoise
    network: Size = "large"
    weights: tuple[float, ...] = (1,)  # Of the first `blend_terms`.
    passes: int = 1  # Each uses other patches, and their results are averaged.
    error_scale: float = 1  # Corrects the error that the network expects.
    boost: float = 0  # The share of the `lost_amplitude` that is given back.


class Denoised(NamedTuple):
    values: Tensor
    error: Tensor  # The squared error that is expected, over the noise's variance.


@dataclass(frozen=True)
class Standardized:
    """A movie [T, H, W] as its background, and the changes from it in units of the noise."""

    background: Tensor
    deviation: Tensor
    changes: Tensor  # Their noise is white, and they are zero where nothing was measured.
    noise: MovieNoise

    def __getitem__(self, frames: slice) -> Self:
        parts = {name: getattr(self, name)[frames] for name in ("background", "deviation")}
        return replace(self, changes=self.changes[frames], **parts)

    def in_movie_units(self, changes: Tensor) -> Tensor:
        return torch.addcmul(self.background, self.deviation, self.noise.correlate(changes))

    def features(self, filtered: Filtered) -> Tensor:
        picture = self.in_movie_units(filtered.estimate)
        ratio = self.noise.variance(picture).div_(self.deviation.square())
        # With an offset in the file, the deviation's own pattern would otherwise dominate.
        picture = picture.sub_(self.background.amin()).div_(self.deviation)
        return make_features(self.changes, filtered, picture, ratio)


def standardize(movie: Tensor, noise: MovieNoise) -> Standardized:
    """Separate the background from `movie` [T, H, W], in which NaN marks what was not measured."""
    missing = movie.isnan() if movie.sum().isnan() else None
    background = fit_background(movie, missing, noise)
    deviation = noise.variance(background).sqrt_()
    changes = (movie - background).div_(deviation).nan_to_num_(0)
    return Standardized(background, deviation, noise.whiten(changes), noise)


def denoise_block(movie: Tensor, settings: Settings) -> Denoised:
    """Denoise `movie` [T, H, W]. The result is NaN where the movie is NaN or has an outlier."""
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
    return Denoised(safeguarded(movie, values, settings.noise), error)


def run_passes(movie: Standardized, settings: Settings) -> list[Tensor]:
    """Return the means of the filter's estimate, the network's correction and its error."""
    totals: list[Tensor] = []
    for number in range(settings.passes):
        filtered = filter_pass(movie, number)
        parts = [filtered.estimate, *network_pass(movie, filtered, settings.network, number)]
        totals = list(map(torch.add, totals, parts)) if totals else parts
    return [total.div_(settings.passes) for total in totals] if settings.passes > 1 else totals


def blend_terms(movie: Standardized, estimate: Tensor, correction: Tensor) -> Iterator[Tensor]:
    """Yield the terms that may be added to the filter's `estimate`, each with its own weight.

    The network's correction comes first. The others adapt the result to a movie that is unlike the
    simulated ones: blurs of what was removed, and a smoothing of the picture.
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
    """Estimate by how much the transients in `changes` fall short. Each pixel's mean is zero.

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
    """Run the low-rank filter. Each pass `number` has its own scales and grid of patches."""
    top, left = number, 3 * number % 8
    changes = functional.pad(movie.changes, (left, 0, top, 0)) if number else movie.changes
    filtered = low_rank_filter(changes, PYRAMIDS[number % len(PYRAMIDS)])
    return Filtered(*(part[:, top:, left:] for part in filtered))


def network_pass(
    movie: Standardized, filtered: Filtered, size: Size, number: int = 0
) -> tuple[Tensor, Tensor]:
    """Return the network's correction to `filtered`, and the squared error that it expects."""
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


def _run_network(features: Tensor, summaries: Tensor, size: Size, number: int) -> list[Tensor]:
    """Pad `features` to whole cubes, at an offset that differs between passes, and run them."""
    offsets = (number % 2, (number + number // 2) % 2, (number // 2 + number // 4) % 2)
    padding, inner = list[int](), list[slice]()
    for offset, length in zip(offsets, features.shape[1:], strict=True):
        padding[:0] = offset, (offset + length) % 2
        inner.append(slice(offset, offset + length))
    narrow = fast_precision("cpu") == "bfloat16"
    features = features.bfloat16() if narrow else features
    features = functional.pad(features, padding) if any(padding) else features
    summaries = functional.pad(summaries, padding[:4])
    with torch.autocast("cpu", enabled=narrow):
        outputs = trained_network(size)(features[None], summaries[None])
    return [output[0, *inner] for output in outputs]
