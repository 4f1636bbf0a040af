"""Measure noise against brightness in frames that also hold a scene.

Frames are cut into 8×8 blocks. White noise puts the same variance into every cosine coefficient of
a block, and a scene puts most into the low ones. So the low coefficients say whether a block is
quiet, and the high ones measure its noise. Because the two sets are uncorrelated, choosing the
quietest blocks does not bias the measurement downwards.
"""

import math
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from scotopic.corruptions.sensor.arrays import Array, mean, median, quantile

SIDE = 8
_BINS = 40
_FEWEST_IN_BIN = 8
_QUIET = 1.1  # Pure noise stays under this multiple of its variance in seven blocks of ten.

_ROW, _COLUMN = np.arange(SIDE**2) // SIDE, np.arange(SIDE**2) % SIDE
_ORDER = _ROW + _COLUMN
# Row and column noise live where one frequency is zero, so these two bands leave them out.
_HIGH = _ORDER >= 10
_MIDDLE = (_ORDER == 5) & (_ROW > 0) & (_COLUMN > 0)
_LOW = (_ORDER >= 2) & ~_HIGH & ~_MIDDLE


@dataclass(frozen=True)
class Blocks:
    """B blocks in linear light. Every field is [B]; the bands are mean squared coefficients."""

    plane: Array  # Which channel of which frame, in rising order.
    mean: Array
    contrast: Array  # The variance of the frame's values: scene and noise together.
    clipped: Array  # Whether a value lies at the floor or the ceiling.
    low: Array  # Chooses the quiet blocks.
    middle: Array  # Takes no part in the choice, so it can tell whether their noise is white.
    high: Array  # Measures the noise.
    shared: Array  # The part of `high` that the frame's next channel has too.

    @classmethod
    def of(cls, values: Array, noise: Array, clipped: Array, first_plane: int) -> Self:
        """From one frame's `values` [C, B, 64], and the same less what is known of the scene."""
        channels, count = values.shape[:2]
        means = values.mean(2, keepdims=True)
        spectrum = (noise - noise.mean(2, keepdims=True)) @ _BASIS
        low, middle, high = (np.square(spectrum) @ _BANDS).reshape(-1, 3).T
        shared = (spectrum * np.roll(spectrum, 1, 0)) @ _BANDS[:, 2] * (channels > 1)
        plane = np.arange(channels).repeat(count) + first_plane
        contrast = np.square(values - means).mean(2).flatten()
        return cls(
            plane, means.flatten(), contrast, clipped.flatten(), low, middle, high, shared.flatten()
        )

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(
            *(np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(cls))
        )

    def over(self, factors: Array) -> "Blocks":
        """The blocks with their variances divided by `factors` [B]."""
        names = ("contrast", "low", "middle", "high", "shared")
        return replace(self, **{name: getattr(self, name) / factors for name in names})

    def __getitem__(self, rows: Array) -> "Blocks":
        return Blocks(*(getattr(self, f.name)[rows] for f in fields(self)))

    def __len__(self) -> int:
        return len(self.mean)


@dataclass(frozen=True)
class Points:
    """The quiet blocks at P brightnesses. Every field is float64 [P]."""

    mean: Array
    variance: Array
    error: Array  # The variance's relative sampling error.
    slant: Array  # Middle over high frequencies: 1 for white noise.
    shared: Array  # The correlation between channels: 0 for independent ones.

    def __getitem__(self, rows: Array) -> "Points":
        return Points(*(getattr(self, f.name)[rows] for f in fields(self)))

    def __len__(self) -> int:
        return len(self.mean)


def cut(frame: Array, most: int) -> Array:
    """At most `most` whole blocks from all over each channel of `frame`: float32 [C, B, 64]."""
    tiles = sliding_window_view(frame, (SIDE, SIDE), (1, 2))[:, ::SIDE, ::SIDE]
    total, across = tiles.shape[1] * tiles.shape[2], tiles.shape[2]
    if total > most:
        chosen = np.arange(most) * total // most
        tiles = tiles[:, chosen // across, chosen % across]
    return np.ascontiguousarray(tiles, np.float32).reshape(len(frame), -1, SIDE**2)


def excess_zeros(values: Array, step: float) -> float:
    """How much more often than in noise the high coefficients of `values` [B, 64] are zero.

    JPEG rounds the coefficients of these very blocks, and leaves a spike at zero even where the
    noise that survives it is white.
    """
    high = values @ _BASIS[:, _HIGH] / step
    sigma = np.sqrt(np.square(high).mean(1))
    rough = sigma > 1.5  # Anything smoother is lost in the rounding of the pixels.
    if rough.sum() < 64:
        return 0.0
    expected = np.array(list(map(math.erf, (0.5 / math.sqrt(2) / sigma[rough]).tolist())))
    return mean(np.abs(high[rough]) < 0.5) - mean(expected)


def measure(blocks: Blocks) -> tuple[Points, float]:
    """Variance against mean, and the factor by which the planes' variances differ.

    Where they differ, a choice of quiet blocks would keep only the least noisy planes, and the
    line would bend wherever one kind of plane prevails. So each is first scaled to the average.
    """
    bins = _bins(blocks)
    levels = _levels(blocks, bins)
    factors, spread = _plane_factors(blocks, levels)
    if spread > 1:
        for _ in range(3):  # The levels and the factors each depend on the other.
            levels = _levels(blocks.over(factors), bins)
            factors = _plane_factors(blocks, levels)[0]
        blocks = blocks.over(factors / factors.mean())
        levels = _levels(blocks, bins)
    leak = _leak(blocks, levels)
    found = []
    for rows in bins:
        quiet = _quietest(blocks[rows])
        if len(quiet) >= max(_FEWEST_IN_BIN, 0.005 * len(rows)):
            high = quiet.high.mean()
            slant, shared = quiet.middle.mean() / high, quiet.shared.mean() / high
            # Texture too faint to see in one block still slants the mean spectrum of many.
            texture = min(0.5, leak / (1 - leak) * (slant.item() - 1))
            sampling = 2 * (1 / _HIGH.sum() + leak**2 / _MIDDLE.sum()) / (1 - leak) ** 2
            error = math.sqrt(sampling / len(quiet) + texture**2 / 4)
            found.append([quiet.mean.mean(), high * (1 - texture), error, slant, shared])
    return Points(*np.array(found, np.float64).reshape(-1, 5).T), spread


def _levels(blocks: Blocks, bins: list[Array]) -> Array:
    """The noise's variance at each block's brightness, or NaN where too few blocks share it."""
    levels = np.full_like(blocks.mean, math.nan)
    for rows in bins:
        levels[rows] = _quiet(blocks[rows])[1]
    return levels


def _leak(blocks: Blocks, levels: Array) -> float:
    """What faint texture adds to the high band, as a share of what it adds to the middle one."""
    faint = (blocks.low > 1.5 * levels) & (blocks.low < 4 * levels)
    high, middle = (mean((band / levels)[faint] - 1) for band in (blocks.high, blocks.middle))
    return min(max(high / middle, 0), 0.4) if faint.sum() >= 100 and middle > 0.25 else 0.0


def _bins(blocks: Blocks) -> list[Array]:
    """The rows at each brightness. Bins narrow towards the dark, where read noise shows.

    They stay wider than the noise of a block's mean, though: sorting equally lit blocks by that
    noise would draw a slope that is not the gain.
    """
    above = blocks.mean - blocks.mean.min()
    narrowest = 0.5 * math.sqrt(median(blocks.high[above <= quantile(above, 0.05)]))
    edges = [0.0]
    for edge in (np.linspace(0, 1, _BINS + 1)[1:-1] ** 2.5 * above.max()).tolist():
        if edge >= edges[-1] + narrowest:
            edges.append(edge)
    index = np.searchsorted(np.array(edges[1:], np.float32), above)
    parts = np.split(index.argsort(kind="stable"), np.bincount(index).cumsum()[:-1])
    return [rows for rows in parts if len(rows) >= _FEWEST_IN_BIN]


def _quiet(blocks: Blocks) -> tuple[Array, float]:
    """Which `blocks` of one brightness hold only noise, and its variance."""
    low, high = blocks.low, blocks.high
    place = max(_FEWEST_IN_BIN, len(low) // 10) - 1
    quiet = low <= np.partition(low, place)[place]
    for _ in range(3):
        level = mean(high[quiet])
        # Clipping can be allowed for only where the block's pixels are all about equally bright.
        uneven = blocks.clipped & (blocks.contrast > 2 * level)
        quiet = (low <= _QUIET * level) & ~uneven
    return quiet, level


def _quietest(blocks: Blocks) -> Blocks:
    """The quiet `blocks` of one brightness, from the planes that are smoothest there."""
    quiet, level = _quiet(blocks)
    if quiet.sum() > 4 * _FEWEST_IN_BIN:
        # One block hides faint texture, but the like blocks of its plane together show it.
        low = blocks.low / level
        near = low < 2
        typical = (np.bincount(blocks.plane, low * near) + 2) / (
            np.bincount(blocks.plane, near) + 2
        )
        company = typical[blocks.plane]
        quiet &= company <= 1.05 * quantile(company[quiet], 0.25)
    return blocks[quiet]


def _plane_factors(blocks: Blocks, levels: Array) -> tuple[Array, float]:
    """Each block's plane's noise relative to `levels`, and the ratio of the planes' quartiles.

    The factors are all 1, and so is the ratio, unless most planes are plainly white and differ.
    """
    sizes = np.bincount(blocks.plane)
    own, judged = np.full(len(sizes), math.nan, np.float32), 0
    for plane, rows in enumerate(np.split(np.arange(len(blocks)), sizes.cumsum()[:-1])):
        rows = rows[np.isfinite(levels[rows])]
        if len(rows) >= 100:
            judged += 1
            quiet, factor = _quiet(blocks[rows].over(levels[rows]))
            if quiet.mean() > 0.25:
                own[plane] = factor
    lower, middle, upper = (quantile(own[~np.isnan(own)], share) for share in (0.25, 0.5, 0.75))
    if np.isfinite(own).sum() < max(2, 0.6 * judged) or upper < 1.4 * lower:
        return np.ones_like(levels), 1.0
    return np.nan_to_num(own, nan=middle)[blocks.plane], upper / lower


def _cosine_basis() -> Array:
    """The orthonormal two-dimensional DCT-II, from pixels to coefficients: [64, 64]."""
    steps = np.arange(SIDE)
    waves = np.cos((steps[:, None] + 0.5) * steps * (math.pi / SIDE))
    waves /= np.linalg.norm(waves, axis=0)
    return np.kron(waves, waves).astype(np.float32)


_BASIS = _cosine_basis()
_BANDS = np.stack([band / band.sum() for band in (_LOW, _MIDDLE, _HIGH)], 1).astype(np.float32)
