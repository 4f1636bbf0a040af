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

Read = Callable[[int], Tensor]  # Gives the frame [H, W] of that number, as float32.

_OUTLIER = 10  # Deviations of the noise, and as many photons.
_OVEREXPOSED = 4  # Times the variance of the noise in the frames around.
_PLATEAU = 32  # So many pixels at a frame's highest value may be a saturated region.
_SPARSE = 0.1  # The share of the pixels that hold a photon, below which a movie is sparse.
_FEWEST_PHOTONS = 30  # A frame that should hold fewer photons than this may be empty by chance.


@dataclass(frozen=True)
class FrameFaults:
    """Find the faults of single frames: infinity, borders, saturation, or being blank."""

    spread: float  # The share of a typical frame's pixels that lie above the lowest value.
    inner: tuple[slice, slice] = (slice(None), slice(None))  # Within the border of all frames.

    @classmethod
    def usual_in(cls, frames: Tensor) -> Self:
        """Learn what is usual from some `frames` [N, H, W] of a movie."""
        finder = cls(float((frames > frames.nan_to_num(torch.inf).min()).float().mean()))
        seen = torch.stack([~finder.masked(frame).isnan() for frame in frames]).any(0)
        if not seen.any():
            return finder
        rows, columns = (slice(int(at.min()), int(at.max()) + 1) for at in torch.where(seen))
        return cls(finder.spread, (rows, columns))

    def masked(self, frame: Tensor) -> Tensor:
        """Return a copy of `frame` [H, W] with NaN in its faults."""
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
    """Find the masks, hot pixels and dead pixels in the `means` [2, H, W] of alternate frames.

    Only what both show is fixed. A cosmic ray is in one.
    """
    faults = find_unmeasured(means[:, None])[:, 0].all(0)
    return means.isnan().all(0) if faults.all() else faults


def without_outliers(movie: Tensor, noise: MovieNoise) -> Tensor:
    """Put NaN in lone bright pixels, and in overexposed frames, whose noise would drown others."""
    movie = _without_rays(movie, noise)
    bright = _overexposed(movie, noise)
    return movie.masked_fill(bright[:, None, None], torch.nan) if bright.any() else movie


def _without_rays(movie: Tensor, noise: MovieNoise) -> Tensor:
    """Put NaN where a cosmic ray or the like has lifted a pixel far above those around it.

    A real flash is blurred by the optics, so it lifts several of its neighbours too.
    """
    level = movie[:: len(movie) // 32 + 1].nanmedian(0).values
    jump = _OUTLIER * (noise.variance(level).sqrt() + noise.gain)
    places = torch.from_numpy(np.flatnonzero((movie > level + jump).numpy()))
    frames, rows, columns = torch.unravel_index(places, movie.shape)
    steps = torch.arange(-1, 2)
    down = (rows[:, None, None] + steps[:, None]).clamp(0, movie.shape[1] - 1)
    across = (columns[:, None, None] + steps).clamp(0, movie.shape[2] - 1)
    rises = movie[frames[:, None, None], down, across] - level[down, across]
    own, usual = rises[:, 1, 1], rises.flatten(1).nanmedian(1).values
    lifted = (rises > own[:, None, None] / 4).sum((1, 2))
    lone = (lifted <= 2) & (own > 10 * usual)
    if not lone.any():
        return movie
    return movie.index_put((frames[lone], rows[lone], columns[lone]), torch.tensor(torch.nan))


def _overexposed(movie: Tensor, noise: MovieNoise) -> Tensor:
    """Mark the frames whose light gives them several times the noise of the frames around them."""
    levels = movie[:, ::3, ::3].nanmean((1, 2))
    around = functional.pad(levels, (4, 4), value=torch.nan).unfold(0, 9, 1).nanmedian(1).values
    usual = noise.variance(around)
    # The second term is for a movie so dim that a few photons more are mere chance.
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
    """Choose the square of at most `side` pixels with the most light in `image` [H, W]."""
    light = (image - image.nanmedian()).nan_to_num(0, 0, 0).double()
    height, width = (min(side, size) for size in image.shape)
    totals = functional.pad(light.cumsum(0).cumsum(1), (1, 0, 1, 0))
    totals = totals[height:] - totals[:-height]
    totals = totals[:, width:] - totals[:, :-width]
    top, left = divmod(int(totals.argmax()), totals.shape[1])
    return slice(top, top + height), slice(left, left + width)
