"""Build the `Sample` of a time series for the report's checks, and describe how it was denoised."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from torch import Tensor

from scotopic.tasks.restore.checks.sample import Sample
from scotopic.tasks.restore.movie.block import denoise_block
from scotopic.tasks.restore.movie.noise import MovieNoise
from scotopic.tasks.restore.movie.survey import Survey

# If the skew accounts for this fraction of the noise, all of it counts as photon noise, because
# denoising removes a little of the skew.
_NO_READ_NOISE = 0.75


def movie_sample(name: str, survey: Survey, output: Tensor) -> Sample:
    """Wrap the part of a movie that `survey` examined as a `Sample` for the report's checks.

    `output` is the denoised version of that part, and `name` is its title in the report.
    """
    noise = survey.settings.noise
    # One pass is enough, because more passes lower the noise but keep the same share of a signal.
    settings = replace(survey.settings, passes=1)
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
    """Estimate the value of a pixel that gets no light, erring on the high side.

    The variance alone cannot distinguish read noise from photon noise. But only photons skew the
    noise: its third moment is the gain squared, times the light. Overestimating the light would
    make the test signals too strong, and the report too favourable. `noisy` is the movie [T, H, W],
    and `output` is its denoised version.
    """
    level, darkest = float(output.nanmean()), float(output.nanmean(0).nan_to_num(math.inf).min())
    if not noise.gain:
        return darkest
    most = level + noise.intercept / noise.gain  # The light if there is no read noise at all.
    cubes = ((noisy - output) / noise.gain).double().pow(3)
    light = noise.gain * float(cubes.nanmean())
    margin = noise.gain * float(cubes.square().nansum().sqrt() / (~cubes.isnan()).sum())
    light = most if light - margin > _NO_READ_NOISE * most else light - margin
    return min(level - light, darkest)


def _facts(survey: Survey) -> Iterator[str]:
    """Yield the report's sentences about a movie's noise, its faults and how it was denoised."""
    settings, error = survey.settings, survey.error
    noise, (rows, columns) = settings.noise, survey.window
    yield (
        f"The checks use the first {len(survey.sample):,} frames, in rows {rows.start} to "
        f"{rows.stop - 1} and columns {columns.start} to {columns.stop - 1}."
    )
    sign = "−" if noise.intercept < 0 else "+"
    yield (
        f"The noise's variance is {noise.gain:.3g} × the pixel value {sign} "
        f"{abs(noise.intercept):.3g}."
    )
    if noise.correlated:
        across, down = ((*along, 0)[1] for along in (noise.across, noise.down))
        yield (
            f"The noise of adjacent pixels has a correlation of {across:.2f} along a row, and "
            f"{down:.2f} along a column."
        )
    for lines in survey.frames.banding:
        yield f"Whole {lines} flicker from frame to frame. That banding was removed first."
    if copies := len(survey.frames.copies):
        yield f"{copies:,} frames are copies of the frame before them, and get the same result."
    if _shares_noise_between_frames(survey.sample):
        yield (
            "Consecutive frames share their noise, as after a running average. That noise is "
            "mistaken for signal and kept, so denoise the original frames, without averaging."
        )
    elif error.measured >= 5 * error.margin:
        yield f"Denoising lowers the error by about {-10 * math.log10(error.measured):.0f} dB."
    else:
        least = max(0, -10 * math.log10(max(error.measured, 0) + 2 * error.margin))
        yield (
            f"Denoising lowers the error by at least {math.floor(least)} dB. The remaining error "
            "cannot be measured precisely enough to give an exact figure."
        )
    if (weight := settings.weights[0]) > 0:
        yield (
            f"The output is the result of a low-rank filter plus {weight:.0%} of a correction from "
            f"the {settings.network} network, because that mixture best predicted pixels that were "
            f"hidden from both. Number of passes averaged: {settings.passes}."
        )
    else:
        yield (
            "The output comes from the low-rank filter alone, because the network did not improve "
            "the prediction of pixels that were hidden from both."
        )
    if survey.shifts.any():
        distance = int((survey.shifts.amax(0) - survey.shifts.amin(0)).max())
        yield (
            f"The field of view moves by up to {distance} pixels. The frames were aligned for "
            "denoising and then moved back, so the output moves as the input does."
        )
    if count := int(survey.frames.faults.sum()):
        yield f"{count:,} pixels are masked, hot or dead, and keep their values."


def _shares_noise_between_frames(movie: Tensor) -> bool:
    """Return whether consecutive frames share their noise, as they do after a running average.

    The finest detail then differs much less between consecutive frames than between frames three
    apart.
    """
    finest = movie.diff(n=2, dim=1).diff(n=2, dim=2)
    near, far = ((finest[lag:] - finest[:-lag]).square().nanmean() for lag in (1, 3))
    return bool(near < 0.8 * far)
