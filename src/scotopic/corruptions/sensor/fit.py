"""Estimate a camera's gain and read noise from its frames, or say why that cannot be done."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from scotopic.corruptions.sensor.arrays import Array, from_linear, median, to_linear
from scotopic.corruptions.sensor.blocks import SIDE, Points, measure_noise
from scotopic.corruptions.sensor.estimate import NoiseEstimate
from scotopic.corruptions.sensor.frames import Frames, Sample, sample_of
from scotopic.corruptions.sensor.line import Line, Range, fit_line
from scotopic.corruptions.sensor.over_time import fit_line_over_time
from scotopic.options.checks import validate_option
from scotopic.options.sensor import SENSOR_OPTIONS, Encoding

_FEWEST_BLOCKS = 256
_FEWEST_POINTS = 4
_WORST_MISFIT = 0.12

_PROBLEMS = {
    "small": f"the frames are too few or too small. It takes {_FEWEST_BLOCKS} blocks of "
    f"{SIDE}×{SIDE} pixels, as in one grey frame of 128×128",
    "saturated": "the frames are saturated: too many pixels are clipped at black or white. "
    "Use frames with mid-tones",
    "flat": "the frames are flat, and gain shows only in how noise grows with brightness. "
    "Use frames with both dark and bright parts",
    "compressed": "the frames have been through JPEG compression, which reshapes noise. "
    "Use frames that were stored losslessly",
    "silent": "the frames have no measurable noise. They are clean, or compression or denoising "
    "has removed it. Use the camera's unprocessed frames",
    "same": "the two frames of each pair do not differ by any measurable noise. "
    "Use two separate exposures",
    "unequal": "one frame of each pair is much noisier than the other. Take both at one exposure, "
    "or pass the cleaner ones as clean=",
    "correlated": "neighbouring pixels or channels do not vary independently. The frames were "
    "compressed, resized, demosaiced or denoised, or fine texture hides their noise. "
    "Use unprocessed frames, or pairs of one still scene",
    "level": "the noise does not measurably grow with brightness, as photon noise does, or "
    "clipping hides how much. Use more frames, unprocessed and with both dark and bright parts",
    "encoding": "the frames do not show whether their values are linear or sRGB, and the answer "
    "depends on it. Give the encoding, as linear or srgb",
    "bent": "variance is not a straight line in brightness. The frames have a tone curve, another "
    "encoding or differing gains. Use unprocessed frames from one camera setting",
}


class _UnsuitableFrames(Exception):
    """Raised when the frames allow no estimate. Its argument is a key of `_PROBLEMS`."""


@np.errstate(all="ignore")  # Unsuitable frames give NaN along the way, and then fail a check.
def estimate_noise(
    frames: Frames,
    second: Frames | None = None,
    *,
    clean: Frames | None = None,
    encoding: Encoding | None = None,
    black_level: float | None = None,
) -> NoiseEstimate:
    """Estimate a camera's gain and read noise, from how the noise in `frames` grows with light.

    `second` holds a second exposure of each frame's scene, and `clean` a noise-free image of it.
    Without an `encoding`, linear and sRGB are both tried. If the frames are unsuitable, nothing is
    raised, and the result's `problem` says why. See `scotopic.estimate_noise` for the details.
    """
    encoding = validate_option("encoding", Encoding | None, encoding)
    if black_level is not None:
        black_level = validate_option("black_level", SENSOR_OPTIONS["black_level"], black_level)
    sample = sample_of(frames, second, clean)
    encodings: list[Encoding] = [encoding] if encoding else ["linear", "srgb"]
    fits, problems = [], []
    for candidate in encodings:
        try:
            line, spread = _fit(sample, candidate, black_level or 0.0)
            if encoding is None and candidate == "srgb":
                _check_srgb_guess(line, black_level or 0.0)
        except _UnsuitableFrames as unfit:
            problems.append(unfit.args[0])
        else:
            fits.append((line.misfit, _estimate_from_line(line, spread, candidate, black_level)))
    if not fits:
        problem = "encoding" if "encoding" in problems else problems[0]
        return NoiseEstimate(problem=f"No noise can be estimated: {_PROBLEMS[problem]}.")
    fits.sort(key=lambda fit: fit[0])
    misfit, best = fits[0]
    if len(fits) > 1 and fits[1][0] < misfit + 0.01:
        doubt = "Linear and sRGB values fit about equally well: give the encoding."
        return replace(best, notes=(*best.notes, doubt))
    return best


def estimate_noise_over_time(
    movies: Sequence[Array], *, encoding: Encoding | None = None, black_level: float | None = None
) -> NoiseEstimate | None:
    """Estimate a camera's noise from the differences between consecutive frames of `movies`.

    Each movie is [pairs, 2, C, H, W] in 0..1, and by default its values are taken as linear.
    Returns None if there are too few samples, or if they do not determine a gain reliably.
    """
    encoding = encoding or "linear"
    line = fit_line_over_time(movies, encoding)
    if line is None or not 0 < 10 * line.gain_error < line.gain <= 1 or line.misfit > _WORST_MISFIT:
        return None
    estimate = _estimate_from_line(line, 1, encoding, black_level)
    source = "The noise was measured between consecutive frames."
    return replace(estimate, notes=(source, *estimate.notes))


def _fit(sample: Sample, encoding: Encoding, black: float) -> tuple[Line, float]:
    """Fit variance against brightness for one `encoding`, or raise `_UnsuitableFrames`.

    `black` is the black level. Returns the line, and the factor by which the noise differs between
    frames or channels.
    """
    if sample.size < _FEWEST_BLOCKS:
        raise _UnsuitableFrames("small")
    floor, ceiling = to_linear(
        np.array([sample.floor, sample.ceiling], np.float32), encoding
    ).tolist()
    points, spread = _usable_points(sample, encoding, floor, ceiling)
    line = fit_line(points, Range(floor, ceiling, black))
    narrow = points.mean.max() - points.mean.min() < math.sqrt(median(points.variance))
    if narrow or not 0 < 10 * line.gain_error < line.gain <= 1:
        raise _UnsuitableFrames("level")
    # An average over differing gains and black levels fits less well, so the limit is relaxed. The
    # estimate then carries a note about it.
    if not line.misfit < _WORST_MISFIT * min(spread, 2):
        raise _UnsuitableFrames("bent")
    return line, spread


def _check_srgb_guess(line: Line, black: float) -> None:
    """Raise `_UnsuitableFrames` unless the fit clearly supports the guess that values are sRGB.

    Decoding sRGB makes even constant noise grow with brightness, nearly along a line. That line
    reaches zero above the black level, which a real sensor's line does not. So sRGB is accepted
    only if the fit is precise enough to tell the two apart.
    """
    in_the_dark = line.gain * black + line.intercept
    if in_the_dark < -2 * line.intercept_error or line.gain_error > 0.03 * line.gain:
        raise _UnsuitableFrames("encoding")


def _usable_points(
    sample: Sample, encoding: Encoding, floor: float, ceiling: float
) -> tuple[Points, float]:
    """Measure noise against brightness, and keep the points that reflect the sensor's noise.

    `floor` and `ceiling` are the linear values at which the frames clip. Returns the points, and
    the factor by which the noise differs between frames or channels. Raises `_UnsuitableFrames`
    with the cause if a check fails or too few points remain.
    """
    if sample.saturated > 0.9:
        raise _UnsuitableFrames("saturated")
    if sample.floor == sample.ceiling:
        raise _UnsuitableFrames("flat")
    if sample.compressed():
        raise _UnsuitableFrames("compressed")
    if not 0.5 < sample.imbalance() < 2:
        raise _UnsuitableFrames("unequal")
    blocks = sample.blocks(encoding)
    silent = "same" if sample.paired else "silent"
    # Borders, masks and overlays are constant, and would pass for the quietest blocks of all.
    blocks = blocks[blocks.high > 0.1 * _quantisation_variance(blocks.mean, sample.step, encoding)]
    if len(blocks) < _FEWEST_BLOCKS / 2:
        raise _UnsuitableFrames(silent)
    darkest, brightest = np.quantile(blocks.mean, [0.01, 0.99])
    if brightest - darkest < 1.5 * math.sqrt(median(blocks.high)):
        raise _UnsuitableFrames("saturated" if sample.saturated > 0.25 else "flat")
    rounded = blocks.high < 3 * _quantisation_variance(blocks.mean, sample.step, encoding)
    points, spread = measure_noise(blocks)
    rounding = _quantisation_variance(points.mean, sample.step, encoding)
    # Rounding adds step²/12, but only to noise that spans a step or so.
    measurable = points.variance > 3 * rounding
    if measurable.sum() < max(_FEWEST_POINTS, len(points) / 2):
        raise _UnsuitableFrames(silent if rounded.mean() > 0.5 else "correlated")
    points = replace(points, variance=points.variance - rounding)[measurable]
    if not 0.7 < median(points.slant) < 1.4 or abs(median(points.shared)) > 0.25:
        raise _UnsuitableFrames("correlated")
    sigma = np.sqrt(points.variance)
    points = points[(points.mean + 2 * sigma < ceiling) & (points.mean - 0.5 * sigma > floor)]
    if len(points) < _FEWEST_POINTS:
        raise _UnsuitableFrames("saturated" if sample.saturated > 0.1 else "level")
    return points, spread


def _quantisation_variance(means: Array, step: float, encoding: Encoding) -> Array:
    """Return the variance that rounding to `step` adds, in linear light at brightness `means`."""
    stored = from_linear(means.astype(np.float64), encoding)
    above, below = (to_linear(stored + half, encoding) for half in (step / 2, -step / 2))
    return np.asarray((above - below) ** 2 / 12)


def _estimate_from_line(
    line: Line, spread: float, encoding: Encoding, given_black: float | None
) -> NoiseEstimate:
    """Convert a fitted line to a `NoiseEstimate`, with notes on its assumptions.

    The intercept is (gain·read noise)² − gain·black level, and is split into these two parts.
    `given_black` is the user's black level, if any. `spread` is the factor by which the noise
    differs between frames or channels.
    """
    black, read_noise, notes = given_black or 0.0, None, []
    in_the_dark, error = line.gain * black + line.intercept, line.intercept_error
    if in_the_dark < -3 * error:
        black = -line.intercept / line.gain
        notes.append(
            f"The black level is at least {black:.3g}, where the line reaches zero. "
            "Read noise cannot be separated from it: give the true black level."
        )
    elif in_the_dark < 5 * error:
        upper_bound = math.sqrt(max(in_the_dark, 0) + 2 * error) / line.gain
        notes.append(
            f"Read noise is too small to measure in these frames: under about {upper_bound:.2g} "
            f"electrons, if the black level is {black:.3g}. Darker or more frames would show it."
        )
        if given_black is None:  # A sensor made from the estimate must still follow the line.
            black = max(0.0, -line.intercept / line.gain)
    else:
        read_noise = math.sqrt(in_the_dark) / line.gain
        if given_black is None:
            notes.append("This assumes a black level of 0; a higher one means more read noise.")
    if (uncertainty := 2 * line.gain_error / line.gain) > 0.05:
        notes.append(
            f"The gain is uncertain by about {uncertainty:.0%}. More frames, or pairs, help."
        )
    if spread > 1:
        notes.append(
            "The frames or channels do not share one gain: their variances differ by "
            f"{spread:.1f}× between quartiles, and the line is their average."
        )
    return NoiseEstimate(
        gain=line.gain,
        read_noise=read_noise,
        black_level=black,
        intercept=line.intercept,
        encoding=encoding,
        means=tuple(line.means.tolist()),
        variances=tuple(line.variances.tolist()),
        notes=tuple(notes),
    )
