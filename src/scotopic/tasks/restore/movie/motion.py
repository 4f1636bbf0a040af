"""Find how far the whole field has moved in each frame, to the nearest pixel.

A dim frame says little about its own position. So each frame gives a likelihood for every shift,
and the Viterbi algorithm picks the path that explains them all with the fewest jumps. Bright frames
then follow a jitter, and dim ones still follow a slow drift.
"""

import math
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from scotopic.tasks.restore.movie.frames import crop
from scotopic.tasks.restore.movie.noise import MovieNoise

_JUMP = 8  # The penalty for a change of position, in log-likelihood.
_ROUNDS = 3
_CHUNK = 32  # Frames that are transformed at once.
_FINEST, _COARSEST = 0.7, 6  # The band of detail that is matched, as the σ of two blurs in pixels.


def find_shifts(movie: Tensor, noise: MovieNoise) -> Tensor:
    """Estimate each frame's displacement in `movie` [T, H, W], as rows and columns [T, 2].

    Shifts of up to a quarter of the frame are found. NaN pixels are ignored.
    """
    length, height, width = movie.shape
    spectra = torch.cat([_spectra(frames, noise) for frames in movie.split(_CHUNK)])
    down, across = torch.fft.fftfreq(height)[:, None], torch.fft.rfftfreq(width)
    squared = 2 * math.pi**2 * (down.square() + across.square())
    band = torch.exp(-squared * _FINEST**2) - torch.exp(-squared * _COARSEST**2)
    rows, columns = (torch.arange(-(side // 4), side // 4 + 1) for side in (height, width))
    candidates = torch.cartesian_prod(rows, columns)

    shifts = torch.zeros(length, 2, dtype=torch.long)
    # The first template takes only the middle frames, which a drift has not yet smeared.
    used = (torch.arange(length) - length / 2).abs() <= max(length / 10, 2)
    for _ in range(_ROUNDS):
        turns = 2j * math.pi * shifts[:, :, None, None]
        by_row, by_column = (turns[:, 0] * down).exp(), (turns[:, 1] * across).exp()
        by_row *= used[:, None, None]
        chunks = [slice(start, start + _CHUNK) for start in range(0, length, _CHUNK)]
        total = sum((spectra[part] * by_row[part] * by_column[part]).sum(0) for part in chunks)
        likelihoods = torch.empty(length, len(candidates))
        for part in chunks:
            # A frame is left out of its own template, where its noise would match itself.
            others = total - spectra[part] * by_row[part] * by_column[part]
            products = spectra[part] * others.conj() * (band / used.sum())
            matches = torch.fft.irfft2(products, (height, width), norm="forward")
            likelihoods[part] = matches[:, rows][:, :, columns].flatten(1)
        estimated = candidates[_likeliest_path(likelihoods.numpy())]
        estimated -= estimated.median(0).values
        if torch.equal(estimated, shifts):
            break
        shifts, used = estimated, torch.ones_like(used)
    return shifts


def registered(movie: Tensor, shifts: Tensor) -> Tensor:
    """Return `movie` [T, H, W] with its frames aligned, by undoing their `shifts` [T, 2].

    Pixels that come from outside a frame are NaN.
    """
    pairs = zip(movie, shifts.tolist(), strict=True)
    return torch.stack([crop(frame, *shift, *frame.shape) for frame, shift in pairs])


def _spectra(frames: Tensor, noise: MovieNoise) -> Tensor:
    """Return the spectrum of each frame's detail, in units of its noise."""
    level = frames.nanmean((1, 2), keepdim=True)
    detail = ((frames - level) / noise.variance(level).sqrt()).nan_to_num_(0)
    detail *= _taper(frames.shape[1])[:, None] * _taper(frames.shape[2])
    spectra: Tensor = torch.fft.rfft2(detail, norm="ortho")
    return spectra


def _taper(size: int) -> Tensor:
    """Return a window that fades out over the eighth of the frame at each edge."""
    distance = torch.minimum(torch.arange(size), torch.arange(size).flip(0)) + 0.5
    return torch.sin((distance / (size / 8)).clamp_max(1) * math.pi / 2).square()


def _likeliest_path(likelihoods: np.ndarray) -> list[int]:
    """Return the most likely state for each row of log-`likelihoods` [T, states].

    This is the Viterbi algorithm, with a fixed penalty for each change of state.
    """
    scores = likelihoods.astype(np.float64)
    for previous, row in pairwise(scores):
        row += np.maximum(previous - previous.max(), -_JUMP)
    path = [int(scores[-1].argmax())]
    for row in scores[-2::-1]:
        path.append(path[-1] if row[path[-1]] >= row.max() - _JUMP else int(row.argmax()))
    return path[::-1]
