"""The figures of a diagnosis. Models stand side by side, on common axes."""

from collections.abc import Callable, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from scotopic.diagnosis.results import Diagnosis, GroupDiagnosis
from scotopic.diagnosis.words import SCORES, having, title
from scotopic.reports.figures import ARM_COLOURS, add_legend, as_svg, new_figure
from scotopic.runs.results import Estimate

Curve = Sequence[tuple[float, Estimate]]  # Points (x, y).

_SURFACES_IN_A_ROW = 4


def sharpness(diagnosis: Diagnosis) -> Markup:
    """Plot the rise in each group's loss against the radius ρ, and return the SVG."""

    def curve(group: GroupDiagnosis) -> Curve:
        return [(point["rho"], point) for point in group["sharpness"]]

    figure, panels = _curves(diagnosis, "sharpness", curve, 1)
    for axes in panels:
        axes.set(xlabel="ρ")
    panels[0].set(ylabel="L(θ+ε) − L(θ)")
    return as_svg(figure, "Sharpness against the radius")


def reliability(diagnosis: Diagnosis) -> Markup:
    """Plot each group's accuracy against its confidence, and return the SVG."""

    def curve(group: GroupDiagnosis) -> Curve:
        return [(point["confidence"], point) for point in group["calibration"]["bins"]]

    figure, panels = _curves(diagnosis, "calibration", curve, 100)
    for axes in panels:
        axes.plot([0, 100], [0, 100], ":", color="#888888")
        axes.set(xlabel="confidence (%)")
    panels[0].set(ylabel="accuracy (%)")
    return as_svg(figure, "Accuracy against confidence")


def coverage(diagnosis: Diagnosis) -> Markup:
    """Plot each group's accuracy against the share of examples kept, and return the SVG."""

    def curve(group: GroupDiagnosis) -> Curve:
        return [(point["coverage"], point) for point in group["calibration"]["coverage"]]

    figure, panels = _curves(diagnosis, "calibration", curve, 100)
    for axes in panels:
        axes.set(xlabel="share kept, the most confident first (%)")
    panels[0].set(ylabel="accuracy on those kept (%)")
    return as_svg(figure, "Accuracy against coverage")


def _curves(
    diagnosis: Diagnosis, measure: str, curve_of: Callable[[GroupDiagnosis], Curve], scale: int
) -> tuple[Figure, list[Axes]]:
    """Draw a panel for each model that has `measure`, with a line and its interval for each group.

    `curve_of` gives a group's points, whose coordinates are both multiplied by `scale`. Return the
    figure and its panels.
    """
    models, lines = having(diagnosis, measure), {}
    figure, panels = new_figure(len(models))
    for axes, model in zip(panels, models, strict=True):
        for (name, group), colour in zip(model["groups"].items(), _colours(diagnosis), strict=True):
            if measure not in group:
                continue
            curve = curve_of(group)
            across = [scale * x for x, _ in curve]
            value, low, high = (
                [scale * y[key] for _, y in curve] for key in ("value", "low", "high")
            )
            axes.fill_between(across, low, high, color=colour, alpha=0.1, linewidth=0)
            (lines[title(diagnosis, name)],) = axes.plot(across, value, ".-", color=colour)
        if axes is not panels[0]:
            axes.sharey(panels[0])
            axes.autoscale()
        if len(diagnosis["models"]) > 1:
            axes.set_title(_short(model["name"], 32), size="medium", parse_math=False)
    add_legend(figure, lines)
    return figure, panels


def _colours(diagnosis: Diagnosis) -> list[Any]:
    """Return a colour for each group: a gradient for severities, and distinct hues otherwise."""
    count = len(diagnosis["groups"])
    if all(title(diagnosis, name).startswith("severity") for name in diagnosis["groups"]):
        return list(mpl.colormaps["viridis"](np.linspace(0.88, 0, count)))  # Darker is worse.
    return [mpl.colormaps["tab10"](index) for index in range(count)]


def surfaces(diagnosis: Diagnosis) -> Markup:
    """Draw the loss surfaces as an SVG, with a column for each group and a row for each model."""
    models, names = having(diagnosis, "surface"), list(diagnosis["groups"])
    planes = {
        (row, column): model["groups"][name]["surface"]
        for row, model in enumerate(models)
        for column, name in enumerate(names)
        if "surface" in model["groups"][name]
    }
    losses = {place: np.array(plane["losses"], dtype=float) for place, plane in planes.items()}
    everything = np.array(list(losses.values()))
    levels = MaxNLocator(14).tick_values(np.nanmin(everything), np.nanmax(everything))
    height = len(models) * 6.6 / max(_SURFACES_IN_A_ROW, len(names)) + 0.7
    figure = Figure(figsize=(8, height), layout="compressed")
    panels = figure.subplots(len(models), len(names), sharex=True, sharey=True, squeeze=False)
    for place, plane in planes.items():
        steps, axes = plane["steps"], panels[place]
        filled = axes.contourf(steps, steps, losses[place], levels, cmap="YlOrBr")
        axes.plot(0, 0, "+", color="#1c2024")
        axes.set(aspect="equal", xticks=steps[1::2], yticks=steps[1::2])
        axes.tick_params(labelsize="x-small")
    for axes, name in zip(panels[0], names, strict=True):
        axes.set_title(_short(title(diagnosis, name), 16), size="small", parse_math=False)
    for axes, model in zip(panels[:, 0], models, strict=True):
        if len(diagnosis["models"]) > 1:
            axes.set_ylabel(_short(model["name"], 16), size="small", parse_math=False)
    figure.colorbar(filled, ax=panels, label="loss", ticks=MaxNLocator(4), aspect=10 * len(models))
    return as_svg(figure, "The loss on a plane through the weights")


def scores(diagnosis: Diagnosis) -> Markup:
    """Draw box plots of the OOD scores as an SVG, with a panel for each kind of score."""
    models, names = having(diagnosis, "ood"), list(diagnosis["groups"])
    figure, panels = new_figure(len(SCORES))
    figure.set_figheight(max(2.2, 1 + 0.22 * len(names) * len(models)))
    boxes, width = {}, 0.8 / len(models)
    for axes, (kind, label) in zip(panels, SCORES.items(), strict=True):
        for index, (model, colour) in enumerate(zip(models, ARM_COLOURS, strict=False)):
            groups = (model["groups"][name] for name in names)
            values = [
                group["ood"]["scores"].get(kind, []) if "ood" in group else [] for group in groups
            ]
            places = np.arange(len(names)) + (index + 0.5) * width - 0.4
            ends = [np.percentile(sample or np.nan, (5, 25, 50, 75, 95)) for sample in values]
            least, lower, median, upper, most = np.transpose(ends)
            axes.hlines(places, least, most, colour, linewidth=1)
            boxes[model["name"]] = axes.hlines(places, lower, upper, colour, linewidth=6)
            axes.plot(median, places, "|", color="white", markersize=6)
        axes.set(xlabel="1 − confidence" if kind == "confidence" else label)
        axes.set(ylim=(len(names) - 0.5, -0.5), yticks=[])
        axes.grid(axis="x", color="#e6e6e6")
    labels = [_short(title(diagnosis, name), 24) for name in names]
    panels[0].set_yticks(range(len(names)), labels, parse_math=False)
    panels[0].grid(False, axis="y")
    if len(diagnosis["models"]) > 1:
        add_legend(figure, boxes)
    return as_svg(figure, "The distribution of each OOD score in each group")


def _short(name: str, most: int) -> str:
    """Shorten `name` to `most` characters by cutting its middle, as names differ at their ends."""
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"
