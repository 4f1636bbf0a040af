"""Read a movie's frames with NaN in place of the pixels that hold no measurement."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from scotopic.tasks.restore.movie.noise import MovieNoise
from scotopic.tasks.restore.unmeasured import find_unmeasured

Read = Callable[[int], Tensor]  # Returns the frame [H, W] with the given index, as float32.

# An outlier exceeds its pixel's median by this many noise deviations, plus as many photons.
_OUTLIER = 10
# A frame is overexposed if its noise variance is this many times that of the frames around it.
_OVEREXPOSED = 4
_PLATEAU = 32  # This many pixels at a frame's highest value may be a saturated region.
_SPARSE = 0.1  # The share of the pixels that hold a photon, below which a movie is sparse.
_FEWEST_PHOTONS = 30  # A frame that should hold fewer photons than this may be empty by chance.


@dataclass(frozen=True)
class FrameFaults:
    """A detector of the faults of single frames: infinity, borders, saturation and blankness."""

    spread: float  # The share of a typical frame's pixels that lie above the lowest value.
    # The area inside the border that all frames share.
    inner: tuple[slice, slice] = (slice(None), slice(None))

    @classmethod
    def usual_in(cls, frames: Tensor) -> Self:
        """Build a detector that learns what is usual from sample `frames` [N, H, W]."""
        finder = cls(float((frames > frames.nan_to_num(torch.inf).min()).float().mean()))
        seen = torch.stack([~finder.masked(frame).isnan() for frame in frames]).any(0)
        if not seen.any():
            return finder
        rows, columns = (slice(int(at.min()), int(at.max()) + 1) for at in torch.where(seen))
        return cls(finder.spread, (rows, columns))

    def masked(self, frame: Tensor) -> Tensor:
        """Return a copy of `frame` [H, W] in which the faulty pixels are NaN."""
        result = torch.full_like(frame, torch.nan)
        torch.nan_to_num(frame[self.inner], *[torch.nan] * 3, out=result[self.inner])
        values = result[self.inner].numpy()
        edges = (values[0], values[-1], values[:, 0], values[:, -1])
        # These quick tests spare nearly all frames the full search.
        has_border = any((edge == edge[0]).all() for edge in edges)
        if not has_border and (values == np.fmax.reduce(values, None)).sum() < _PLATEAU:
            return result
        if self.spread < _SPARSE:  # Empty regions are then usual, and say nothing of a fault.
            is_constant = values.min() == values.max()
            expected = self.spread * frame.numel() >= _FEWEST_PHOTONS or values.any()
            return result.fill_(torch.nan) if is_constant and expected else result
        faults = find_unmeasured(frame[None, None], outliers=False)[0, 0]
        return result.masked_fill_(faults, torch.nan)


def fixed_faults(means: Tensor) -> Tensor:
    """Return the mask [H, W] of the pixels that are always masked, hot or dead.

    `means` [2, H, W] holds the mean of the even frames and that of the odd ones. A fault must show
    in both, which a cosmic ray does not.
    """
    faults = find_unmeasured(means[:, None])[:, 0].all(0)
    return means.isnan().all(0) if faults.all() else faults


def without_outliers(movie: Tensor, noise: MovieNoise) -> Tensor:
    """Return `movie` [T, H, W] with NaN in isolated bright pixels and in overexposed frames.

    Their noise would otherwise drown the signal in the other pixels and frames.
    """
    movie = _without_rays(movie, noise)
    bright = _overexposed(movie, noise)
    return movie.masked_fill(bright[:, None, None], torch.nan) if bright.any() else movie


def _without_rays(movie: Tensor, noise: MovieNoise) -> Tensor:
    """Return `movie` with NaN where a cosmic ray or the like has made one pixel very bright.

    A real flash is blurred by the optics, so it brightens several neighbours too, and is kept.
    `movie` itself is not changed.
    """
    level = movie[:: len(movie) // 32 + 1].nanmedian(0).values
    jump = _OUTLIER * (noise.variance(level).sqrt() + noise.gain)
    places = torch.from_numpy(np.flatnonzero((movie > level + jump).numpy()))
    frames, rows, columns = torch.unravel_index(places, movie.shape)
    steps = torch.arange(-1, 2)
    down = (rows[:, None, None] + steps[:, None]).clamp(0, movie.shape[1] - 1)
    across = (columns[:, None, None] + steps).clamp(0, movie.shape[2] - 1)
    rises = movie[frames[:, None, None], down, across] - level[down, across]
    centre, usual = rises[:, 1, 1], rises.flatten(1).nanmedian(1).values
    lifted = (rises > centre[:, None, None] / 4).sum((1, 2))
    lone = (lifted <= 2) & (centre > 10 * usual)
    if not lone.any():
        return movie
    return movie.index_put((frames[lone], rows[lone], columns[lone]), torch.tensor(torch.nan))


def _overexposed(movie: Tensor, noise: MovieNoise) -> Tensor:
    """Mark the frames [T] whose brightness gives them several times their neighbours' noise."""
    levels = movie[:, ::3, ::3].nanmean((1, 2))
    around = functional.pad(levels, (4, 4), value=torch.nan).unfold(0, 9, 1).nanmedian(1).values
    usual = noise.variance(around)
    # In a very dim movie a few more photons are mere chance, so this much is allowed as well.
    chance = _FEWEST_PHOTONS * noise.gain**2 / movie[0, ::3, ::3].numel()
    return noise.variance(levels) > _OVEREXPOSED * usual + chance


def crop(frame: Tensor, top: int, left: int, height: int, width: int) -> Tensor:
    """Cut a window out of `frame` [..., H, W]. It is NaN where it reaches beyond the frame."""
    inside = frame[..., max(top, 0) : max(top + height, 0), max(left, 0) : max(left + width, 0)]
    if inside.shape[-2:] == (height, width):
        return inside
    window = frame.new_full((*frame.shape[:-2], height, width), torch.nan)
    rows, columns = inside.shape[-2:]
    window[..., max(-top, 0) :, max(-left, 0) :][..., :rows, :columns] = inside
    return window


def brightest_window(image: Tensor, side: int) -> tuple[slice, slice]:
    """Return the rows and columns of the brightest window in `image` [H, W].

    The window has at most `side` pixels each way.
    """
    light = (image - image.nanmedian()).nan_to_num(0, 0, 0).double()
    height, width = (min(side, size) for size in image.shape)
    totals = functional.pad(light.cumsum(0).cumsum(1), (1, 0, 1, 0))
    totals = totals[height:] - totals[:-height]
    totals = totals[:, width:] - totals[:, :-width]
    top, left = divmod(int(totals.argmax()), totals.shape[1])
    return slice(top, top + height), slice(left, left + width)
