"""Estimate a camera's gain from how each pixel of a movie varies between frames.

A single frame cannot tell fine texture from noise, but the difference of two frames has lost the
texture. Changes in the scene are smooth in space, so the noise is read from the checkerboard
component of that difference in each 2×2 block.
"""

from collections.abc import Sequence

import numpy as np

from scotopic.corruptions.sensor.arrays import Array, to_linear
from scotopic.corruptions.sensor.line import Line, weighted_solution
from scotopic.options.sensor import Encoding

_MOST_POINTS, _FEWEST_POINTS = 16, 4
_FEWEST_SAMPLES = 500  # The minimum number of samples for each point.
# The relative error that changes in the scene cause in a point, however many samples it has.
_MODEL_ERROR = 0.01


def fit_line_over_time(movies: Sequence[Array], encoding: Encoding) -> Line | None:
    """Fit variance = gain·mean + intercept to pairs of consecutive frames.

    Each of `movies` is [pairs, 2, C, H, W] in 0..1, with NaN where a pixel holds no measurement.
    Returns None if there are too few samples.
    """
    parts = [_samples(to_linear(movie, encoding)) for movie in movies]
    samples = np.concatenate([np.empty((3, 0)), *parts], 1)
    count = min(_MOST_POINTS, samples.shape[1] // _FEWEST_SAMPLES)
    if count < _FEWEST_POINTS:
        return None
    bins = np.array_split(samples[1:, samples[0].argsort(kind="stable")], count, 1)
    means, variances = np.array([part.mean(1) for part in bins]).T
    errors = np.array([part[1].std() / np.sqrt(part.shape[1]) for part in bins])
    usable = errors > 0
    if usable.sum() < _FEWEST_POINTS:
        return None
    means, variances, errors = means[usable], variances[usable], errors[usable]
    design = np.stack([means, np.ones_like(means)], 1)
    weights = 1 / np.hypot(errors, _MODEL_ERROR * variances)
    line, covariance = weighted_solution(design, variances, weights)
    residuals = np.abs(design @ line - variances)
    misfit = float(((residuals - 2 * errors).clip(min=0) / variances).mean())
    scatter = max(1, np.square(residuals * weights).sum() / (len(means) - 2))
    gain, intercept = line.tolist()
    gain_error, intercept_error = np.sqrt(scatter * np.diag(covariance)).tolist()
    return Line(gain, intercept, gain_error, intercept_error, misfit, means, variances)


def _samples(movie: Array) -> Array:
    """Return a sort key, a mean and a noise variance for each 2×2 block of each pair, as [3, N].

    The key is the block's brightness in the other pairs. Using its own brightness would also sort
    the blocks by their noise, which flattens the fitted line.
    """
    height, width = (side // 2 * 2 for side in movie.shape[-2:])
    corners = [movie[..., row:height:2, column:width:2] for row in (0, 1) for column in (0, 1)]
    means = np.mean(corners, (0, 2), np.float64)
    checkerboard = corners[0] - corners[1] - corners[2] + corners[3]
    variances = np.square(checkerboard[:, 0] - checkerboard[:, 1], dtype=np.float64) / 8
    measured = np.isfinite(means)
    others = measured.sum(0) - 1
    keys = (np.nansum(means, 0) - means) / others.clip(min=1)
    return np.stack([keys, means, variances])[:, measured & (others > 0)]
