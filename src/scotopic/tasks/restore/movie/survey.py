"""Examine a stretch of a movie, and decide how to denoise it."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from scotopic.tasks.restore.movie.block import Settings
from scotopic.tasks.restore.movie.calibration import ErrorEstimate, calibrate
from scotopic.tasks.restore.movie.cleaning import CleanFrames, clean_frames
from scotopic.tasks.restore.movie.frames import Read, brightest_window
from scotopic.tasks.restore.movie.held_out import Trial, choose_hidden, run_trial
from scotopic.tasks.restore.movie.motion import find_shifts, registered
from scotopic.tasks.restore.movie.network import NetworkSize

_MOTION_SIDE = 192
_SAMPLE_PIXELS = 2_500_000


@dataclass(frozen=True)
class Survey:
    """The noise, motion and faults of a stretch of a movie, with the settings to denoise it."""

    settings: Settings
    shifts: Tensor  # [T, 2]: each frame's displacement. All are zero unless registering helps.
    frames: CleanFrames
    window: tuple[slice, slice]  # The part of the frames that the sample shows.
    sample: Tensor  # [T, h, w], registered, with NaN where nothing was measured.
    error: ErrorEstimate  # The estimated error of denoising the sample.


def survey_frames(
    read: Read, frames: range, network: NetworkSize, passes: int, seed: int
) -> Survey | None:
    """Measure the noise and motion of `frames`, and tune the denoiser on a sample of them.

    The sample is the brightest part of the field. Return None if no noise can be measured between
    the frames.
    """
    if (result := clean_frames(read, frames)) is None:
        return None
    cleaned, noise = result
    rows, columns = brightest_window(cleaned.mean, _MOTION_SIDE)
    part = torch.empty(len(frames), *cleaned.mean[rows, columns].shape)
    for place, number in enumerate(frames):
        part[place] = cleaned(number)[rows, columns]
    shifts = find_shifts(part, noise)
    side = math.isqrt(_SAMPLE_PIXELS // len(frames))
    down, across = brightest_window(cleaned.mean[rows, columns], side)
    settings = Settings(noise, network, passes=passes)
    sample, shifts, trial = _try_registering(part[:, down, across].clone(), shifts, settings, seed)
    window = (_within(rows, down), _within(columns, across))
    settings, error = calibrate(sample, replace(settings, weights=trial.weights), seed)
    return Survey(settings, shifts, cleaned, window, sample, error)


def _try_registering(
    movie: Tensor, shifts: Tensor, settings: Settings, seed: int
) -> tuple[Tensor, Tensor, Trial]:
    """Register `movie` by `shifts` if that improves the prediction of hidden pixels.

    Return the chosen version of the movie, its shifts (zero if it is not registered) and its
    `Trial`. The test is needed because objects that move on their own also produce shifts, and
    following those would misalign the rest of the field.
    """
    hidden = choose_hidden(movie, seed)
    still = run_trial(movie, hidden, settings)
    if shifts.any():
        moved = registered(movie, shifts)
        trial = run_trial(moved, registered(hidden.float(), shifts) == 1, settings)
        if (registered(trial.misses, -shifts) - still.misses).nansum() < 0:
            return moved, shifts, trial
    return movie, torch.zeros_like(shifts), still


def _within(outer: slice, inner: slice) -> slice:
    """Convert `inner`, a slice relative to the start of `outer`, to absolute positions."""
    return slice(outer.start + inner.start, outer.start + inner.stop)
