"""Estimate the static scene of a movie from its own frames, and fit that scene to each frame."""

from functools import cache

import numpy as np
import torch
from scipy import fft
from torch import Tensor
from torch.nn import functional

from scotopic.tasks.restore.movie.lowrank import blur_frames, wiener_filter
from scotopic.tasks.restore.movie.noise import MovieNoise

_PATCH = 8
_THRESHOLD = 2.5  # The first pass drops coefficients below this many noise deviations.


def fit_background(movie: Tensor, missing: Tensor | None, noise: MovieNoise) -> Tensor:
    """Return the scene as each frame of `movie` [T, H, W] shows it, without any local activity.

    The scene is the denoised mean over time. For each frame it gets an offset, a gain and a shift
    of up to about a pixel, which follow bleaching, flicker and what registration leaves.

    `missing` marks the unmeasured pixels, and is None if there are none.
    """
    mean, counts = _mean_over_time(movie, missing)
    variance = noise.variance(blur_frames(mean, 0.5))
    scene = denoise_scene(mean, variance / counts)
    deviation = noise.variance(scene).sqrt()
    changes = (movie - mean).div_(deviation)
    if missing is not None:
        changes.masked_fill_(missing, 0)
    patterns = torch.stack([torch.ones_like(scene), scene - scene.mean(), *torch.gradient(scene)])
    basis = torch.linalg.qr((patterns / deviation).flatten(1).T).Q
    traces = wiener_filter((changes.flatten(1) @ basis).T)
    return torch.addmm(scene.flatten(), traces.T, basis.T * deviation.flatten()).view_as(movie)


def _mean_over_time(movie: Tensor, missing: Tensor | None) -> tuple[Tensor, Tensor]:
    """Return each pixel's mean over time, and the number of frames in which it was measured.

    A pixel that is never measured takes the mean of its surroundings. That has no noise of its own,
    so it gets the full count.
    """
    if missing is None:
        return movie.mean(0), torch.full(movie.shape[1:], len(movie))
    sums, counts = movie.masked_fill(missing, 0).sum(0), len(movie) - missing.sum(0).float()
    mean = (sums.sum() / counts.sum().clamp_min(1)).expand_as(sums)
    for deviation in (8, 1):
        weights = blur_frames(counts, deviation)
        mean = (blur_frames(sums, deviation) / weights).where(weights > 0, mean)
    return (sums / counts).where(counts > 0, mean), counts.where(counts > 0, len(movie))


def denoise_scene(image: Tensor, variance: Tensor) -> Tensor:
    """Denoise `image` [H, W] by shrinking the cosine coefficients of every patch.

    A first pass drops the weak coefficients. Its result sets the Wiener gains of a second.

    `variance` [H, W] is that of the noise at each pixel.
    """
    margin, basis = _PATCH - 1, _cosine_basis()
    size = (image.shape[0] + 2 * margin, image.shape[1] + 2 * margin)

    def patches(plane: Tensor) -> Tensor:
        padded = torch.from_numpy(np.pad(plane.numpy(), margin, "symmetric"))
        return functional.unfold(padded[None], _PATCH)

    def assemble(parts: Tensor) -> Tensor:
        return functional.fold(parts, size, _PATCH)[0, margin:-margin, margin:-margin]

    def shrink(gains: Tensor) -> Tensor:
        gains[0] = 1  # Each patch keeps its mean.
        weights = 1 / gains.square().sum(0)
        total = assemble(basis.T @ (coefficients * gains) * weights)
        return total / assemble(weights.expand_as(gains))

    level = image.mean()
    coefficients, noise = basis @ patches(image - level), basis.square() @ patches(variance)
    pilot = shrink((coefficients.square() > _THRESHOLD**2 * noise).float())
    power = (basis @ patches(pilot)).square()
    return shrink(power / (power + noise)) + level


@cache
def _cosine_basis() -> Tensor:
    """Return the matrix of the orthonormal 2-D DCT of a flattened patch."""
    basis = fft.dct(np.eye(_PATCH), norm="ortho", axis=0)
    return torch.from_numpy(np.kron(basis, basis)).float()
