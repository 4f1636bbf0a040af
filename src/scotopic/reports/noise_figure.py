"""Plot pixel variance against mean, the line from which gain and read noise are estimated."""

import io
from pathlib import Path

import numpy as np
from matplotlib import style
from matplotlib.figure import Figure

from scotopic.corruptions.sensor.estimate import NoiseFields
from scotopic.errors import InputError
from scotopic.reports.figures import new_figure
from scotopic.runs.files import write_atomically

_POINTS, _LINE = "#0b6aa2", "#c8570a"


def check_figure_path(path: Path, overwrite: bool) -> Path:
    """Return `path` if a figure may be written there, and raise `InputError` otherwise."""
    if path.suffix.lower() not in (".svg", ".png", ".pdf"):
        raise InputError(f"The figure cannot be {path}. Name an .svg, .png or .pdf file.")
    if not path.parent.is_dir() or path.is_dir():
        raise InputError(f"Cannot write the figure to {path}. Name a file in a folder that exists.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Add --overwrite, or choose another --figure.")
    return path


def save_noise_line(estimate: NoiseFields, path: Path) -> None:
    """Save the plot of variance against mean to `path`, in the format that its suffix names."""
    content = io.BytesIO()
    with style.context("default"):
        noise_line(estimate).savefig(content, format=path.suffix.lower()[1:], dpi=150)
    write_atomically(path, content.getvalue())


def noise_line(estimate: NoiseFields) -> Figure:
    """Draw the measured points and the fitted line of an estimate that has no `problem`."""
    gain, black, read_noise = estimate["gain"], estimate["black_level"], estimate["read_noise"]
    intercept = estimate["intercept"]
    assert gain is not None
    assert black is not None
    assert intercept is not None
    means, variances = np.array(estimate["means"]), np.array(estimate["variances"])
    label = f"gain {gain:.3g}"
    if read_noise is not None:
        label += f", read noise {read_noise:.3g} e⁻"

    figure, (plain, logarithmic) = new_figure(2)
    ends = np.array([min(black, means.min()), means.max()])
    plain.plot(means, variances, "o", markersize=4, color=_POINTS, label="measured")
    plain.plot(ends, gain * ends + intercept, color=_LINE, label=label)
    plain.set(xlabel="mean (linear, white = 1)", ylabel="variance", ylim=(0, None))
    figure.legend(loc="outside upper center", ncols=2, frameon=False)

    # Read noise is a floor under the darkest points, which only logarithmic axes can show.
    lit = means - black > min(gain, means.max() - black) / 10
    electrons = (means[lit] - black) / gain
    logarithmic.loglog(electrons, variances[lit] / gain**2, "o", markersize=4, color=_POINTS)
    if lit.any():
        curve = np.geomspace(electrons.min(), electrons.max())
        floor = (gain * black + intercept) / gain**2
        logarithmic.plot(curve, curve + floor, color=_LINE)
        logarithmic.plot(curve, curve, ":", color="#888888", label="photon noise alone")
        logarithmic.legend(loc="lower right", frameon=False)
    logarithmic.set(xlabel="mean (electrons)", ylabel="variance (electrons²)")
    return figure
