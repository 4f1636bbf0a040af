"""Add back to a denoised movie whatever was removed but cannot have been noise."""

import numpy as np
import torch
from torch import Tensor

from scotopic.tasks.restore.movie.lowrank import blur_frames
from scotopic.tasks.restore.movie.noise import MovieNoise

_REGION = 8  # The mean brightness is restored under a blur with this σ, in pixels.
# The mean square of pure noise over a few neighbouring pixels rarely exceeds `_VARIANCES` times its
# variance plus `_PHOTONS` times the squared value of one photon.
_VARIANCES, _PHOTONS = 2.5, 10
_SUSPECT = 5  # A frame is searched only if one of its pixels passes that limit by this factor.


def restore_lost_signal(movie: Tensor, values: Tensor, noise: MovieNoise) -> Tensor:
    """Correct `values` [T, H, W], the denoised version of `movie`, in place, and return them.

    Each region gets back its mean brightness, and each place gets back anything removed that is too
    strong to be noise. No value stays below the movie's lowest, so photon counts do not become
    negative. The result is NaN wherever the movie is.
    """
    removed = movie - values
    values.add_(removed, alpha=0)  # 0 × NaN is NaN.
    counts = len(movie) - removed.isnan().sum(0).float()
    removed.nan_to_num_(0)
    limit = noise.variance(values).mul_(_VARIANCES).add_(_PHOTONS * noise.gain**2)
    ratio = removed.square().div_(limit).nan_to_num_(0)
    suspect = ratio.amax((1, 2)) > _SUSPECT
    excess = removed[suspect] * (1 - 1 / blur_frames(ratio[suspect], 1).clamp_min(1))
    values[suspect] += excess
    lost = removed.sum(0) - excess.sum(0)
    values += blur_frames(lost, _REGION) / blur_frames(counts, _REGION).clamp_min(1e-6)
    return torch.clamp_min_(values, float(np.fmin.reduce(movie.numpy(), None)))
