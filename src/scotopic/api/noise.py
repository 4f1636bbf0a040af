"""The public function `scotopic.estimate_noise`."""

import os
from pathlib import Path

from scotopic.corruptions.sensor import fit as sensor_fit
from scotopic.corruptions.sensor.estimate import NoiseEstimate
from scotopic.corruptions.sensor.frames import Frames
from scotopic.options.sensor import Encoding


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
    """Estimate the gain and read noise of the camera that took `frames`.

    It fits a line to the noise variance as a function of brightness.

    Args:
        frames: Tensors or NumPy arrays with floating-point values from 0 to 1: one batch [N, C, H,
            W], or a sequence of images [C, H, W] of any sizes. They must not have been resized or
            compressed. If there are many or large frames, an evenly spaced sample is used.
        second: A second exposure of each frame's scene, taken with the same settings.
        clean: Instead of `second`, a noise-free picture of each frame's scene, at any brightness.
        encoding: Whether pixel values are `srgb` or `linear`. By default, whichever gives the
            straighter line.
        black_level: The linear pixel value in complete darkness. The frames cannot separate it from
            read noise, so by default it is 0, or the smallest value that the fitted line allows.
        figure: An `.svg`, `.png` or `.pdf` file in which to plot the fit, if it succeeds.
        overwrite: Replace `figure` if it exists.

    Returns:
        A `NoiseEstimate`. If the noise cannot be estimated, its `problem` attribute says why.
    """
    path = None
    if figure is not None:
        from scotopic.reports import noise_figure  # matplotlib takes a second to import.

        path = noise_figure.check_figure_path(Path(figure).expanduser(), overwrite)
    estimate = sensor_fit.estimate_noise(
        frames, second, clean=clean, encoding=encoding, black_level=black_level
    )
    if path and not estimate.problem:
        noise_figure.save_noise_line(estimate.to_dict(), path)
    return estimate
