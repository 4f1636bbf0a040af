"""The reports' figures, as SVG elements."""

import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import Literal

import matplotlib as mpl
from markupsafe import Markup, escape
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from scotopic.reports.comparison_results import ComparisonResults
from scotopic.reports.metrics import ACCURACY, METRICS, Metric, metric_of
from scotopic.reports.standings import arm_label
from scotopic.reports.words import group_name
from scotopic.runs.results import DataDescription, Epoch, Estimate, SubsetScore

History = Sequence[Epoch]
_CriticKey = Literal["supervised_gradient", "critic_gradient", "gradient_cosine", "critic_distance"]

ARM_COLOURS = ("#0b6aa2", "#c8570a")
_MOST_NAMED = 10
_LONGEST_NAME = 36


def score_by_severity(
    arms: Mapping[str, Mapping[str, Estimate]], metric: Metric = ACCURACY
) -> Markup:
    """Plot each arm's score against the severity, with its interval, and return the SVG.

    `arms` maps the names of one or two models to their scores by severity.
    """
    figure, (axes,) = new_figure(1)
    for (name, groups), colour in zip(arms.items(), ARM_COLOURS, strict=False):
        value, low, high = (
            [metric.factor * group[key] for group in groups.values()]
            for key in ("value", "low", "high")
        )
        axes.fill_between(list(groups), low, high, color=colour, alpha=0.15, linewidth=0)
        axes.plot(list(groups), value, "o-", color=colour, label=name)
    axes.set(xlabel="severity", ylabel=f"test {metric.axis}")
    if len(arms) > 1:
        axes.legend(frameon=False)
    return as_svg(figure, f"Test {metric.name} against severity")


def score_by_slice(by: str, slices: Mapping[str, SubsetScore], metric: Metric) -> Markup:
    """Plot the score in each slice of the slicing `by`, and return the SVG.

    A line joins the slices that are large enough to judge. The others get hollow markers.
    """
    figure, (axes,) = new_figure(1)
    figure.set_figheight(2.4)
    colour, rows = ARM_COLOURS[0], list(enumerate(slices.values()))
    for position, row in rows:
        axes.vlines(
            position,
            metric.factor * row["low"],
            metric.factor * row["high"],
            colour,
            alpha=0.3,
            linewidth=4,
        )
        fill = "white" if row["too_small"] else colour
        axes.plot(position, metric.factor * row["value"], "o", color=colour, markerfacecolor=fill)
    judged = {
        position: metric.factor * row["value"] for position, row in rows if not row["too_small"]
    }
    axes.plot(list(judged), list(judged.values()), color=colour)
    crowded = sum(map(len, slices)) > 80
    axes.set_xticks(range(len(rows)), list(slices), parse_math=False, rotation=45 if crowded else 0)
    axes.set_xlabel(by, parse_math=False)
    axes.set_ylabel(f"test {metric.axis}")
    return as_svg(figure, f"Test {metric.name} against {by}")


def score_by_time(results: ComparisonResults, test: str) -> Markup:
    """Plot each arm's worst-group score on the test set `test` against its training time.

    An arm is one of the compared methods. It gets a large mark for its mean, and a small one for
    each seed. Return the SVG.
    """
    figure, (axes,) = new_figure(1)
    rows, marks = results["tests"][test]["rows"], {}
    metric = METRICS[results.get("metric", ACCURACY.key)]
    figure.set_figheight(max(3, 0.26 * len(rows)))
    for index, (name, row) in enumerate(rows.items()):
        arm = results["arms"][name]
        colour, marker = mpl.colormaps["tab10"](index % 10), "osD^v"[(index + index // 10) % 5]
        seconds = [run["train_seconds"] or 0.0 for run in arm["runs"]]  # All have finished.
        scores = [metric.factor * value for value in row["worst"]["values"]]
        axes.scatter(seconds, scores, 12, alpha=0.45, linewidths=0, color=colour, marker=marker)
        mean = metric.factor * row["worst"]["mean"]
        marks[arm_label(name, arm)] = axes.scatter(
            fmean(seconds), mean, 55, color=colour, marker=marker
        )
    axes.set(xlabel="training time (s)", ylabel=f"worst-group {metric.axis}")
    axes.set_xlim(0, axes.get_xlim()[1] * 1.04)
    add_legend(figure, marks)
    return as_svg(figure, f"Worst-group {metric.name} on {test} against training time")


def heat(accuracy: float) -> Markup:
    """Return the CSS colours of a heat map's cell for `accuracy`, on a fixed scale."""
    red, green, blue, _ = mpl.colormaps["YlOrBr"](0.9 * (1 - accuracy))
    ink = "#1c2024" if 0.299 * red + 0.587 * green + 0.114 * blue > 0.5 else "#fff"
    return Markup(f"background: {to_hex((red, green, blue))}; color: {ink}")


def learning_curves(history: History, selected: int) -> Markup:
    """Plot the training loss and the validation scores by epoch, marking the `selected` one."""
    figure, (loss, accuracy) = new_figure(2)
    epochs = [entry["epoch"] for entry in history]
    loss.plot(epochs, [entry["train_loss"] for entry in history], ".-", color="#444444")
    loss.set(ylabel="training loss")
    val = history[0]["val"]
    metric = metric_of(val)
    curves = {
        group_name(name, val): [
            metric.factor * entry["val"]["groups"][name]["value"] for entry in history
        ]
        for name in val["groups"]
    }
    _by_group(figure, accuracy, epochs, curves, notable=lambda curve: -curve[-1])
    accuracy.set(ylabel=f"validation {metric.axis}")
    for axes in (loss, accuracy):
        axes.axvline(selected, color="#888888", linestyle=":")
        _over_epochs(axes)
    return as_svg(figure, f"Training loss and validation {metric.name} by epoch")


def group_weights(history: History, data: DataDescription) -> Markup:
    """Plot each group's weight by epoch: the user's own groups, or else the simulated ones."""
    figure, (axes,) = new_figure(1)
    groups = list(data.get("groups") or map(group_name, data["training_groups"]))
    if not data["training_groups"]:
        groups = [f"inferred group {n}" for n in range(len(history[0]["group_weights"]))]
    start = 1 / len(groups)
    curves = {
        name: [start, *(entry["group_weights"][index] for entry in history)]
        for index, name in enumerate(groups)
    }
    _by_group(figure, axes, range(len(history) + 1), curves, notable=lambda curve: curve[-1])
    axes.set(ylabel="group weight", ylim=(0, 1.1 * max(map(max, curves.values()))))
    _over_epochs(axes)
    return as_svg(figure, "The weight of each group by epoch")


def critic_curves(history: History) -> Markup:
    """Plot the supervised and the critic's gradients, and the critic's distance, by epoch."""
    figure, panels = new_figure(3)
    shown: dict[str, tuple[_CriticKey, ...]] = {
        "gradient norm": ("supervised_gradient", "critic_gradient"),
        "their cosine": ("gradient_cosine",),
        "critic's distance": ("critic_distance",),
    }
    epochs = [entry["epoch"] for entry in history]
    for axes, (title, keys) in zip(panels, shown.items(), strict=True):
        for key, colour in zip(keys, ARM_COLOURS, strict=False):
            values = [entry[key] for entry in history]
            axes.plot(epochs, values, ".-", color=colour, label=key.partition("_")[0])
        axes.set_ylabel(title)
        _over_epochs(axes)
    panels[0].legend(frameon=False)
    return as_svg(figure, "The two gradients and the critic's distance by epoch")


def new_figure(columns: int) -> tuple[Figure, list[Axes]]:
    """Return a figure in the reports' style with a row of `columns` panels, and the panels."""
    figure = Figure(figsize=(8, 3), layout="constrained")
    panels = list(figure.subplots(1, columns, squeeze=False)[0])
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", color="#e6e6e6")
        axes.set_axisbelow(True)
    return figure, panels


def _by_group(
    figure: Figure,
    axes: Axes,
    epochs: Sequence[int],
    curves: Mapping[str, Sequence[float]],
    notable: Callable[[Sequence[float]], float],
) -> None:
    """Plot each group's values in `curves` against `epochs`, and add a legend to `figure`.

    `notable` maps a curve to a number. The ten curves with the highest numbers are coloured and
    named, and the others are grey.
    """
    chosen = sorted(curves, key=lambda name: -notable(curves[name]))[:_MOST_NAMED]
    named = [name for name in curves if name in chosen]
    for name in (name for name in curves if name not in chosen):
        axes.plot(epochs, curves[name], color="#dddddd")
    lines = {}
    for index, name in enumerate(named):
        colour = mpl.colormaps["tab10"](index)
        if all(title.startswith("severity") for title in named):  # Darker is worse.
            colour = mpl.colormaps["viridis"](0.88 * (1 - index / max(1, len(named) - 1)))
        (lines[name],) = axes.plot(epochs, curves[name], ".-", color=colour)
    add_legend(figure, lines)


def add_legend(figure: Figure, marks: Mapping[str, Artist]) -> None:
    """Add a legend to the right of `figure`, for the artists in `marks` by name."""
    blanks = [" "] * len(marks)
    legend = figure.legend(marks.values(), blanks, loc="outside right upper", frameon=False)
    for text, name in zip(legend.get_texts(), _shortened(list(marks)), strict=True):
        text.set(text=name, parse_math=False)  # Names may contain $ and _, which are not markup.


def _shortened(names: list[str]) -> list[str]:
    """Cut the middle out of long `names`, unless that would make two of them equal."""
    half = _LONGEST_NAME // 2
    short = [
        f"{name[:half]}…{name[-half:]}" if len(name) > _LONGEST_NAME else name for name in names
    ]
    return short if len(set(short)) == len(names) else names


def _over_epochs(axes: Axes) -> None:
    """Label the x-axis as epochs, with ticks at whole numbers."""
    axes.set_xlabel("epoch")
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))


def as_svg(figure: Figure, title: str) -> Markup:
    """Render `figure` as an inline SVG element, with `title` as its accessible label."""
    text = io.StringIO()
    # Text stays text, and the salt makes the ids the same each time and different in each figure.
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": title}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser has its own fonts.
        no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(text, format="svg", metadata=no_metadata)
    element = text.getvalue().partition("<svg")[2]
    return Markup(f'<svg role="img" aria-label="{escape(title)}"{element}')
