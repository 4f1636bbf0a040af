"""Estimate the error of denoising a sample, to calibrate the intervals and restore amplitudes."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from scotopic.tasks.restore.movie.block import Denoised, Settings, denoise_block, lost_amplitude
from scotopic.tasks.restore.movie.noise import MovieNoise

_PROBE = 0.05  # The relative strength of the extra noise whose effect on the output is measured.
# The lowest `error_scale`. A lower value would mean that the noise was overestimated.
_LEAST_SCALE = 0.3
_AMPLITUDE_COST = 0.05  # Restoring amplitudes may add this share to the squared error.
_BASELINE_FRAMES = 100  # In a shorter movie, a pixel's mean says little about its baseline.
_COUNT_TOLERANCE = 0.1  # Whole numbers are photon counts if their variance is this near their mean.


@dataclass(frozen=True)
class ErrorEstimate:
    """An estimate of a result's mean squared error, divided by the noise's variance."""

    measured: float
    margin: float  # The standard error of `measured`.


def calibrate(movie: Tensor, settings: Settings, seed: int) -> tuple[Settings, ErrorEstimate]:
    """Estimate the error of denoising `movie`, and calibrate `settings` with it.

    Return the settings with `error_scale` and `boost` set, and the estimate.

    By Stein's formula, the error is the power that was removed, minus the noise's power, plus twice
    the share of the noise that passes. That is unbiased but noisy, so it only corrects a first
    guess, and by as little as it must.
    """
    neutral, noise = replace(settings, passes=1, error_scale=1, boost=0), settings.noise
    values, expected = denoise_block(movie, neutral)
    mean = values.nanmean(0)
    mean_variance, variance = noise.variance(mean), noise.variance(values)
    fresh = torch.randn(movie.shape, generator=torch.Generator().manual_seed(seed))
    fresh = noise.correlate(fresh) * variance.sqrt()
    response = denoise_block(movie + _PROBE * fresh, neutral).values - values
    passing = _mean(fresh * response / mean_variance) / _PROBE
    power, margin = _noise_power(movie.masked_fill(values.isnan(), torch.nan), mean, noise)
    measured = _mean((movie - values).square() / mean_variance) - power + 2 * power * passing

    # The result with fresh noise is a movie whose truth is known, though an easier one. The
    # network tends to expect too much error. So the first guess lies between the two.
    replica = denoise_block(values + fresh, neutral)
    predicted = _mean(expected * variance / mean_variance)
    guess = (predicted * _mean((replica.values - values).square() / mean_variance)) ** 0.5
    error = min(max(guess, measured - margin), max(measured, 0) + margin)
    scale = max(error / predicted, _LEAST_SCALE)
    replica = replica._replace(error=scale * replica.error)
    boost = _choose_boost(values, replica, mean_variance.sqrt(), scale * predicted)
    return replace(settings, error_scale=scale, boost=boost), ErrorEstimate(measured, margin)


def _choose_boost(values: Tensor, replica: Denoised, deviation: Tensor, error: float) -> float:
    """Choose the fraction of the `lost_amplitude` to add back, so that it does not overshoot.

    `replica` is the result of denoising `values` with fresh noise, so here the truth is known.

    `deviation` is the noise's standard deviation, and `error` is the expected squared error
    relative to its variance. The boost may raise that error only slightly.
    """
    mean = values.nanmean(0)
    truth, estimate = (
        ((part - mean) / deviation).nan_to_num_(0) for part in (values, replica.values)
    )
    lost = lost_amplitude(estimate, replica.error)
    if (effect := _mean(lost * truth)) <= 0:
        return 0
    needed = _mean((truth - estimate) * truth) / effect
    affordable = (_AMPLITUDE_COST * error / _mean(lost.square())) ** 0.5
    return max(0, min(1, needed, affordable)) * min(1, len(values) / _BASELINE_FRAMES)


def _noise_power(movie: Tensor, mean: Tensor, noise: MovieNoise) -> tuple[float, float]:
    """Measure the noise's power relative to its fitted variance, and return it with its error.

    The power is measured again, in the finest detail of these same pixels, because a mistake of 1%
    would be as large as the denoising error. A signal as fine as the noise is then counted as
    noise. Photon counts avoid that uncertainty, because their variance equals their mean.
    """
    variance = noise.variance(mean)
    changes = (movie - mean) / variance.sqrt()
    finest = noise.whiten(changes.nan_to_num(0)).masked_fill(changes.isnan(), torch.nan)
    finest = finest.diff(dim=0).diff(n=2, dim=1).diff(n=2, dim=2).square() / (2 * 6 * 6)
    power, count = _mean(finest), max(1, int((~finest.isnan()).sum()))
    as_counts = _mean(movie / variance)
    whole = not movie.nan_to_num(0).frac().any()
    if whole and not noise.correlated and abs(power - as_counts) < _COUNT_TOLERANCE * as_counts:
        return as_counts, (2 / count) ** 0.5
    # The differences keep a fifth of the independent values, and a correlation is never exact.
    return power, (10 / count) ** 0.5 + 0.05 * noise.correlated


def _mean(values: Tensor) -> float:
    """Return the mean of `values`, ignoring NaN."""
    return float(values.nanmean())
