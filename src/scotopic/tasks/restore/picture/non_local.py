"""Denoise each patch together with the patches nearby that look most like it.

A first estimate, the pilot, chooses each group and stands in for its clean patches.
"""

import torch
from torch import Tensor

from scotopic.tasks.restore.picture.observation import (
    Observation,
    PatchAverage,
    patches_of,
    to_coefficients,
)

_GROUP = 64  # The number of similar patches that are denoised together.
_BLOCK = 32  # The reference patches of a square with this side share their candidates.
_REACH = 12  # How many pixels the candidates extend beyond that square.
_ROUNDING = 1e-5  # Keeps a group invertible in float32 when its contrast dwarfs the noise.


def non_local_filter(observation: Observation, pilot: Tensor, side: int, stride: int) -> Tensor:
    """Denoise `observation` by filtering groups of similar patches, and return [K, H, W].

    `pilot` is a first estimate of the result, which is used to find the groups and to build their
    filters. The patches have `side` pixels each way, and every `stride`-th one along each axis
    starts a group.
    """
    frequency_deviations = observation.coefficient_variances(side).sqrt()
    noisy_patches, pilot_patches = patches_of(observation.values, side), patches_of(pilot, side)
    local_variances = observation.patch_variances(side)
    average = PatchAverage(pilot, side)
    for rows, down in _blocks(noisy_patches.shape[0], stride):
        for columns, across in _blocks(noisy_patches.shape[1], stride):
            noisy, first = (
                to_coefficients(patches[down, across]).flatten(0, 1)
                for patches in (noisy_patches, pilot_patches)
            )
            grid = down.stop - down.start, across.stop - across.start
            groups = _most_similar(first.flatten(1), (rows[:, None] * grid[1] + columns).flatten())
            variances = local_variances[down, across].flatten(0, 1)[groups].mean(1, keepdim=True)
            deviations = variances.sqrt()[..., None] * frequency_deviations
            members = groups.flatten()
            noisy_groups, pilot_groups = (
                values.index_select(0, members).unflatten(0, groups.shape).div_(deviations)
                for values in (noisy, first)
            )
            # The channels differ greatly in their signal, so each gets a filter of its own.
            channels = zip(noisy_groups.unbind(2), pilot_groups.unbind(2), strict=True)
            estimates = torch.stack([ridge_estimates(*channel) for channel in channels], 2)
            estimates = estimates.mul_(deviations).flatten(0, 1)
            counts = members.bincount(minlength=len(noisy)).float()
            sums = torch.zeros_like(noisy).index_add_(0, members, estimates)
            means = sums.div_(counts.clamp(min=1)[:, None, None]).unflatten(0, grid)
            average.add(means, counts.view(*grid, 1), 1, down.start, across.start)
    return average.result()


def ridge_estimates(noisy: Tensor, pilot: Tensor) -> Tensor:
    """Denoise groups of `noisy` patches [G, N, D], whose noise is white with a variance of 1.

    `pilot` is a first estimate of the same shape, which stands in for the clean patches.

    With the patches in the rows of Y and their clean values in those of X, the combination Θ Y
    with the least expected error has Θ = X Xᵀ (X Xᵀ + D I)⁻¹ = I − D (X Xᵀ + D I)⁻¹. It is applied
    to the differences from the group's mean.
    """
    size = noisy.shape[2]
    centred = pilot - pilot.mean(1, keepdim=True)
    gram = centred @ centred.mT
    diagonal = gram.diagonal(0, 1, 2)
    diagonal += size + _ROUNDING * diagonal.mean(1, keepdim=True)
    return torch.baddbmm(noisy, gram.inverse(), noisy - noisy.mean(1, keepdim=True), alpha=-size)


def _blocks(count: int, stride: int) -> list[tuple[Tensor, slice]]:
    """Divide `count` patch positions along an axis into blocks of reference patches.

    Every `stride`-th position is a reference. Return each block's references with the range in
    which similar patches are searched. The references are counted from the start of that range.
    """
    references = torch.tensor(sorted({*range(0, count, stride), count - 1}))
    blocks = []
    for block in references.split(_BLOCK // stride):
        start, stop = max(0, int(block[0]) - _REACH), min(count, int(block[-1]) + _REACH + 1)
        blocks.append((block - start, slice(start, stop)))
    return blocks


def _most_similar(candidates: Tensor, references: Tensor) -> Tensor:
    """Return the indices of the `candidates` [N, D] that are nearest to each reference patch.

    `references` holds indices into `candidates`. Each reference is always in its own group.
    """
    centred = candidates - candidates.mean(0)
    distances = torch.addmm(centred.square().sum(1), centred[references], centred.T, alpha=-2)
    distances[torch.arange(len(references)), references] = -torch.inf
    return distances.topk(min(_GROUP, len(candidates)), largest=False, sorted=False).indices
