"""Apply a Wiener filter to the cosine coefficients of each patch, and estimate its error."""

from collections.abc import Iterator

import torch
from torch import Tensor

from scotopic.tasks.restore.picture.observation import (
    Observation,
    PatchAverage,
    patches_of,
    strips,
    to_coefficients,
)


def shrink(observation: Observation, pilot: Tensor, side: int, stride: int) -> Tensor:
    """Denoise `observation` by shrinking each patch's DCT coefficients, and return [K, H, W].

    The Wiener gains come from `pilot` [K, H, W], a first estimate of the result. The patches have
    `side` pixels each way, and lie `stride` apart.
    """
    average = PatchAverage(observation.values, side)
    noisy, guide = patches_of(observation.values, side, stride), patches_of(pilot, side, stride)
    for rows, variances in _noise_by_strip(observation, side, stride):
        coefficients, gains = to_coefficients(noisy[rows]), _wiener_gains(guide[rows], variances)
        noise_left = (gains.square() * variances).sum(3)
        average.add(gains * coefficients, 1 / noise_left, stride, rows.start * stride)
    return average.result()


def error_variances(observation: Observation, estimate: Tensor, side: int, stride: int) -> Tensor:
    """Estimate the variance [K, H, W] of the error that remains in the denoised `estimate`.

    This is the posterior variance of a Wiener filter that takes `estimate` as the signal, on
    patches of `side` pixels that lie `stride` apart.
    """
    average = PatchAverage(observation.values, side)
    patches = patches_of(estimate, side, stride)
    for rows, variances in _noise_by_strip(observation, side, stride):
        errors = (_wiener_gains(patches[rows], variances) * variances).mean(3)
        flat_patches = torch.zeros_like(variances)
        flat_patches[..., 0] = errors * side
        average.add(flat_patches, torch.ones_like(errors), stride, rows.start * stride)
    return average.result()


def _noise_by_strip(
    observation: Observation, side: int, stride: int
) -> Iterator[tuple[slice, Tensor]]:
    """Yield each strip of patches, with the noise's variance in each of their coefficients."""
    local = observation.patch_variances(side, stride)
    by_frequency = observation.coefficient_variances(side)
    for rows in strips(*local.shape[:2]):
        yield rows, local[rows, :, :, None] * by_frequency


def _wiener_gains(patches: Tensor, variances: Tensor) -> Tensor:
    """Return the Wiener gain of each DCT coefficient, taking `patches` as the clean signal."""
    powers = to_coefficients(patches).square_()
    gains = powers / (powers + variances)
    gains[..., 0] = 1  # A patch keeps its mean.
    return gains
