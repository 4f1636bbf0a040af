"""Look through a stretch of a movie, and decide how to denoise it."""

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
from scotopic.tasks.restore.movie.network import Size

_MOTION_SIDE = 192
_SAMPLE_PIXELS = 2_500_000


@dataclass(frozen=True)
class Survey:
    """What was found in a stretch of a movie."""

    settings: Settings
    shifts: Tensor  # [T, 2]. They are zero unless registering helps.
    frames: CleanFrames
    window: tuple[slice, slice]  # The part of the frames that the sample shows.
    sample: Tensor  # [T, h, w], registered, with NaN where nothing was measured.
    error: ErrorEstimate  # Of denoising the sample.


def survey_frames(
    read: Read, frames: range, network: Size, passes: int, seed: int
) -> Survey | None:
    """Measure the noise and motion of `frames`, and try the network on hidden pixels.

    Returns None if no noise can be measured between the frames.
    """
    if (found := clean_frames(read, frames)) is None:
        return None
    cleaned, noise = found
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
    """Return the sample, its shifts and its trial, registered only if that predicts better.

    Things that move on their own also give shifts, and following those tears up the rest.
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
    return slice(outer.start + inner.start, outer.start + inner.stop)
