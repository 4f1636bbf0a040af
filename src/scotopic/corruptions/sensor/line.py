"""Fit the line variance = gain·mean + intercept to noise measurements that clipping has distorted.

Read noise shows only near black, which is exactly where most files clip it. Dropping those points
would lose it. So the fit predicts how clipping would distort each candidate line, and compares that
prediction with the points.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from scotopic.corruptions.sensor.arrays import Array, median
from scotopic.corruptions.sensor.blocks import Points

# The relative error that faint texture causes in a point, however many blocks it has.
_MODEL_ERROR = 0.015


@dataclass(frozen=True)
class Line:
    """A fitted line variance = gain·mean + intercept, with its uncertainty and its points."""

    gain: float
    intercept: float
    gain_error: float  # Standard errors.
    intercept_error: float
    misfit: float  # The points' typical relative distance from the line, beyond sampling error.
    means: Array  # The points that were used, as they would be without clipping.
    variances: Array


@dataclass(frozen=True)
class Range:
    """The values at which pixels clip (`floor` and `ceiling`), and the black level."""

    floor: float
    ceiling: float
    black: float


def fit_line(points: Points, limits: Range) -> Line:
    """Fit variance against mean to `points`, allowing for clipping at `limits`."""
    errors = np.sqrt(points.error**2 + _MODEL_ERROR**2)
    design = np.stack([points.mean, np.ones_like(points.mean)], 1)
    plain, covariance = weighted_solution(design, points.variance, 1 / (errors * points.variance))
    starts = [plain]
    if (points.mean - 2 * np.sqrt(points.variance) < limits.floor).any():
        # Clipped read noise looks much like a higher gain with none, and a descent can end there.
        starts.append(np.array([plain[0] / 3, median(points.variance)]))
    fits = [_gauss_newton(start, covariance, points, errors, limits) for start in starts]
    least, best = min(fits, key=lambda fit: fit[0])
    # If another line fits about as well, the gain's error is at least half the gap between them.
    apart = max(abs(line.gain - best.gain) for loss, line in fits if not loss > least + 2)
    return replace(best, gain_error=max(best.gain_error, apart / 2))


def _gauss_newton(
    line: Array, covariance: Array, points: Points, errors: Array, limits: Range
) -> tuple[float, Line]:
    """Refine `line` (gain, intercept) by robust Gauss–Newton steps on the log variances.

    `errors` holds the points' relative errors, and `covariance` is that of the starting `line`,
    which may be modified. Returns the final loss and the fitted line.
    """
    means, variances, residuals = points.mean, points.variance, np.zeros_like(errors)
    least = points.variance.min()
    for _ in range(12):
        if line[0] <= 0:
            break
        # The line may not reach zero among the points, or there would be no logarithm.
        line[1] = np.maximum(line[1], 0.05 * least - line[0] * points.mean.min())
        means, predicted = _predict(line, points.mean, limits)
        residuals = np.log(points.variance / predicted)
        variances = (line[0] * means + line[1]) * np.exp(residuals)
        nudges = 1e-3 * np.array([line[0], least])
        nudged = [_predict(line + nudge, points.mean, limits)[1] for nudge in np.diag(nudges)]
        slopes = np.log(np.stack(nudged, 1) / predicted[:, None]) / nudges
        scale = max(1.5 * median(np.abs(residuals / errors)), 1)
        weights = 1 / np.sqrt(errors**2 * scale**2 + residuals**2 / 4)
        step, covariance = weighted_solution(slopes, residuals, weights)
        if np.abs(slopes @ step).max() < 1e-3:
            break
        line = line + step / np.abs(slopes @ step).max().clip(min=1)
    misfit = (np.abs(residuals) - 2 * points.error).clip(min=0).mean().item()
    gain, intercept = line.tolist()
    gain_error, intercept_error = np.sqrt(np.diag(covariance)).tolist()
    loss = np.log1p((residuals / errors) ** 2 / 4).sum().item() if gain > 0 else math.inf
    return loss, Line(gain, intercept, gain_error, intercept_error, misfit, means, variances)


def clipped_moments(
    levels: Array, gain: float, black: float, sigma: float, limits: Range
) -> tuple[Array, Array]:
    """Return the mean and the variance of simulated pixel values after clipping to `limits`.

    A value is black + gain·Poisson + σ·N(0, 1), and `levels` are its means before clipping.
    """
    from scipy.special import gammaln, ndtr, softmax  # It takes a moment to import.

    rates = ((levels - black) / gain).clip(min=1e-9)[:, None]
    # A wide distribution is smooth, so evenly spaced outcomes can represent all of them.
    stride = np.ceil(np.sqrt(rates) / 6)
    counts = rates.round() + stride * np.arange(-40, 41)
    chances = softmax(counts * np.log(rates) - rates - gammaln(counts + 1), axis=1)
    centres = black + gain * counts
    below, above = (limits.floor - centres) / sigma, (limits.ceiling - centres) / sigma
    under, over = ndtr(below), ndtr(-above)
    at_floor, at_ceiling = (np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi) for z in (below, above))
    first = below * under + above * over + at_floor - at_ceiling
    second = (below**2 - 1) * under + (above**2 - 1) * over + 1
    second += below * at_floor - above * at_ceiling
    means, variances = centres + sigma * first, sigma**2 * (second - first**2).clip(min=0)
    mean = (chances * means).sum(1)
    return mean, (chances * (variances + (means - mean[:, None]) ** 2)).sum(1)


def _predict(line: Array, means: Array, limits: Range) -> tuple[Array, Array]:
    """Predict the effect of clipping under `line` (gain, intercept), at the measured `means`.

    Returns the means before clipping, and the variances after it.
    """
    gain, intercept = line.tolist()
    black = max(limits.black, -intercept / gain)
    sigma = math.sqrt(max(gain * black + intercept, 1e-6 * gain**2))
    levels = means
    for _ in range(6):
        mean, variance = clipped_moments(levels, gain, black, sigma, limits)
        lit = levels.clip(min=black)
        kept = (variance / (gain * (lit - black) + sigma**2)).clip(0.05, 1)
        # Sampling error puts some means below black, where the line simply goes on.
        levels = levels + (means - mean - (levels - lit) * np.sqrt(kept)) / np.sqrt(kept)
    return levels, kept * (gain * levels + intercept).clip(min=0.01 * sigma**2)


def weighted_solution(design: Array, targets: Array, weights: Array) -> tuple[Array, Array]:
    """Solve `design` @ x ≈ `targets` by weighted least squares. Return x and its covariance.

    Each of `weights` multiplies one residual, so it should be 1 / that row's standard error.
    """
    weighted = design * weights[:, None]
    norms = np.linalg.norm(weighted, axis=0).clip(min=1e-30)
    inverse = np.linalg.pinv(weighted / norms, len(design) * np.finfo(float).eps) / norms[:, None]
    return inverse @ (targets * weights), inverse @ inverse.T
