"""Denoise with a Gaussian mixture model of patches, which is fitted to the noisy picture itself.

Each patch is whitened, so that its noise has the identity as its covariance. A component whose
signal has the covariance S then explains a patch z with the likelihood N(z; 0, S + I), and
estimates it as S (S + I)⁻¹ z. The result is the mean of those estimates under the posterior.
"""

from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Generator, Tensor

from scotopic.tasks.restore.picture.observation import (
    Observation,
    PatchAverage,
    from_cosines,
    patches_of,
    strips,
    to_coefficients,
    to_cosines,
)

SIDE = 16  # The side of a patch, in pixels.

_COMPONENTS, _ITERATIONS = 12, 6
_CROSSOVER = 2 / 3  # The coarse scale counts up to this share of its highest frequency.
_PATCHES_PER_COMPONENT = 2000
# The number of DCT coefficients that the mixture models, for one channel and for several.
_DIMENSIONS, _DIMENSIONS_WITH_CHANNELS = 80, 140
_OUTLIER = 4  # Any other coefficient is kept only if it passes this many deviations of the noise.
_PIXELS_PER_SAMPLE = 16  # Overlapping patches give one independent sample per this many pixels.


@dataclass(frozen=True)
class Mixture:
    """A mixture of M zero-mean Gaussians for D-dimensional signals under unit white noise."""

    log_weights: Tensor  # [M]
    axes: Tensor  # [M, D, D]: the eigenvectors of each signal covariance, in columns.
    powers: Tensor  # [M, D]: their eigenvalues.

    @classmethod
    def fit(cls, samples: Tensor, components: int, worth: float, generator: Generator) -> Self:
        """Fit a mixture of `components` Gaussians to noisy `samples` [N, D] by stochastic EM.

        Overlapping patches are not independent, so each sample counts as the fraction `worth` of an
        independent one. The components are initialised by sorting the samples by their energy into
        overlapping classes.
        """
        ranks = samples.square().sum(1).argsort().argsort() * components // len(samples)
        jitter = torch.randint(-2, 3, ranks.shape, generator=generator)
        mixture = cls._of_classes(samples, (ranks + jitter).clamp(0, components - 1), worth)
        for _ in range(_ITERATIONS - 1):
            cumulative = mixture.posterior(samples).cumsum(1)[:, :-1]
            labels = (cumulative < torch.rand(len(samples), 1, generator=generator)).sum(1)
            mixture = cls._of_classes(samples, labels, worth)
        return mixture

    @classmethod
    def _of_classes(cls, samples: Tensor, labels: Tensor, worth: float) -> Self:
        """Build a mixture with one component for the `samples` of each value of `labels`.

        `worth` is the fraction of an independent sample that each one counts as.
        """
        counts = labels.unique(return_counts=True)[1]
        classes = samples[labels.argsort(stable=True)].double().split(counts.tolist())
        covariances = torch.stack([members.T @ members / len(members) for members in classes])
        eigenvalues, axes = torch.linalg.eigh(covariances)
        powers = signal_powers(eigenvalues, samples.shape[1] / (worth * counts[:, None]))
        # Directions in which no component has signal would only cost time.
        rank = max(1, int((powers > 0).sum(1).max()))
        return cls(counts.log(), axes[..., -rank:].float(), powers[:, -rank:].float())

    def posterior(self, samples: Tensor) -> Tensor:
        """Compute the probability [N, M] that each component produced each of `samples` [N, D]."""
        scaled_axes = self.axes * self.gains.sqrt()[:, None]
        explained = torch.stack([(samples @ axes).square_().sum(1) for axes in scaled_axes], 1)
        scores = (explained - self.powers.log1p().sum(1)) / 2 + self.log_weights
        # Tiny probabilities would be denormal numbers, which are slow.
        return (scores - scores.amax(1, keepdim=True)).clamp(min=-30).softmax(1)

    @property
    def gains(self) -> Tensor:
        """Return the Wiener gain [M, D] along each axis of each component."""
        return self.powers / (self.powers + 1)

    def estimate(self, samples: Tensor) -> tuple[Tensor, Tensor]:
        """Denoise `samples` [N, D], and return their posterior means and degrees of freedom [N]."""
        posterior, means = self.posterior(samples), torch.zeros_like(samples)
        filters = (self.axes * self.gains[:, None]) @ self.axes.mT
        for probability, wiener_filter in zip(posterior.T, filters, strict=True):
            means.addcmul_(samples @ wiener_filter, probability[:, None])
        return means, posterior @ self.gains.sum(1)


def signal_powers(eigenvalues: Tensor, aspect: Tensor) -> Tensor:
    """Estimate the signal's power along each eigenvector of a sample covariance with unit noise.

    `aspect` is the number of dimensions over the number of samples. Noise alone gives eigenvalues
    up to (1 + √aspect)². Above that, a signal of power p gives (1 + p)(1 + aspect / p), and the
    eigenvector holds the share (1 − aspect / p²) / (1 + aspect / p) of it.
    """
    excess = eigenvalues - 1 - aspect
    powers = (excess + (excess.square() - 4 * aspect).sqrt()) / 2
    aligned = (1 - aspect / powers.square()) / (1 + aspect / powers)
    return (powers * aligned).where(eigenvalues > (1 + aspect.sqrt()).square(), 0).clamp(min=0)


def mixture_filter(observation: Observation, stride: int, generator: Generator) -> Tensor:
    """Denoise `observation` with a Gaussian mixture of its own patches, and return [K, H, W].

    The patches lie `stride` pixels apart. The filter runs at full and at half resolution, and the
    low frequencies are taken from the latter. That removes the coarse noise that a single patch
    cannot distinguish from the scene.
    """
    fine = to_cosines(_filter_one_scale(observation, stride, _COMPONENTS, generator))
    coarse = to_cosines(
        _filter_one_scale(observation.halved(), stride, _COMPONENTS // 2, generator)
    )
    _, height, width = coarse.shape
    frequencies = torch.hypot(torch.arange(height)[:, None] / height, torch.arange(width) / width)
    fine[:, :height, :width].lerp_(coarse, (1 - frequencies / _CROSSOVER).clamp(min=0))
    return from_cosines(fine)


def _filter_one_scale(
    observation: Observation, stride: int, components: int, generator: Generator
) -> Tensor:
    """Fit a mixture to the patches of `observation`, and denoise them with it."""
    frequency_deviations = observation.coefficient_variances(SIDE).sqrt()
    count = min(components * _PATCHES_PER_COMPONENT, 2 * observation.values[0].numel())
    samples, symmetries = _draw_patches(observation, count, generator)
    samples = to_coefficients(samples).div_(frequency_deviations)
    samples[..., 0] = 0  # A patch keeps its mean, so that is not modelled.
    samples = samples.flatten(1)
    powers = torch.linalg.vector_norm(samples, dim=0)
    dimensions = _DIMENSIONS if len(observation.values) == 1 else _DIMENSIONS_WITH_CHANNELS
    modelled = powers.topk(dimensions).indices
    independent = observation.values[0].numel() * symmetries / _PIXELS_PER_SAMPLE
    worth = independent / (independent + count)
    mixture = Mixture.fit(samples[:, modelled], components, worth, generator)

    average = PatchAverage(observation.values, SIDE)
    patches = patches_of(observation.values, SIDE, stride)
    local_deviations = observation.patch_variances(SIDE, stride).sqrt()
    for rows in strips(*patches.shape[:2]):
        deviations = local_deviations[rows, :, :, None] * frequency_deviations
        noisy = to_coefficients(patches[rows]).div_(deviations)
        kept = F.hardshrink(noisy, _OUTLIER)
        kept[..., 0] = noisy[..., 0]
        means, freedom = mixture.estimate(noisy.flatten(0, 1).flatten(1)[:, modelled])
        kept.view(len(means), -1)[:, modelled] = means
        weights = 1 / (freedom + 1).view(*noisy.shape[:2], 1)
        average.add(kept.mul_(deviations), weights, stride, rows.start * stride)
    return average.result()


def _draw_patches(observation: Observation, count: int, generator: Generator) -> tuple[Tensor, int]:
    """Draw `count` random patches, flipped and transposed, in units of their noise.

    Return them with the number of symmetries used, which is 8 for isotropic noise and otherwise 4.
    """
    patches = patches_of(observation.values, SIDE)
    rows, columns = (
        torch.randint(size, (count,), generator=generator) for size in patches.shape[:2]
    )
    deviations = observation.patch_variances(SIDE)[rows, columns].sqrt()
    drawn = patches[rows, columns].div_(deviations[..., None, None])
    symmetries = 8 if observation.isotropic else 4
    parts = [
        apply_symmetry(part, symmetry) for symmetry, part in enumerate(drawn.chunk(symmetries))
    ]
    return torch.cat(parts), symmetries


def apply_symmetry(images: Tensor, symmetry: int) -> Tensor:
    """Flip and transpose `images` [..., H, W] by one of a square's eight symmetries, 0 to 7.

    The first four only flip, and so keep rows as rows.
    """
    mirrored = images.flip([axis for bit, axis in ((1, -1), (2, -2)) if symmetry & bit])
    return mirrored.mT if symmetry & 4 else mirrored
