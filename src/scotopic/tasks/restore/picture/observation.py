"""Prepare a noisy plane for the patch filters, and convert between patches and coefficients.

The channels are mixed so that their noise is independent. A patch is then described by its cosine
coefficients, whose noise is nearly independent too, and has a known variance.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import torch
import torch.nn.functional as F
from torch import Generator, Tensor

from scotopic.tasks.restore.noisy.noise import Noise, dct
from scotopic.tasks.restore.noisy.synthesis import blurred
from scotopic.tasks.restore.picture.depth import Guide

# No variance is taken to be below this share of the usual one, so that whitening stays finite.
_VARIANCE_FLOOR = 1e-3
# The σ, in pixels, of the blurs that estimate the brightness on which the noise depends.
_LIGHT_BLURS = (1.5, 3, 6, 12)
# A blur is wide enough once it covers this many photons. A single photon counts as 2 at its centre.
_ENOUGH_PHOTONS = 4
_WINDOW_SHAPE = 3.0  # Kaiser's β.


@dataclass(frozen=True)
class Observation:
    """A noisy plane, and its guide if it has one, prepared for the patch filters.

    Their channels are mixed into K channels whose noise is independent and has a variance of about
    1.
    """

    values: Tensor  # [K, H, W]
    variances: Tensor  # [K, H, W]: the variance of each value's noise.
    spectrum: Tensor  # [K, 16, 16]: the noise's power at each frequency, with a mean of 1.
    unmixing: Tensor  # [C, K]: takes the values back to the plane's own channels.
    means: Tensor  # [C, 1, 1]: the means that were subtracted from the plane's own channels.
    isotropic: bool  # Whether the noise is the same after swapping rows and columns.

    @classmethod
    def of(cls, plane: Tensor, noise: Noise, guide: Guide | None = None) -> Self:
        """Build the observation of `plane` [C, H, W], which has this `noise`, and of its `guide`.

        The channels of both are mixed along their principal axes.
        """
        planes = plane[None] if guide is None else torch.stack([plane, guide.values])
        means = planes.mean((2, 3), keepdim=True)
        centred = (planes - means) / noise.std
        deviations = local_deviations(planes, noise) / noise.std
        if guide is not None:
            deviations[1] *= guide.variance_share.sqrt()
        centred, deviations = centred.flatten(0, 1), deviations.flatten(0, 1)

        # The planes share one spectrum, and their noise is independent.
        spectra = torch.tensor(noise.spectrum, dtype=torch.float32).contiguous()
        spectra = torch.kron(torch.eye(len(planes))[None, None], spectra)
        products = deviations.flatten(1) @ deviations.flatten(1).T / deviations[0].numel()
        correlations = spectra.mean((0, 1))
        mixing = _principal_axes(centred, correlations * products)

        weighted = mixing[:, :, None] * mixing[:, None] * correlations
        variances = torch.stack(
            [(torch.tensordot(form, deviations, 1) * deviations).sum(0) for form in weighted]
        )
        spectrum = torch.einsum("kc,ijcd,kd->kij", mixing, spectra * products, mixing)
        spectrum = spectrum.clamp(min=_VARIANCE_FLOOR)
        return cls(
            values=torch.tensordot(mixing, centred, 1),
            variances=variances.clamp(min=_VARIANCE_FLOOR),
            spectrum=spectrum / spectrum.mean((1, 2), keepdim=True),
            unmixing=mixing.inverse()[: len(plane)] * noise.std,
            means=means[0],
            isotropic=not noise.correlated,
        )

    def to_plane(self, values: Tensor) -> Tensor:
        """Convert `values` [K, H, W] to the plane's own channels and units."""
        return torch.einsum("ck,kyx->cyx", self.unmixing, values) + self.means

    def draw_noise(self, generator: Generator) -> Tensor:
        """Draw Gaussian noise [K, H, W] with the spectrum and the variances of the real noise."""
        white = torch.randn(self.values.shape, generator=generator)
        gains = _resized(self.spectrum, white.shape[1:]).sqrt()
        return from_cosines(white * gains) * self.variances.sqrt()

    def halved(self) -> Self:
        """Return this observation at half the resolution, keeping its lower DCT frequencies.

        The transform is orthonormal, so white noise keeps its variance and the signal doubles.
        """
        (_, height, width), count = self.values.shape, self.spectrum.shape[-1]
        spectrum = _resized(self.spectrum[:, : count // 2, : count // 2], (count, count))
        power = spectrum.mean((1, 2), keepdim=True)
        return replace(
            self,
            values=from_cosines(to_cosines(self.values)[:, : height // 2, : width // 2]),
            variances=F.avg_pool2d(self.variances, 2) * power,
            spectrum=spectrum / power,
        )

    def coefficient_variances(self, side: int) -> Tensor:
        """Return the noise variances [K, side²] of the DCT coefficients of a `side` × `side` patch.

        They are for pixels whose noise has a variance of 1.
        """
        count = self.spectrum.shape[-1]
        frequencies = torch.pi * (torch.arange(count) + 0.5) / count
        phases = frequencies[:, None] * torch.arange(side)
        # The power with which each cosine of the patch responds to each frequency of the noise.
        basis = _cosine_matrix(side)
        response = (basis @ phases.cos().T).square() + (basis @ phases.sin().T).square()
        response = response / response.sum(1, keepdim=True)
        return (response @ self.spectrum @ response.T).flatten(1)

    def patch_variances(self, side: int, stride: int = 1) -> Tensor:
        """Average the noise's variance over each patch, to give [rows, columns, K]."""
        down = F.avg_pool2d(self.variances, (side, 1), (stride, 1))
        return F.avg_pool2d(down, (1, side), (1, stride)).permute(1, 2, 0)


def local_deviations(planes: Tensor, noise: Noise) -> Tensor:
    """Estimate the noise's deviation at each pixel of `planes` [N, C, H, W] from the light there.

    Each pixel takes the narrowest blur that holds a few photons. With fewer, the estimate would
    follow the single photons, and the filters would keep them as spots.
    """
    means = planes.mean((2, 3), keepdim=True)
    gains = torch.from_numpy(noise.gains)[:, None, None]
    variances, undecided = torch.zeros_like(planes), torch.ones_like(planes)
    for width in _LIGHT_BLURS:
        light = blurred(planes - means, width) + means
        estimated = torch.from_numpy(noise.deviations(light.numpy())).square()
        variances.lerp_(estimated, undecided)
        photons = 4 * torch.pi * width**2 * (estimated / gains.square()).nan_to_num(torch.inf)
        undecided *= (2 - 2 * photons / _ENOUGH_PHOTONS).clamp(0, 1)
        if not undecided.any():
            break
    return variances.sqrt()


def _principal_axes(values: Tensor, noise_covariance: Tensor) -> Tensor:
    """Find the matrix that whitens the noise and makes the channels' detail uncorrelated."""
    powers, axes = torch.linalg.eigh(noise_covariance.double())
    whitening = (axes / powers.clamp(min=_VARIANCE_FLOOR).sqrt()).T
    detail = whitening @ (blurred(values, 1) - blurred(values, 4)).flatten(1).double()
    mixing: Tensor = torch.linalg.eigh(detail @ detail.T).eigenvectors.T @ whitening
    return mixing.float()


def _resized(spectrum: Tensor, size: Sequence[int]) -> Tensor:
    """Resize `spectrum` [K, h, w] to `size` by bilinear interpolation."""
    return F.interpolate(spectrum[None], tuple(size), mode="bilinear")[0]


def to_cosines(images: Tensor) -> Tensor:
    """Apply the orthonormal DCT to whole `images` [..., H, W]."""
    return torch.from_numpy(dct(images.numpy()))


def from_cosines(coefficients: Tensor) -> Tensor:
    """Apply the inverse orthonormal DCT to `coefficients` [..., H, W], undoing `to_cosines`."""
    return torch.from_numpy(dct(coefficients.numpy(), inverse=True))


@cache
def _cosine_matrix(side: int) -> Tensor:
    """Return the matrix [side, side] of the orthonormal 1-D DCT."""
    positions = torch.arange(side)
    matrix = torch.cos(torch.pi * positions[:, None] * (positions + 0.5) / side)
    return F.normalize(matrix, dim=1)


@cache
def cosine_basis(side: int) -> Tensor:
    """Build the orthonormal DCT [side², side²] of flattened patches, one frequency in each row."""
    return torch.kron(_cosine_matrix(side), _cosine_matrix(side))


def patches_of(values: Tensor, side: int, stride: int = 1) -> Tensor:
    """View `values` [K, H, W] as overlapping patches [rows, columns, K, side, side]."""
    return values.unfold(1, side, stride).unfold(2, side, stride).permute(1, 2, 0, 3, 4)


def to_coefficients(patches: Tensor) -> Tensor:
    """Transform `patches` [..., K, side, side] to their cosine coefficients [..., K, side²]."""
    return patches.flatten(-2) @ cosine_basis(patches.shape[-1]).T


class PatchAverage:
    """An accumulator that assembles a picture as the weighted average of overlapping patches.

    Each patch's centre counts most. The picture has the shape of `like`, and the patches have
    `side` pixels each way.
    """

    def __init__(self, like: Tensor, side: int) -> None:
        self._sums, self._weights = torch.zeros_like(like), torch.zeros_like(like)
        taper = torch.kaiser_window(side, periodic=False, beta=_WINDOW_SHAPE)
        self._window, self._side = torch.outer(taper, taper).flatten(), side

    def add(
        self, coefficients: Tensor, weights: Tensor, stride: int, top: int, left: int = 0
    ) -> None:
        """Add a grid of patches, given as DCT `coefficients` [rows, columns, K, side²].

        They lie `stride` pixels apart, with the first at `top` and `left`.

        `weights` are [rows, columns, K], or [rows, columns, 1] if the channels share them.
        """
        side, (rows, columns) = self._side, coefficients.shape[:2]
        height, width = (rows - 1) * stride + side, (columns - 1) * stride + side
        region = slice(None), slice(top, top + height), slice(left, left + width)
        weights = weights.flatten(0, 1).T[:, None]
        synthesis = (cosine_basis(side) * self._window).T
        pixels = synthesis @ coefficients.flatten(0, 1).permute(1, 2, 0)
        for total, part in ((self._sums, pixels), (self._weights, self._window[:, None])):
            total[region] += F.fold(part * weights, (height, width), side, stride=stride)[:, 0]

    def result(self) -> Tensor:
        """Return the weighted average [K, H, W] of all the patches that were added."""
        return self._sums / self._weights


def strips(rows: int, columns: int, patches: int = 2048) -> list[slice]:
    """Split a grid of `rows` × `columns` patches into slices of rows of about `patches` each.

    A strip of that size fits in the processor's cache.
    """
    step = max(1, patches // columns)
    return [slice(start, start + step) for start in range(0, rows, step)]
