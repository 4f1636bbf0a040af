"""Measure a file's noise: its variance at each brightness, and its spectrum.

Planes are cut into 16×16 blocks of cosine coefficients. A scene puts most of its power into the
low ones, so those choose the quiet blocks, and the others measure the noise there. The sensor's
estimate in `corruptions/sensor` works alike, but is only for white noise in linear light.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

Array = NDArray[np.float32]

SIDE = 16
FEWEST_BLOCKS = 48

_SMOOTHED = 0.4  # A correlation along both axes that a camera's processing leaves.
_EVEN, _MOST_HIDDEN = 1.4, 1.7
_MOST_BLOCKS, _BINS = 2048, 8
_WHITE = 0.04  # Neighbours' noise counts as independent up to this correlation, beyond chance.
_MIDDLE, _HIGH = slice(4, 8), slice(6, None)  # Frequencies along one axis.
_QUIET, _QUIET_IF_WHITE = 0.3, 0.6  # Shares of the blocks at one brightness.
_STEEPEST = 4  # How far a variance may pass the median one, beyond what more light explains.

_DOWN, _ACROSS = np.indices((SIDE, SIDE))
_ORDER = _DOWN + _ACROSS
_LOW, _REST, _FINE = (
    (_ORDER >= 2) & (_ORDER <= 5),
    (_ORDER >= 8) & (_DOWN * _ACROSS > 0),
    (_DOWN >= 8) & (_ACROSS >= 8),
)
_LAG = np.cos(np.pi * (np.arange(SIDE) + 0.5) / SIDE)


@dataclass(frozen=True)
class Noise:
    """A coefficient's covariance between channels is `spectrum`, scaled by their `variances`."""

    levels: Array  # [C, K]: brightnesses, in rising order.
    variances: Array  # [C, K], at those levels.
    spectrum: Array  # [16, 16, C, C]. Over all frequencies, each channel's mean is 1.
    correlation: tuple[float, float]  # With the next pixel in the row, and in the column.
    correlated: bool
    unevenness: float  # Of the blocks' detail at one brightness. Noise is even, and texture is not.
    slant: float  # The quiet blocks' low over their middle frequencies. A scene makes it high.
    std: float  # Over the whole picture.
    contrast: float  # The picture's own deviation, with its noise.

    @property
    def processed(self) -> bool:
        """Whether a camera has smoothed it, in some places more than in others."""
        return min(self.correlation) > _SMOOTHED and self.unevenness > _EVEN * 1.2

    @property
    def gains(self) -> Array:
        """Return each channel's rise in variance per unit of light, which is a photon's value."""
        rises, spans = (np.diff(values[:, -2:])[:, 0] for values in (self.variances, self.levels))
        return np.asarray(rises / spans.clip(1e-30), np.float32)

    @cached_property
    def roots(self) -> Array:
        """[C, C, 16, 16]: what mixes white noise to give the `spectrum`."""
        values, vectors = np.linalg.eigh(self.spectrum)
        roots = (vectors * np.sqrt(values.clip(0))[..., None, :]) @ vectors.mT
        return np.ascontiguousarray(roots.transpose(2, 3, 0, 1), np.float32)

    def deviations(self, light: Array) -> Array:
        """At each pixel of `light` [..., C, H, W]."""
        curves = zip(np.moveaxis(light, -3, 0), self.levels, self.variances, strict=True)
        return np.stack([np.sqrt(np.interp(*one)) for one in curves], -3, dtype=np.float32)


def cosines(blocks: Array, *, inverse: bool = False) -> Array:
    """The orthonormal DCT of the last two axes."""
    from scipy import fft  # It takes a moment to import.

    return np.asarray((fft.idctn if inverse else fft.dctn)(blocks, axes=(-2, -1), norm="ortho"))


def blocks_of(planes: Sequence[Tensor]) -> Array:
    """The coefficients [C, B, 16, 16] of blocks from all over `planes` [C, H, W]."""
    found = [np.empty((len(planes[0]), 0, SIDE, SIDE), np.float32)]
    for plane in (one for one in planes if min(one.shape[1:]) >= SIDE):
        tiles = plane.unfold(1, SIDE, SIDE // 2).unfold(2, SIDE, SIDE // 2).numpy()
        total = tiles.shape[1] * tiles.shape[2]
        count = min(total, max(1, _MOST_BLOCKS // len(planes)))
        rows, columns = np.divmod(np.arange(count) * total // count, tiles.shape[2])
        found.append(tiles[:, rows, columns])
    blocks = np.concatenate(found, 1)
    return cosines(blocks) if blocks.size else blocks


def _without_slopes(blocks: Array) -> Array:
    """A slope in the light would spread over all odd frequencies of its axis."""
    ramp = cosines(np.arange(SIDE, dtype=np.float32)[None] - (SIDE - 1) / 2)[0]
    blocks = blocks.copy()
    for line in (blocks[:, :, 0], blocks[:, :, :, 0]):
        line[..., 2:] -= line[..., 1:2] * ramp[2:] / ramp[1]
    return blocks


def measure(blocks: Array) -> Noise:
    """From `blocks_of`, which must have given some."""
    blocks = _without_slopes(blocks)
    means, powers = blocks[:, :, 0, 0] / SIDE, np.square(blocks)
    contrast = float(np.sqrt(means.var(1).mean() + powers[:, :, _ORDER > 0].mean()))
    least = max((1e-5 * contrast) ** 2, 1e-24)
    lows, rest, fine = (powers[:, :, band].mean(2) + least for band in (_LOW, _REST, _FINE))
    unit = rest.mean(1, keepdims=True)
    busy, rough = (lows / unit).mean(0), (rest / unit).mean(0)
    quiet = _quietest(means.mean(0), busy, _QUIET)
    plain = _plainest(quiet, means.mean(0), busy, rough)
    scaled = blocks[:, plain] / np.sqrt(rest[:, plain].mean(1))[:, None, None, None]
    spectrum = np.einsum("cbij,dbij->ijcd", scaled, scaled) / len(plain)
    found = spectrum.diagonal(0, 2, 3).mean(2) + 1e-12
    correlation = _correlation(found)
    slant = float(found[(_ORDER == 2) | (_ORDER == 3)].mean() / found[abs(_ORDER - 7) <= 1].mean())
    correlated = max(map(abs, correlation)) > _WHITE + 0.25 / len(plain) ** 0.5
    smoothed = min(correlation) > _SMOOTHED
    if not correlated:
        spectrum = np.broadcast_to(spectrum[_FINE].mean(0), spectrum.shape)
        shares = spectrum[0, 0].diagonal() + 1e-12
        curves = [
            _curve(own, band, _quietest(own, low, _QUIET_IF_WHITE, to_the_top=True))
            for own, low, band in zip(means, lows, fine, strict=True)
        ]
    else:
        spectrum = _without_scene(spectrum, found, max(correlation))
        shares = spectrum.diagonal(0, 2, 3).mean((0, 1)) + 1e-12
        curves = [
            _curve(own, band * share, _quietest(own, busy, _QUIET, to_the_top=not smoothed))
            for own, band, share in zip(means, rest, shares, strict=True)
        ]
    levels, variances = np.stack(curves, 1)
    usual = np.array([np.interp(*one) for one in zip(means, levels, variances, strict=True)])
    least_detail, usual_detail = np.quantile((rest / usual).mean(0), [0.1, 0.6])
    unevenness = float(usual_detail / least_detail) if least_detail > 1e-3 else np.inf
    # A camera smooths quiet places most, so they show less than its noise elsewhere.
    more = float(np.clip(unevenness / _EVEN, 1, _MOST_HIDDEN)) if smoothed else 1
    return Noise(
        levels,
        variances * more,
        spectrum / np.sqrt(np.outer(shares, shares)),
        correlation,
        correlated,
        unevenness,
        slant,
        float(np.sqrt(more * usual.mean())),
        contrast,
    )


def _bins(means: Array, *, to_the_top: bool = False) -> list[NDArray[np.intp]]:
    """Of equal size. `to_the_top` halves the last again and again, since bright spots are rare."""
    bins = np.array_split(means.argsort(kind="stable"), min(_BINS, max(1, len(means) // 6)))
    while to_the_top and len(bins[-1]) >= 12:
        bins[-1:] = np.array_split(bins[-1], 2)
    return bins


def _quietest(
    means: Array, busy: Array, share: float, *, to_the_top: bool = False
) -> list[NDArray[np.intp]]:
    """Of each brightness."""
    return [
        own[busy[own].argsort()[: max(1, round(share * len(own)))]]
        for own in _bins(means, to_the_top=to_the_top)
    ]


def _plainest(
    quiet: list[NDArray[np.intp]], means: Array, busy: Array, rough: Array
) -> NDArray[np.intp]:
    """The quiet blocks, less those at brightnesses where all are blank, or all hold a scene."""
    levels, low, rest = (
        np.array([one[own].mean() for own in quiet]) for one in (means, busy, rough)
    )
    usable = (rest > 1e-4 * rest.max()) & (rest <= _ceilings(levels, rest))
    usable |= not usable.any()
    slant = low / rest
    kept = usable & (slant <= 1.5 * np.quantile(slant[usable], 0.3))
    return np.concatenate([own for own, keep in zip(quiet, kept, strict=True) if keep])


def _ceilings(levels: Array, variances: Array) -> Array:
    """Photon noise grows at most in proportion to the light. What passes that is a texture."""
    light = levels - levels[0]
    shown = variances > 1e-4 * variances.max()
    more = np.maximum(1, light / max(float(np.median(light[shown])), 1e-30))
    return np.asarray(_STEEPEST * np.median(variances[shown]) * more)


def _correlation(power: Array) -> tuple[float, float]:
    """Along one axis, from the high frequencies of the other, where a scene has little."""
    across, down = (one[_HIGH].mean(0) for one in (power, power.T))
    return float(across @ _LAG / across.sum()), float(down @ _LAG / down.sum())


def _without_scene(spectrum: Array, power: Array, correlation: float) -> Array:
    """Even quiet blocks hold some of the scene, so the high frequencies bound the low ones.

    The bound is exact for noise whose correlation is a product of the rows' and the columns'.
    """
    bounds = [
        factor * np.outer(power.T[band].mean(0), power[band].mean(0)) / power[band, band].mean()
        for band, factor in ((_MIDDLE, 1.15), (_HIGH, 1.2 + 4 * correlation**2))
    ]
    spectrum = spectrum * np.minimum(1, np.minimum(*bounds) / power)[..., None, None]
    spectrum[0, 1], spectrum[1, 0] = spectrum[0, 2], spectrum[2, 0]  # A block's slope.
    spectrum[0, 0] = (spectrum[0, 2] + spectrum[2, 0]) / 2
    return np.asarray(spectrum, np.float32)


def _curve(means: Array, variances: Array, bins: list[NDArray[np.intp]]) -> Array:
    """[2, K]: levels and variances. Beyond the measured ones, they follow a straight line."""
    levels, found = (np.array([one[own].mean() for own in bins]) for one in (means, variances))
    found = np.minimum(found, _ceilings(levels, found))
    levels, found = levels.astype(float), found.astype(float)
    weights = 1 / (found + 0.1 * found.mean()) ** 2
    light = levels - np.average(levels, weights=weights)
    # Among equally lit blocks, a slope would be chance.
    spread = np.average(light**2, weights=weights) + found.mean() / SIDE**2
    gain = max(0, np.average(light * found, weights=weights) / spread)
    reach = 1e3 * (np.ptp(levels) + np.sqrt(found.mean()))
    below = min(reach, found[0] / 2 / gain) if gain else reach
    ends = (
        (levels[0] - below, found[0] - gain * below),
        (levels[-1] + reach, found[-1] + gain * reach),
    )
    return np.column_stack([ends[0], np.stack([levels, found]), ends[1]]).astype(np.float32)
