"""Measure noise against brightness in frames that also contain a scene.

Frames are cut into 8×8 blocks. White noise puts the same variance into every DCT coefficient of a
block, whereas a scene puts most into the low frequencies. So the low frequencies tell whether a
block is "quiet", that is, free of scene detail, and the high frequencies measure its noise. Because
the two sets are uncorrelated, choosing the quietest blocks does not bias the measurement downwards.

A "plane" is one channel of one frame.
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
# Row and column noise appear where one frequency is zero, so these two bands exclude those
# coefficients.
_HIGH = _ORDER >= 10
_MIDDLE = (_ORDER == 5) & (_ROW > 0) & (_COLUMN > 0)
_LOW = (_ORDER >= 2) & ~_HIGH & ~_MIDDLE


@dataclass(frozen=True)
class Blocks:
    """Statistics of B image blocks of 8×8 pixels, in linear light.

    Every field is an array [B]. `low`, `middle` and `high` are the mean squared DCT coefficients in
    three frequency bands.
    """

    plane: Array  # The index of the block's channel among those of all frames, in rising order.
    mean: Array
    contrast: Array  # The variance of the frame's values: scene and noise together.
    clipped: Array  # Whether a value lies at the floor or the ceiling.
    low: Array  # Used to select the blocks without scene detail.
    middle: Array  # Not used for that selection, so it can test whether the noise is white.
    high: Array  # Measures the noise.
    shared: Array  # The part of `high` that the frame's next channel has too.

    @classmethod
    def of(cls, values: Array, noise: Array, clipped: Array, first_plane: int) -> Self:
        """Compute the block statistics of one frame.

        `values` [C, B, 64] holds the blocks' pixels, and `noise` is the same minus whatever is
        known of the scene. `clipped` [C, B] marks blocks with clipped pixels. The channels are
        numbered from `first_plane`.
        """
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
        """Concatenate the blocks of several frames."""
        return cls(
            *(np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(cls))
        )

    def over(self, factors: Array) -> "Blocks":
        """Return a copy of the blocks with their variances divided by `factors` [B]."""
        names = ("contrast", "low", "middle", "high", "shared")
        return replace(self, **{name: getattr(self, name) / factors for name in names})

    def __getitem__(self, rows: Array) -> "Blocks":
        return Blocks(*(getattr(self, f.name)[rows] for f in fields(self)))

    def __len__(self) -> int:
        return len(self.mean)


@dataclass(frozen=True)
class Points:
    """The measured noise at P brightness levels. Every field is float64 [P]."""

    mean: Array
    variance: Array
    error: Array  # The variance's relative sampling error.
    slant: Array  # The ratio of middle- to high-frequency power, which is 1 for white noise.
    shared: Array  # The correlation between channels: 0 for independent ones.

    def __getitem__(self, rows: Array) -> "Points":
        return Points(*(getattr(self, f.name)[rows] for f in fields(self)))

    def __len__(self) -> int:
        return len(self.mean)


def sample_blocks(frame: Array, max_blocks: int) -> Array:
    """Cut up to `max_blocks` 8×8 blocks, evenly spread, from each channel of `frame` [C, H, W].

    Returns float32 [C, B, 64].
    """
    tiles = sliding_window_view(frame, (SIDE, SIDE), (1, 2))[:, ::SIDE, ::SIDE]
    total, across = tiles.shape[1] * tiles.shape[2], tiles.shape[2]
    if total > max_blocks:
        chosen = np.arange(max_blocks) * total // max_blocks
        tiles = tiles[:, chosen // across, chosen % across]
    return np.ascontiguousarray(tiles, np.float32).reshape(len(frame), -1, SIDE**2)


def excess_zeros(values: Array, step: float) -> float:
    """Measure how much more often high-frequency DCT coefficients are zero than noise explains.

    `values` [B, 64] holds 8×8 blocks, and `step` is the spacing of their stored values. The result
    is a difference of two fractions. It detects JPEG, which rounds the coefficients of these same
    blocks, and leaves a spike at zero even where the remaining noise is white.
    """
    high = values @ _BASIS[:, _HIGH] / step
    sigma = np.sqrt(np.square(high).mean(1))
    rough = sigma > 1.5  # Anything smoother is lost in the rounding of the pixels.
    if rough.sum() < 64:
        return 0.0
    expected = np.array(list(map(math.erf, (0.5 / math.sqrt(2) / sigma[rough]).tolist())))
    return mean(np.abs(high[rough]) < 0.5) - mean(expected)


def measure_noise(blocks: Blocks) -> tuple[Points, float]:
    """Measure the noise variance at each brightness.

    Returns the measured points, and the factor by which the noise variance differs between the
    planes (the channels of the frames). That factor is 1 if they do not clearly differ.

    If they do differ, selecting quiet blocks would keep only the least noisy planes, and the fitted
    line would bend wherever one kind of plane prevails. So each plane is first scaled to the
    average.
    """
    bins = _brightness_bins(blocks)
    levels = _noise_levels(blocks, bins)
    factors, spread = _plane_factors(blocks, levels)
    if spread > 1:
        for _ in range(3):  # The levels and the factors each depend on the other.
            levels = _noise_levels(blocks.over(factors), bins)
            factors = _plane_factors(blocks, levels)[0]
        blocks = blocks.over(factors / factors.mean())
        levels = _noise_levels(blocks, bins)
    leak = _texture_leakage(blocks, levels)
    points = []
    for rows in bins:
        quiet = _select_quietest_blocks(blocks[rows])
        if len(quiet) >= max(_FEWEST_IN_BIN, 0.005 * len(rows)):
            high = quiet.high.mean()
            slant, shared = quiet.middle.mean() / high, quiet.shared.mean() / high
            # Texture too faint to see in one block still slants the mean spectrum of many.
            texture = min(0.5, leak / (1 - leak) * (slant.item() - 1))
            sampling = 2 * (1 / _HIGH.sum() + leak**2 / _MIDDLE.sum()) / (1 - leak) ** 2
            error = math.sqrt(sampling / len(quiet) + texture**2 / 4)
            points.append([quiet.mean.mean(), high * (1 - texture), error, slant, shared])
    return Points(*np.array(points, np.float64).reshape(-1, 5).T), spread


def _noise_levels(blocks: Blocks, bins: list[Array]) -> Array:
    """Estimate the noise variance at each block's brightness, as [B].

    `bins` lists the block indices of each brightness bin. A block that is in no bin gets NaN.
    """
    levels = np.full_like(blocks.mean, math.nan)
    for rows in bins:
        levels[rows] = _find_quiet_blocks(blocks[rows])[1]
    return levels


def _texture_leakage(blocks: Blocks, levels: Array) -> float:
    """Estimate the power that faint texture adds to the high band, relative to the middle band.

    `levels` is the noise variance at each block's brightness. Returns 0 if there is too little
    faint texture to tell.
    """
    faint = (blocks.low > 1.5 * levels) & (blocks.low < 4 * levels)
    high, middle = (mean((band / levels)[faint] - 1) for band in (blocks.high, blocks.middle))
    return min(max(high / middle, 0), 0.4) if faint.sum() >= 100 and middle > 0.25 else 0.0


def _brightness_bins(blocks: Blocks) -> list[Array]:
    """Group the blocks into bins by brightness, and return the block indices of each bin.

    The bins get narrower towards black, where read noise shows. They stay wider than the noise in a
    block's mean, because sorting equally lit blocks by that noise would produce a false slope. Bins
    with too few blocks are dropped.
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


def _find_quiet_blocks(blocks: Blocks) -> tuple[Array, float]:
    """Find the blocks that contain only noise, among `blocks` of one brightness.

    Returns a mask of those blocks, and the variance of their noise.
    """
    low, high = blocks.low, blocks.high
    place = max(_FEWEST_IN_BIN, len(low) // 10) - 1
    quiet = low <= np.partition(low, place)[place]
    for _ in range(3):
        level = mean(high[quiet])
        # Clipping can be allowed for only where the block's pixels are all about equally bright.
        uneven = blocks.clipped & (blocks.contrast > 2 * level)
        quiet = (low <= _QUIET * level) & ~uneven
    return quiet, level


def _select_quietest_blocks(blocks: Blocks) -> Blocks:
    """Select the blocks that contain only noise, among `blocks` of one brightness.

    If there are many, only those from the least textured planes (channels of frames) are kept.
    """
    quiet, level = _find_quiet_blocks(blocks)
    if quiet.sum() > 4 * _FEWEST_IN_BIN:
        # Faint texture is invisible in one block, but shows in the mean over similar blocks of the
        # same plane.
        low = blocks.low / level
        near = low < 2
        typical = (np.bincount(blocks.plane, low * near) + 2) / (
            np.bincount(blocks.plane, near) + 2
        )
        plane_texture = typical[blocks.plane]
        quiet &= plane_texture <= 1.05 * quantile(plane_texture[quiet], 0.25)
    return blocks[quiet]


def _plane_factors(blocks: Blocks, levels: Array) -> tuple[Array, float]:
    """Estimate how noisy each plane (a channel of a frame) is, relative to the variances `levels`.

    Returns the factor of each block's plane, and the ratio of the upper to the lower quartile of
    the planes' factors. All of these are 1, unless most planes clearly have white noise and their
    factors differ.
    """
    sizes = np.bincount(blocks.plane)
    factors, judged = np.full(len(sizes), math.nan, np.float32), 0
    for plane, rows in enumerate(np.split(np.arange(len(blocks)), sizes.cumsum()[:-1])):
        rows = rows[np.isfinite(levels[rows])]
        if len(rows) >= 100:
            judged += 1
            quiet, factor = _find_quiet_blocks(blocks[rows].over(levels[rows]))
            if quiet.mean() > 0.25:
                factors[plane] = factor
    lower, middle, upper = (
        quantile(factors[~np.isnan(factors)], share) for share in (0.25, 0.5, 0.75)
    )
    if np.isfinite(factors).sum() < max(2, 0.6 * judged) or upper < 1.4 * lower:
        return np.ones_like(levels), 1.0
    return np.nan_to_num(factors, nan=middle)[blocks.plane], upper / lower


def _cosine_basis() -> Array:
    """Return the orthonormal 2-D DCT-II matrix [64, 64] that maps pixels to coefficients."""
    steps = np.arange(SIDE)
    waves = np.cos((steps[:, None] + 0.5) * steps * (math.pi / SIDE))
    waves /= np.linalg.norm(waves, axis=0)
    return np.kron(waves, waves).astype(np.float32)


_BASIS = _cosine_basis()
_BANDS = np.stack([band / band.sum() for band in (_LOW, _MIDDLE, _HIGH)], 1).astype(np.float32)
