"""Measure a file's noise: its variance at each brightness, and its spectrum.

Planes are cut into 16×16 blocks, and each gets a discrete cosine transform (DCT). A scene puts most
of its power into the low frequencies. So those are used to select the *quiet* blocks, which show
little of the scene, and the other frequencies measure the noise in them. The estimate in
`corruptions/sensor` works similarly, but only for white noise in linear light.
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

# Noise that correlates by more than this along both axes has been smoothed by a camera.
_SMOOTHED = 0.4
# The `unevenness` that uniform noise reaches, and the largest factor by which the variance of
# smoothed noise is raised for exceeding it.
_EVEN, _MOST_HIDDEN = 1.4, 1.7
_MOST_BLOCKS, _BINS = 2048, 8
_WHITE = 0.04  # Neighbours' noise counts as independent up to this correlation, beyond chance.
_MIDDLE, _HIGH = slice(4, 8), slice(6, None)  # Ranges of DCT frequencies along one axis.
# The fraction of each brightness bin's blocks that count as quiet.
_QUIET, _QUIET_IF_WHITE = 0.3, 0.6
_STEEPEST = 4  # A variance may exceed the median by this factor, beyond what more light explains.

_DOWN, _ACROSS = np.indices((SIDE, SIDE))
_ORDER = _DOWN + _ACROSS  # The sum of a DCT coefficient's two frequencies.
_LOW, _REST, _FINE = (
    (_ORDER >= 2) & (_ORDER <= 5),
    (_ORDER >= 8) & (_DOWN * _ACROSS > 0),
    (_DOWN >= 8) & (_ACROSS >= 8),
)
# The weights that turn a power spectrum into the correlation of adjacent pixels.
_LAG_WEIGHTS = np.cos(np.pi * (np.arange(SIDE) + 0.5) / SIDE)


@dataclass(frozen=True)
class Noise:
    """A model of an image's noise: its variance at each brightness, and its correlations.

    The covariance between the channels of one DCT coefficient is `spectrum`, scaled by the
    channels' `variances`.
    """

    levels: Array  # [C, K]: brightnesses, in rising order.
    variances: Array  # [C, K]: the noise's variance at those brightnesses.
    spectrum: Array  # [16, 16, C, C]. Over all frequencies, each channel's mean is 1.
    # The noise's correlation with the next pixel in the row, and with the next in the column.
    correlation: tuple[float, float]
    correlated: bool  # Whether that correlation is clearly more than chance.
    # How much the power of the detail varies between blocks of one brightness. It is low for noise,
    # and high for texture.
    unevenness: float
    # The quiet blocks' power at low frequencies, divided by that at middle ones. A scene makes it
    # high.
    slant: float
    std: float  # The noise's standard deviation over the whole picture.
    contrast: float  # The standard deviation of the picture itself, including its noise.

    @property
    def processed(self) -> bool:
        """Return whether a camera has smoothed the noise, in some places more than in others."""
        return min(self.correlation) > _SMOOTHED and self.unevenness > _EVEN * 1.2

    @property
    def gains(self) -> Array:
        """Return each channel's increase in variance per unit of light: the value of one photon."""
        rises, spans = (np.diff(values[:, -2:])[:, 0] for values in (self.variances, self.levels))
        return np.asarray(rises / spans.clip(1e-30), np.float32)

    @cached_property
    def roots(self) -> Array:
        """Return the matrix square root of `spectrum` at each frequency, as [C, C, 16, 16].

        Multiplying the DCT of white noise by it gives noise with that spectrum.
        """
        values, vectors = np.linalg.eigh(self.spectrum)
        roots = (vectors * np.sqrt(values.clip(0))[..., None, :]) @ vectors.mT
        return np.ascontiguousarray(roots.transpose(2, 3, 0, 1), np.float32)

    def deviations(self, light: Array) -> Array:
        """Return the noise's standard deviation at each pixel of a clean image [..., C, H, W]."""
        curves = zip(np.moveaxis(light, -3, 0), self.levels, self.variances, strict=True)
        return np.stack([np.sqrt(np.interp(*curve)) for curve in curves], -3, dtype=np.float32)


def dct(blocks: Array, *, inverse: bool = False) -> Array:
    """Apply the orthonormal discrete cosine transform, or its inverse, to the last two axes."""
    from scipy import fft  # Imported late, because that is slow.

    return np.asarray((fft.idctn if inverse else fft.dctn)(blocks, axes=(-2, -1), norm="ortho"))


def dct_blocks(planes: Sequence[Tensor]) -> Array:
    """Sample 16×16 blocks evenly from `planes` [C, H, W], and return their DCT [C, B, 16, 16]."""
    sampled = [np.empty((len(planes[0]), 0, SIDE, SIDE), np.float32)]
    for plane in (candidate for candidate in planes if min(candidate.shape[1:]) >= SIDE):
        tiles = plane.unfold(1, SIDE, SIDE // 2).unfold(2, SIDE, SIDE // 2).numpy()
        total = tiles.shape[1] * tiles.shape[2]
        count = min(total, max(1, _MOST_BLOCKS // len(planes)))
        rows, columns = np.divmod(np.arange(count) * total // count, tiles.shape[2])
        sampled.append(tiles[:, rows, columns])
    blocks = np.concatenate(sampled, 1)
    return dct(blocks) if blocks.size else blocks


def _without_slopes(blocks: Array) -> Array:
    """Return the DCT `blocks` without the higher frequencies that a brightness gradient causes.

    A gradient spreads over all odd frequencies of its axis, where it would be measured as noise.
    """
    ramp = dct(np.arange(SIDE, dtype=np.float32)[None] - (SIDE - 1) / 2)[0]
    blocks = blocks.copy()
    for line in (blocks[:, :, 0], blocks[:, :, :, 0]):
        line[..., 2:] -= line[..., 1:2] * ramp[2:] / ramp[1]
    return blocks


def fit_noise_model(blocks: Array) -> Noise:
    """Fit a `Noise` model to the DCT `blocks` from `dct_blocks`, of which there must be some."""
    blocks = _without_slopes(blocks)
    means, powers = blocks[:, :, 0, 0] / SIDE, np.square(blocks)
    contrast = float(np.sqrt(means.var(1).mean() + powers[:, :, _ORDER > 0].mean()))
    least = max((1e-5 * contrast) ** 2, 1e-24)
    lows, rest, fine = (powers[:, :, band].mean(2) + least for band in (_LOW, _REST, _FINE))
    unit = rest.mean(1, keepdims=True)
    scene_power, detail_power = (lows / unit).mean(0), (rest / unit).mean(0)
    quiet = _quietest(means.mean(0), scene_power, _QUIET)
    plain = _plainest(quiet, means.mean(0), scene_power, detail_power)
    scaled = blocks[:, plain] / np.sqrt(rest[:, plain].mean(1))[:, None, None, None]
    spectrum = np.einsum("cbij,dbij->ijcd", scaled, scaled) / len(plain)
    mean_power = spectrum.diagonal(0, 2, 3).mean(2) + 1e-12
    correlation = _correlation(mean_power)
    slant = float(
        mean_power[(_ORDER == 2) | (_ORDER == 3)].mean() / mean_power[abs(_ORDER - 7) <= 1].mean()
    )
    correlated = max(map(abs, correlation)) > _WHITE + 0.25 / len(plain) ** 0.5
    smoothed = min(correlation) > _SMOOTHED
    if not correlated:
        spectrum = np.broadcast_to(spectrum[_FINE].mean(0), spectrum.shape)
        shares = spectrum[0, 0].diagonal() + 1e-12
        curves = [
            _variance_curve(
                channel_means, band, _quietest(channel_means, low, _QUIET_IF_WHITE, refine_top=True)
            )
            for channel_means, low, band in zip(means, lows, fine, strict=True)
        ]
    else:
        spectrum = _without_scene(spectrum, mean_power, max(correlation))
        shares = spectrum.diagonal(0, 2, 3).mean((0, 1)) + 1e-12
        curves = [
            _variance_curve(
                channel_means,
                band * share,
                _quietest(channel_means, scene_power, _QUIET, refine_top=not smoothed),
            )
            for channel_means, band, share in zip(means, rest, shares, strict=True)
        ]
    levels, variances = np.stack(curves, 1)
    usual = np.array([np.interp(*curve) for curve in zip(means, levels, variances, strict=True)])
    least_detail, usual_detail = np.quantile((rest / usual).mean(0), [0.1, 0.6])
    unevenness = float(usual_detail / least_detail) if least_detail > 1e-3 else np.inf
    # A camera smooths quiet areas most, so they understate the noise elsewhere.
    boost = float(np.clip(unevenness / _EVEN, 1, _MOST_HIDDEN)) if smoothed else 1
    return Noise(
        levels,
        variances * boost,
        spectrum / np.sqrt(np.outer(shares, shares)),
        correlation,
        correlated,
        unevenness,
        slant,
        float(np.sqrt(boost * usual.mean())),
        contrast,
    )


def _bins(means: Array, *, refine_top: bool = False) -> list[NDArray[np.intp]]:
    """Sort the blocks by their `means`, and return their indices in bins of equal size.

    With `refine_top`, the brightest bin is halved repeatedly, because bright spots are rare.
    """
    bins = np.array_split(means.argsort(kind="stable"), min(_BINS, max(1, len(means) // 6)))
    while refine_top and len(bins[-1]) >= 12:
        bins[-1:] = np.array_split(bins[-1], 2)
    return bins


def _quietest(
    means: Array, scene_power: Array, share: float, *, refine_top: bool = False
) -> list[NDArray[np.intp]]:
    """Select the fraction `share` of blocks with the least `scene_power` in each brightness bin.

    Return their indices, bin by bin. `means` holds the blocks' brightness, and `refine_top` is
    passed to `_bins`.
    """
    return [
        members[scene_power[members].argsort()[: max(1, round(share * len(members)))]]
        for members in _bins(means, refine_top=refine_top)
    ]


def _plainest(
    quiet: list[NDArray[np.intp]], means: Array, scene_power: Array, detail_power: Array
) -> NDArray[np.intp]:
    """Return the indices of the `quiet` blocks that are fit for measuring the noise's spectrum.

    A brightness bin is left out if its blocks are blank, or if even they show the scene.
    `scene_power` is each block's power at low frequencies, and `detail_power` at the higher ones.
    """
    levels, low, rest = (
        np.array([values[members].mean() for members in quiet])
        for values in (means, scene_power, detail_power)
    )
    usable = (rest > 1e-4 * rest.max()) & (rest <= _variance_limits(levels, rest))
    usable |= not usable.any()
    slant = low / rest
    kept = usable & (slant <= 1.5 * np.quantile(slant[usable], 0.3))
    return np.concatenate([members for members, keep in zip(quiet, kept, strict=True) if keep])


def _variance_limits(levels: Array, variances: Array) -> Array:
    """Return the largest variance that is plausible for noise at each brightness in `levels`.

    Photon noise grows at most in proportion to the light, so anything more is texture.
    """
    light = levels - levels[0]
    not_blank = variances > 1e-4 * variances.max()
    growth = np.maximum(1, light / max(float(np.median(light[not_blank])), 1e-30))
    return np.asarray(_STEEPEST * np.median(variances[not_blank]) * growth)


def _correlation(power: Array) -> tuple[float, float]:
    """Return the correlation of adjacent pixels along rows and along columns.

    `power` is the spectrum [16, 16]. Each axis is measured in the high frequencies of the other,
    where a scene has little power.
    """
    across, down = (oriented[_HIGH].mean(0) for oriented in (power, power.T))
    return float(across @ _LAG_WEIGHTS / across.sum()), float(down @ _LAG_WEIGHTS / down.sum())


def _without_scene(spectrum: Array, power: Array, correlation: float) -> Array:
    """Return the noise's `spectrum` with the scene's contribution to low frequencies removed.

    Even quiet blocks hold some of the scene, so the low frequencies are capped at a bound that is
    extrapolated from the high ones. The bound is exact for noise whose correlation is a product of
    the rows' and the columns'. `power` [16, 16] is the spectrum averaged over the channels, and
    `correlation` is that of adjacent pixels.
    """
    bounds = [
        factor * np.outer(power.T[band].mean(0), power[band].mean(0)) / power[band, band].mean()
        for band, factor in ((_MIDDLE, 1.15), (_HIGH, 1.2 + 4 * correlation**2))
    ]
    spectrum = spectrum * np.minimum(1, np.minimum(*bounds) / power)[..., None, None]
    # These two hold a block's brightness gradient, so the next ones stand in.
    spectrum[0, 1], spectrum[1, 0] = spectrum[0, 2], spectrum[2, 0]
    spectrum[0, 0] = (spectrum[0, 2] + spectrum[2, 0]) / 2
    return np.asarray(spectrum, np.float32)


def _variance_curve(means: Array, variances: Array, bins: list[NDArray[np.intp]]) -> Array:
    """Return the curve [2, K] of the noise's variance against brightness, with a point per bin.

    `means` and `variances` describe the blocks, and `bins` holds their indices. A point at each end
    extends the curve along a straight line.
    """
    levels, bin_variances = (
        np.array([values[members].mean() for members in bins]) for values in (means, variances)
    )
    bin_variances = np.minimum(bin_variances, _variance_limits(levels, bin_variances))
    levels, bin_variances = levels.astype(float), bin_variances.astype(float)
    weights = 1 / (bin_variances + 0.1 * bin_variances.mean()) ** 2
    light = levels - np.average(levels, weights=weights)
    # The second term shrinks the slope if all blocks are about equally bright, when it would be
    # chance.
    spread = np.average(light**2, weights=weights) + bin_variances.mean() / SIDE**2
    gain = max(0, np.average(light * bin_variances, weights=weights) / spread)
    reach = 1e3 * (np.ptp(levels) + np.sqrt(bin_variances.mean()))
    below = min(reach, bin_variances[0] / 2 / gain) if gain else reach
    ends = (
        (levels[0] - below, bin_variances[0] - gain * below),
        (levels[-1] + reach, bin_variances[-1] + gain * reach),
    )
    return np.column_stack([ends[0], np.stack([levels, bin_variances]), ends[1]]).astype(np.float32)
