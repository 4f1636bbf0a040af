"""`scotopic.estimate_noise`."""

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
    """Estimate the gain and read noise of the camera that took `frames`, or say why not.

    Args:
        frames: Floating-point [N, C, H, W] in 0..1, or a sequence of [C, H, W] of any sizes,
            neither resized nor compressed: tensors or NumPy arrays. Of many or large frames, an
            even sample is used.
        second: Another exposure of each frame's scene, at the same settings.
        clean: Instead, a picture of each frame's scene without noise, of any brightness.
        encoding: `srgb` or `linear`. By default, whichever gives the straighter line.
        black_level: The linear value of no light. Frames cannot tell it from read noise, so by
            default it is 0, or the least that the line allows.
        figure: An `.svg`, `.png` or `.pdf` file to draw the fitted line in, if there is one.
        overwrite: Replace that file.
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
