"""Make the sample of a time series, and describe how it was denoised."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from torch import Tensor

from scotopic.tasks.restore.checks.sample import Sample
from scotopic.tasks.restore.movie.block import denoise_block
from scotopic.tasks.restore.movie.noise import MovieNoise
from scotopic.tasks.restore.movie.survey import Survey

_NO_READ_NOISE = 0.75  # Denoising takes a little of the skew, so this share of it counts as all.


def movie_sample(name: str, survey: Survey, output: Tensor) -> Sample:
    """Return the survey's sample. `output` is the result for it."""
    noise = survey.settings.noise
    settings = replace(survey.settings, passes=1)  # More passes lower the noise, but keep as much.
    return Sample(
        name,
        is_movie=True,
        noisy=survey.sample,
        output=output,
        denoise=lambda movie: denoise_block(movie, settings).values,
        variance=noise.variance,
        facts=partial(_facts, survey),
        correlate=noise.correlate,
        dark=_dark_level(survey.sample, output, noise),
    )


def _dark_level(noisy: Tensor, output: Tensor, noise: MovieNoise) -> float:
    """Estimate the value of a pixel without light. In doubt, take a high one.

    The variance alone cannot tell read noise from light. But only photons skew the noise: its third
    moment is the gain squared, times the light. Too much light would flatter the report.
    """
    level, darkest = float(output.nanmean()), float(output.nanmean(0).nan_to_num(math.inf).min())
    if not noise.gain:
        return darkest
    most = level + noise.intercept / noise.gain  # If there is no read noise at all.
    cubes = ((noisy - output) / noise.gain).double().pow(3)
    light = noise.gain * float(cubes.nanmean())
    margin = noise.gain * float(cubes.square().nansum().sqrt() / (~cubes.isnan()).sum())
    light = most if light - margin > _NO_READ_NOISE * most else light - margin
    return min(level - light, darkest)


def _facts(survey: Survey) -> Iterator[str]:
    settings, error = survey.settings, survey.error
    noise, (rows, columns) = settings.noise, survey.window
    yield (
        f"The checks use the first {len(survey.sample):,} frames, in rows {rows.start} to "
        f"{rows.stop - 1} and columns {columns.start} to {columns.stop - 1}."
    )
    sign = "−" if noise.intercept < 0 else "+"
    yield f"The noise's variance is {noise.gain:.3g} × the value {sign} {abs(noise.intercept):.3g}."
    if noise.correlated:
        across, down = ((*along, 0)[1] for along in (noise.across, noise.down))
        yield f"Its correlation is {across:.2f} along a row, and {down:.2f} along a column."
    for lines in survey.frames.banding:
        yield f"Whole {lines} flicker from frame to frame. That banding was removed first."
    if copies := len(survey.frames.copies):
        yield f"{copies:,} frames are copies of the one before, and get its result."
    if _shares_noise_between_frames(survey.sample):
        yield (
            "Consecutive frames share their noise, as after a running average. That noise passes "
            "for signal, so denoise the frames as they were recorded."
        )
    elif error.measured >= 5 * error.margin:
        yield f"Denoising gains about {-10 * math.log10(error.measured):.0f} dB."
    else:
        least = max(0, -10 * math.log10(max(error.measured, 0) + 2 * error.margin))
        yield f"Denoising gains at least {math.floor(least)} dB; how much more cannot be told."
    if (weight := settings.weights[0]) > 0:
        yield (
            f"Held-out pixels were predicted best by the low-rank filter with {weight:.0%} of the "
            f"{settings.network} network's correction. Passes: {settings.passes}."
        )
    else:
        yield "The network did not beat the low-rank filter on held-out pixels, so it was not used."
    if survey.shifts.any():
        distance = int((survey.shifts.amax(0) - survey.shifts.amin(0)).max())
        yield (
            f"The field moves by up to {distance} pixels. The frames were registered for "
            "denoising and then moved back, so the output moves as the input does."
        )
    if count := int(survey.frames.faults.sum()):
        yield f"{count:,} pixels are masked, hot or dead, and keep their values."


def _shares_noise_between_frames(movie: Tensor) -> bool:
    """Tell whether the finest detail differs much less between consecutive frames than others."""
    finest = movie.diff(n=2, dim=1).diff(n=2, dim=2)
    near, far = ((finest[lag:] - finest[:-lag]).square().nanmean() for lag in (1, 3))
    return bool(near < 0.8 * far)
