"""Measure a movie's noise from the differences between consecutive frames."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from scipy import linalg
from torch import Tensor
from torch.nn import functional

_BLOCK = 8
_BINS = 16  # The number of brightness bins.
_LAGS = 6  # The furthest distance, in pixels, at which correlation is measured.
_WHITE = 0.03  # Neighbours' noise counts as independent up to this correlation, beyond chance.
_SMOOTHEST = 0.75  # What is more correlated than this along both axes is motion, and not noise.
_WEAKEST = 0.05  # Whitening treats no frequency as having less than this share of the mean power.


@dataclass(frozen=True)
class MovieNoise:
    """A model of a movie's noise, whose variance is `gain` × brightness + `intercept`.

    The noise is independent between frames, but may be correlated between nearby pixels.
    """

    gain: float
    intercept: float
    least: float  # The variance is never taken to be lower, however dark a pixel seems.
    down: tuple[float, ...] = (1.0,)  # The correlation with the pixels 0, 1, ... rows further.
    across: tuple[float, ...] = (1.0,)  # The same for the pixels 0, 1, ... columns further.

    @property
    def correlated(self) -> bool:
        """Return whether the noise of neighbouring pixels is correlated."""
        return len(self.down) > 1 or len(self.across) > 1

    def variance(self, level: Tensor) -> Tensor:
        """Return the noise's variance for pixels whose clean values are `level`."""
        return (level * self.gain).add_(self.intercept).clamp_min_(self.least)

    def whiten(self, frames: Tensor) -> Tensor:
        """Make the noise of neighbouring pixels in `frames` [..., H, W] independent."""
        return self._apply_correlation(frames, -0.5)

    def correlate(self, frames: Tensor) -> Tensor:
        """Give white noise the measured correlation. This undoes `whiten`."""
        return self._apply_correlation(frames, 0.5)

    def _apply_correlation(self, frames: Tensor, power: float) -> Tensor:
        """Multiply the rows and columns of `frames` by their correlation matrices to a `power`."""
        if len(self.down) > 1:
            frames = _correlation_power(self.down, frames.shape[-2], power) @ frames
        if len(self.across) > 1:
            frames = frames @ _correlation_power(self.across, frames.shape[-1], power)
        return frames


def measure_noise(runs: Tensor) -> MovieNoise | None:
    """Measure the noise in `runs` [N, 2 or 4, H, W] of consecutive frames. NaN is left out.

    Moving things also differ between frames, so only the quieter blocks of each brightness are
    used. With four frames to a run, one pair chooses the blocks and the other measures them, so
    that the choice does not favour weak noise. Returns None if the frames do not differ,
    or no 3×3 pixels are measured in two of them.
    """
    side = min(_BLOCK, *runs.shape[2:])
    blocks = runs.unfold(2, side, side).unfold(3, side, side).movedim(1, 3).flatten(0, 2).double()
    changes = (blocks[:, 1::2] - blocks[:, ::2]) / 2**0.5
    usable = _power(_finest(changes)).isfinite().all(1)
    blocks, changes = blocks[usable], changes[usable]
    if not changes.nan_to_num(0).any():
        return None
    motion = _power(functional.avg_pool2d(changes[:, -1], 2))
    order = blocks[:, -2:].nanmean((1, 2, 3)).argsort()
    bins = order.tensor_split(min(_BINS, len(blocks) // 8 + 1))
    quiet = [members[motion[members] <= motion[members].quantile(0.6)] for members in bins]
    # Whatever moves adds to the correlation, so it is taken at the levels where it is least.
    calmest = sorted(quiet, key=lambda members: _roughness(changes[members, -1]), reverse=True)
    changes, levels = changes[:, 0], blocks[:, :2].mean(1)
    chosen = changes[torch.cat(calmest[: len(calmest) // 4 + 1])]
    down, across = _correlation(chosen.mT), _correlation(chosen)
    if min((*down, 0)[1], (*across, 0)[1]) > _SMOOTHEST:
        down = across = (1.0,)

    finest = _finest(changes).square() / _second_difference_gain(down)
    finest /= _second_difference_gain(across)
    weights = torch.tensor([1.0, 4, 1], dtype=torch.float64) / 6
    seen = (levels.unfold(1, 3, 1) @ weights).unfold(2, 3, 1) @ weights
    points = torch.tensor(
        [[seen[members].nanmean(), finest[members].nanmean()] for members in quiet]
    )
    if down == across == (1.0,):
        for point, members in zip(points, quiet, strict=True):
            point[1] = _without_bright_motion(point[1], changes[members])
    if (usual := float(finest.nanmean())) == 0:
        return None
    photon = float(torch.tensor([_photon_size(blocks[members]) for members in bins]).nanmedian())
    gain, intercept = _fit_line(points[:, 0].numpy(), points[:, 1].numpy(), max(0, photon))
    darkest = float(points[:, 1].min())
    return MovieNoise(gain, intercept, max(darkest / 4, usual / 100), down, across)


def _finest(blocks: Tensor, order: int = 2) -> Tensor:
    """Return the finite differences of `order` along both image axes, which are mostly noise."""
    return blocks.diff(n=order, dim=-2).diff(n=order, dim=-1)


def _power(blocks: Tensor) -> Tensor:
    """Return the mean square over the last two axes, ignoring NaN."""
    return blocks.square().nanmean((-2, -1))


def _photon_size(blocks: Tensor) -> float:
    """Estimate the step that one photon makes in `blocks` [N, frames, h, w], from their skew.

    For Poisson noise it is the third moment over the variance. Read noise makes it lower.
    """
    if blocks.shape[1] < 3:
        return 0
    noise = _finest(blocks[:, 1] - (blocks[:, 0] + blocks[:, 2]) / 2)
    return float(2 * noise.pow(3).nanmean() / noise.square().nanmean().clamp_min(1e-300))


def _without_bright_motion(variance: Tensor, blocks: Tensor) -> Tensor:
    """Return the `variance` of white noise in `blocks`, corrected for moving bright spots.

    Sharp, bright spots that move survive the second difference that gave `variance`. If the fourth
    difference gives a clearly lower estimate, that is returned instead.
    """
    finer = _finest(blocks, 4).square().nanmean() / 70**2
    return finer if finer * (1 + 4 / len(blocks) ** 0.5) < variance else variance


def _roughness(blocks: Tensor) -> float:
    """Return the share of the power of `blocks` that lies in their finest detail."""
    return float(_power(_finest(blocks)).mean() / _power(blocks).mean().clamp_min(1e-300))


def _fit_line(levels: np.ndarray, variances: np.ndarray, photon: float) -> tuple[float, float]:
    """Fit variance = gain × level + intercept, and return the gain and the intercept.

    The points are weighted so that equal relative errors count equally.

    Where all blocks are about equally bright, as in a very dim movie, the slope cannot be fitted,
    and stays near the size of a `photon`.
    """
    weights = 1 / (variances + 0.1 * variances.mean()) ** 2
    level, variance = (float(np.average(part, weights=weights)) for part in (levels, variances))
    spread, prior_weight = np.average((levels - level) ** 2, weights=weights), variance / 1e3
    covariance = np.average((levels - level) * variances, weights=weights)
    gain = max(float((covariance + prior_weight * photon) / (spread + prior_weight)), photon / 2)
    return gain, variance - gain * level


def _correlation(blocks: Tensor) -> tuple[float, ...]:
    """Measure the noise's correlation at lags 0, 1, ... along the rows of `blocks`.

    Only the fine detail across the rows is used, which holds little of the scene. The result ends
    at the last lag whose correlation is clearly more than chance.
    """
    detail = blocks.diff(n=2, dim=1)
    detail = detail / detail.square().nanmean().sqrt().clamp_min(1e-30)
    lags = range(1, min(_LAGS + 1, detail.shape[2] - 1))
    products = ((detail[..., lag:] * detail[..., :-lag]).nanmean() for lag in lags)
    correlations = [float(product.nan_to_num(0)) for product in products]
    # Sparse photons have heavy tails, which make a chance correlation likelier.
    chance = 4 * (float(detail.pow(4).nanmean()) / 3 / int((~detail.isnan()).sum())) ** 0.5
    clear = [lag for lag, value in enumerate(correlations, 1) if abs(value) > _WHITE + chance]
    return (1.0, *correlations[: max(clear, default=0)])


def _second_difference_gain(correlation: tuple[float, ...]) -> float:
    """Return the variance of the second difference of unit noise with this `correlation`."""
    _, first, second, *_ = (*correlation, 0, 0)
    return max(6 - 8 * first + 2 * second, 6 * _WEAKEST)


@lru_cache(16)
def _correlation_power(correlation: tuple[float, ...], size: int, power: float) -> Tensor:
    """Return the matrix [size, size] of a 1-D `correlation`, raised to the matrix `power`."""
    matrix = linalg.toeplitz(np.pad(correlation, (0, size))[:size])
    values, vectors = np.linalg.eigh(matrix)
    return torch.from_numpy((vectors * values.clip(_WEAKEST) ** power) @ vectors.T).float()
