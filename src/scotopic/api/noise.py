"""`scotopic.estimate_noise`, and the sensor that a run makes of its own frames."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from torch import Tensor

from scotopic.corruptions import sensor_fit
from scotopic.corruptions.sensor_estimate import NoiseEstimate
from scotopic.corruptions.sensor_frames import Frames
from scotopic.errors import InputError
from scotopic.options.noise import has_gain, sensor_fields, sensor_flags
from scotopic.options.sensor import Encoding, Sensor
from scotopic.reports.noise_figure import check_figure_path, save_noise_line


def estimate_noise(
    frames: Frames,
    second: Frames | None = None,
    *,
    clean: Frames | None = None,
    encoding: Encoding | None = None,
    black_level: float | None = None,
    figure: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
) -> NoiseEstimate:
    """The gain and read noise of the camera that took `frames`, or a statement of why not.

    Args:
        frames: Floating-point [N, C, H, W] in 0..1, or a sequence of [C, H, W] of any sizes,
            neither resized nor compressed. Of many or large frames, an even sample is used.
        second: Another exposure of each frame's scene, at the same settings.
        clean: Instead, a picture of each frame's scene without noise, of any brightness.
        encoding: `srgb` or `linear`. By default, whichever gives the straighter line.
        black_level: The linear value of no light. Frames cannot tell it from read noise, so by
            default it is 0, or the least that the line allows.
        figure: An `.svg`, `.png` or `.pdf` file to draw the fitted line in, if there is one.
        overwrite: Replace that file.
    """
    path = None if figure is None else check_figure_path(Path(figure).expanduser(), overwrite)
    estimate = sensor_fit.estimate_noise(
        frames, second, clean=clean, encoding=encoding, black_level=black_level
    )
    if path and not estimate.problem:
        save_noise_line(estimate.to_dict(), path)
    return estimate


def settled_sensor(
    given: Mapping[str, Any],
    frames: Callable[[], Sequence[Tensor]],
    averaged: float,
    say: Callable[[str], None],
) -> dict[str, Any]:
    """Every option of the sensor. Without a gain in `given`, the `frames` are asked for theirs.

    The options describe pixels as the model sees them, each worth `averaged` of the camera's.
    """
    fields, resized = sensor_fields(given), abs(averaged - 1) > 0.01
    if has_gain(given):
        if given["gain"] and resized:
            say(
                f"The gain, {given['gain']:.3g}, is that of resized pixels. Each averages "
                f"{averaged:.3g} of the camera's, whose own gain is that many times higher."
            )
        return sensor_flags(Sensor(**fields))
    estimate = sensor_fit.estimate_noise(
        frames(), encoding=fields.get("encoding"), black_level=fields.get("black_level")
    )
    if estimate.problem:
        if "stops" in fields:
            raise InputError(
                f"--stops count down from the images' own exposure, and that is unknown. "
                f"{estimate.problem} Or give --gain, or --photons in place of --stops."
            )
        say(f"The sensor takes the images as free of noise. {estimate.problem} Or give --gain.")
        return sensor_flags(Sensor(**fields))
    say(f"The sensor is estimated from the images. {estimate}")
    camera = estimate.sensor()
    assert camera.gain is not None
    if resized:
        say(f"It allows for resizing: a pixel then averages {averaged:.3g} of the camera's.")
    pooled = {"gain": camera.gain / averaged, "read_noise": camera.read_noise * math.sqrt(averaged)}
    return sensor_flags(estimate.sensor(**pooled | fields))
