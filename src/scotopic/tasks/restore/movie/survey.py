"""Look through a stretch of a movie, and decide how to denoise it."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from scotopic.errors import InputError
from scotopic.tasks.restore.movie.block import Settings
from scotopic.tasks.restore.movie.calibration import ErrorEstimate, calibrate
from scotopic.tasks.restore.movie.frames import FrameFaults, Read, brightest_window, fixed_faults
from scotopic.tasks.restore.movie.held_out import Trial, choose_hidden, run_trial
from scotopic.tasks.restore.movie.motion import find_shifts, registered
from scotopic.tasks.restore.movie.network import Size
from scotopic.tasks.restore.movie.noise import measure_noise

_NOISE_PIXELS, _MOST_RUNS = 8_000_000, 256
_FAINTEST, _STRONGEST = 1e-14, 1e14
_MOTION_SIDE = 192
_SAMPLE_PIXELS = 2_500_000


@dataclass(frozen=True)
class Survey:
    """What was found in a stretch of a movie."""

    settings: Settings
    shifts: Tensor  # [T, 2]. They are zero unless registering helps.
    faults: Tensor  # [H, W]: masks, and hot and dead pixels.
    frame_faults: FrameFaults
    window: tuple[slice, slice]  # The part of the frames that the sample shows.
    sample: Tensor  # [T, h, w], registered, with NaN where nothing was measured.
    error: ErrorEstimate  # Of denoising the sample.

    def measured(self, frame: Tensor) -> Tensor:
        """Return `frame` with NaN where it holds no measurement."""
        return self.frame_faults.masked(frame).masked_fill_(self.faults, torch.nan)


def survey_frames(
    read: Read, frames: range, network: Size, passes: int, seed: int
) -> Survey | None:
    """Measure the noise and motion of `frames`, and try the network on hidden pixels.

    Returns None if the frames do not differ by any noise.
    """
    runs = _read_runs(read, frames)
    frame_faults = FrameFaults.usual_in(runs[:, 0])
    for frame in runs.flatten(0, 1):
        frame[:] = frame_faults.masked(frame)
    rows, columns = brightest_window(runs.nanmean((0, 1)), _MOTION_SIDE)
    part = torch.empty(len(frames), *runs[0, 0, rows, columns].shape)
    sums, counts = torch.zeros(2, 2, *runs.shape[2:], dtype=torch.float64)
    for place, number in enumerate(frames):
        frame = frame_faults.masked(read(number))
        part[place] = frame[rows, columns]
        counts[place % 2] += ~frame.isnan()
        sums[place % 2] += frame.nan_to_num_(0)
    mean, faults = (sums.sum(0) / counts.sum(0)).float(), fixed_faults((sums / counts).float())
    if (noise := measure_noise(runs.masked_fill_(faults, torch.nan))) is None:
        return None
    if not _FAINTEST**2 < noise.least < _STRONGEST**2:
        raise InputError(
            f"Noise of about {noise.least**0.5:.0e} is beyond the range that float32 can square. "
            "Scale the movie first."
        )

    shifts = find_shifts(part.masked_fill_(faults[rows, columns], torch.nan), noise)
    side = math.isqrt(_SAMPLE_PIXELS // len(frames))
    down, across = brightest_window(mean.masked_fill(faults, torch.nan)[rows, columns], side)
    settings = Settings(noise, network, passes=passes)
    sample, shifts, trial = _try_registering(part[:, down, across].clone(), shifts, settings, seed)
    window = (_within(rows, down), _within(columns, across))
    settings, error = calibrate(sample, replace(settings, weights=trial.weights), seed)
    return Survey(settings, shifts, faults, frame_faults, window, sample, error)


def _read_runs(read: Read, frames: range) -> Tensor:
    """Read runs of consecutive frames [N, 2 or 4, H, W] from all over the stretch."""
    size = 4 if len(frames) >= 4 else 2
    wanted = max(2, _NOISE_PIXELS // (size * read(frames[0]).numel()))
    count = min(wanted, _MOST_RUNS, len(frames) - size + 1)
    starts = np.linspace(0, len(frames) - size, count).astype(int)
    runs = [read(number) for start in starts for number in frames[start : start + size]]
    return torch.unflatten(torch.stack(runs), 0, (count, size))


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
