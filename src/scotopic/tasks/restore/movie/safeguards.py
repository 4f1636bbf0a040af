"""Give back to a denoised movie what cannot have been noise."""

import numpy as np
import torch
from torch import Tensor

from scotopic.tasks.restore.movie.lowrank import blur_frames
from scotopic.tasks.restore.movie.noise import MovieNoise

_REGION = 8  # The deviation of a blur, in pixels.
# A few neighbouring pixels of noise rarely have more than this times its variance, and the squares
# of so many photons.
_VARIANCES, _PHOTONS = 2.5, 10
_SUSPECT = 5  # A frame is searched only if one of its pixels passes that limit by this factor.


def safeguarded(movie: Tensor, values: Tensor, noise: MovieNoise) -> Tensor:
    """Correct `values` [T, H, W], the result for `movie`, in place. They get the movie's NaN.

    Each region gets back its mean light, and each place whatever is too strong to be noise. No
    value stays below the movie's lowest, so photon counts do not become negative.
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
