"""Find the faulty pixels and the banding in a stretch of a movie, and measure its noise."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from scotopic.errors import InputError
from scotopic.tasks.restore.movie.banding import find_banding
from scotopic.tasks.restore.movie.frames import FrameFaults, Read, fixed_faults
from scotopic.tasks.restore.movie.noise import MovieNoise, measure_noise

_NOISE_PIXELS, _MOST_RUNS = 4_200_000, 256
_FAINTEST, _STRONGEST = 1e-14, 1e14


@dataclass(frozen=True)
class CleanFrames:
    """A reader of a stretch's frames that removes banding and sets unmeasured pixels to NaN.

    Call it with a frame's index in the movie to get that frame [H, W].
    """

    read: Read
    first: int  # The index of the stretch's first frame.
    frame_faults: FrameFaults
    faults: Tensor  # [H, W]: masks, and hot and dead pixels.
    mean: Tensor  # [H, W]: the mean of the frames.
    copies: Set[int]  # Frames that repeat the one before. They measure nothing new.
    banding: Mapping[str, Tensor] = field(default_factory=dict)  # The offsets from `find_banding`.

    def __call__(self, number: int) -> Tensor:
        frame = self.frame_faults.masked(self.read(number)).masked_fill_(self.faults, torch.nan)
        for offsets in self.banding.values():
            frame -= offsets[number - self.first]
        return frame.fill_(torch.nan) if number in self.copies else frame


def clean_frames(read: Read, frames: range) -> tuple[CleanFrames, MovieNoise] | None:
    """Measure the faults and the noise of `frames`, and return a frame reader and a noise model.

    `read` returns the frame with a given index. The new reader removes banding and sets faulty
    pixels to NaN. Return None if no noise can be measured, for example because the frames are all
    the same.
    """
    sampled = torch.stack(
        [read(frames[n]) for n in _sample_indices(len(frames), read(frames[0]).numel())]
    )
    frame_faults = FrameFaults.usual_in(sampled)
    sums, counts = torch.zeros(2, 2, *sampled.shape[1:])
    usable, copies, previous = list[int](), set[int](), torch.empty(0)
    for number in frames:
        frame = frame_faults.masked(read(number))
        measured, frame = ~frame.isnan(), frame.nan_to_num_(0)
        if torch.equal(frame, previous) and frame.min() < frame.max():
            copies.add(number)
        elif measured.any():
            counts[len(usable) % 2] += measured
            sums[len(usable) % 2] += frame
            usable.append(number)
        previous = frame
    if len(usable) < 2:
        return None
    faults = fixed_faults(sums / counts)
    mean = (sums.sum(0) / counts.sum(0)).masked_fill_(faults, torch.nan)
    cleaned = CleanFrames(read, frames.start, frame_faults, faults, mean, copies)
    runs = _read_runs(cleaned, usable)
    if banding := find_banding(runs, (cleaned(number) - mean for number in frames)):
        cleaned = replace(cleaned, banding=banding)
        runs = _read_runs(cleaned, usable)
    if (noise := measure_noise(runs)) is None:
        return None
    if not _FAINTEST**2 < noise.least < _STRONGEST**2:
        raise InputError(
            f"The movie's noise, of about {noise.least**0.5:.0e}, is too large or too small to "
            "compute with in float32. Scale the movie by a constant first."
        )
    return cleaned, noise


def _sample_indices(count: int, pixels: int) -> list[int]:
    """Return evenly spaced indices among `count` frames, enough for measuring the noise.

    The more `pixels` a frame has, the fewer are chosen.
    """
    chosen = min(count, _MOST_RUNS, max(2, _NOISE_PIXELS // (4 * pixels)))
    return [int(place) for place in np.linspace(0, count - 1, chosen)]


def _read_runs(read: CleanFrames, frames: Sequence[int]) -> Tensor:
    """Read runs of consecutive frames [N, 2 or 4, H, W] from all over the stretch."""
    size = 4 if len(frames) >= 4 else 2
    starts = _sample_indices(len(frames) - size + 1, read.mean.numel())
    runs = [read(number) for start in starts for number in frames[start : start + size]]
    return torch.unflatten(torch.stack(runs), 0, (len(starts), size))
