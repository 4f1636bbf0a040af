"""Draw a sample before and after denoising."""

import numpy as np
import torch
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from scotopic.reports.figures import as_svg
from scotopic.tasks.restore.checks.sample import Sample
from scotopic.tasks.restore.checks.survival import choose_sites
from scotopic.tasks.restore.movie.lowrank import blur_frames, blur_matrix

_TRACES, _RADIUS = 4, 1
_TITLES = ("input", "output", "removed")


def pictures(sample: Sample) -> Markup:
    """Draw the input, the output and what was removed side by side, and return the SVG.

    For a movie, the frame that differs most from the mean is shown.
    """
    parts = (sample.noisy, sample.output, _removed(sample))
    if sample.is_movie:
        number = int(_changes(sample).square().mean((1, 2)).argmax())
        images = [part[number] for part in parts]
    elif len(sample.noisy) == 3:
        images = [parts[0].movedim(0, 2), parts[1].movedim(0, 2), parts[2].mean(0) * 3**0.5]
    else:
        images = [part[0] for part in parts]
    figure = Figure(figsize=(8, 2.9), layout="constrained")
    for axes, title in zip(_show(figure.subplots(1, 3), images), _TITLES, strict=True):
        axes.set_title(title)
        axes.set_axis_off()
    return as_svg(figure, f"{sample.name}: the input, the output and what was removed")


def traces(sample: Sample) -> Markup:
    """Plot input and output over time at a movie's most active places, and return the SVG."""
    sites = _active_sites(sample)
    figure = Figure(figsize=(8, 0.6 + 1.1 * len(sites)), layout="constrained")
    panels = figure.subplots(len(sites), 1, sharex=True, squeeze=False)[:, 0]
    for axes, site in zip(panels, sites, strict=True):
        rows, columns = (slice(max(0, at - _RADIUS), at + _RADIUS + 1) for at in site)
        before, after = (
            movie[:, rows, columns].nanmean((1, 2)).numpy()
            for movie in (sample.noisy, sample.output)
        )
        axes.plot(before, color="#b9bec4", linewidth=0.7, label="input")
        axes.plot(after, color="#0b6aa2", linewidth=1.2, label="output")
        axes.spines[["top", "right"]].set_visible(False)
    panels[-1].set_xlabel("frame")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper right", ncols=2)
    return as_svg(figure, f"{sample.name}: traces before and after denoising")


def kymograph(sample: Sample) -> Markup:
    """Draw the row of pixels through a movie's most active place over time, and return the SVG."""
    row, _ = _active_sites(sample)[0]
    removed = _removed(sample)[:, row].T
    # A slight blur over time brings out a lost transient, which single pixels would hide.
    blur = blur_matrix(removed.shape[1], 1.5)
    removed = removed.nan_to_num(0) @ (blur / blur.norm(dim=1, keepdim=True)).T
    figure = Figure(figsize=(8, 4.2), layout="constrained")
    images = [sample.noisy[:, row].T, sample.output[:, row].T, removed]
    panels = _show(figure.subplots(3, 1, sharex=True), images)
    for axes, title in zip(panels, _TITLES, strict=True):
        axes.set(ylabel=title, yticks=[], aspect="auto")
    panels[-1].set_xlabel("frame")
    return as_svg(figure, f"{sample.name}: one row of pixels over time")


def _show(panels: "np.ndarray", images: list[Tensor]) -> list[Axes]:
    """Draw the three `images` (input, output, removed) on three `panels`, and return the panels.

    Input and output share one grey scale. What was removed is in standard deviations of the noise.
    """
    low, high = np.nanquantile(images[1].numpy(), [0.002, 0.999])
    for axes, image in zip(panels[:2], images[:2], strict=True):
        shown = ((image - low) / (high - low or 1)).nan_to_num(0).clamp(0, 1)
        axes.imshow(shown.numpy(), cmap="gray", vmin=0, vmax=1, interpolation="none")
    panels[2].imshow(images[2].numpy(), cmap="RdBu_r", vmin=-4, vmax=4, interpolation="none")
    return list(panels)


def _removed(sample: Sample) -> Tensor:
    """Return the input minus the output, in standard deviations of the noise."""
    return (sample.noisy - sample.output) / sample.variance(sample.output).sqrt()


def _changes(sample: Sample) -> Tensor:
    """Return each denoised frame's difference from the mean over time, with 0 for NaN."""
    return (sample.output - sample.output.nanmean(0)).nan_to_num(0)


def _active_sites(sample: Sample) -> list[tuple[int, int]]:
    """Return the row and column of the few places in a movie with the strongest transients."""
    changes = _changes(sample) / sample.variance(sample.output.nanmean()).sqrt()
    activity = blur_frames(changes.pow(3).mean(0), 0.7)  # Transients skew a trace.
    return choose_sites(activity, 8, _TRACES, torch.ones_like(activity, dtype=torch.bool))
