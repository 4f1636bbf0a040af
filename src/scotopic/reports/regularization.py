"""Build the tables, the summary and the figures of the adversarial regularization studies."""

import math
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Literal

from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from scotopic.reports.figures import as_svg, new_figure
from scotopic.reports.pages import write_page
from scotopic.reports.regularization_results import ArmOutcome, RegularizationResults, StudyRow
from scotopic.runs.files import read_json
from scotopic.runs.folder import RESULTS

Values = Sequence[float | None]
# The figures that an arm has for each seed. `relative_gap` is derived from two others.
Measure = Literal[
    "epochs",
    "epochs_to_converge",
    "epochs_to_match",
    "seconds_to_match",
    "best_risk",
    "test_error",
    "first_gradient",
    "last_gradient",
    "gap",
    "relative_gap",
    "capacity",
    "rademacher",
]

_COLOURS = {"supervised": "#444444", "critic": "#c8570a", "best rate": "#0b6aa2"}
_TITLES = {
    "risk": "training risk (MSE)",
    "first": "first layer's gradient",
    "last": "last layer's gradient",
    "best_risk": "least risk",
    "epochs_to_match": "epochs to match",
    "epochs": "epochs run",
    "first_gradient": "first layer's gradient",
    "last_gradient": "last layer's gradient",
    "test_error": "test error",
    "gap": "test − training error",
    "relative_gap": "gap × epochs",
    "capacity": "capacity measure",
    "rademacher": "Rademacher bound",
}


def write_study_report(folder: Path) -> None:
    """Render `report.html` from the study's `results.json` in `folder`."""
    helpers = {
        helper.__name__: helper for helper in (halves, verdict, dead, curves, against_width, title)
    }
    write_page(folder, "regularization.html", results=read_json(folder / RESULTS), **helpers)


def title(row: StudyRow) -> str:
    """Return the display name of a row's network: its name, or its data set and width."""
    return row["network"] if row["paper_epochs"] else f"{row['set']}, width {row['width']:,}"


def table(results: RegularizationResults) -> list[list[str]]:
    """Return the study's table as rows of text, with a row for each network and arm."""
    columns: dict[Measure, tuple[str, str]] = {
        "epochs_to_converge": ("epochs to converge", ".0f"),
        "epochs_to_match": ("epochs to match", ".0f"),
        "seconds_to_match": ("seconds to match", ".2f"),
        "best_risk": ("least risk", ".4f"),
        "test_error": ("test error", ".3f"),
        "first_gradient": ("first gradient", ".4f"),
        "last_gradient": ("last gradient", ".4f"),
    }
    if results["study"] == "generalization":
        forms: dict[Measure, str] = {"test_error": ".3f", "gap": ".3f", "relative_gap": ".1f"}
        forms |= {"capacity": ".1f", "rademacher": ".1f"}
        columns = {key: (_TITLES[key], form) for key, form in forms.items()}
    paper = results["study"] == "networks"
    paper_header = ["paper's epochs"] if paper else []
    lines = [["network", "arm", *paper_header, *(name for name, _ in columns.values())]]
    for row in results["rows"]:
        for index, (name, arm) in enumerate(row["arms"].items()):
            cells = [_cell(_values(arm, key), form) for key, (_, form) in columns.items()]
            if any(arm["diverged"]):
                cells = [f"{sum(arm['diverged'])} diverged", *[""] * (len(cells) - 1)]
            claimed = [str([*(row["paper_epochs"] or ()), ""][index])] if paper else []
            named = f"{name}, {arm['rate']:g}" if name == "best rate" else name
            lines.append([title(row) if index == 0 else "", named, *claimed, *cells])
    return lines


def halves(results: RegularizationResults) -> list[list[list[str]]]:
    """Return the study's table as one or two narrower tables, each of which fits a page.

    The first has the training speed of each arm, and the second its final risk, error and
    gradients. The generalization study's table is not split.
    """
    lines = table(results)
    if "least risk" not in lines[0]:
        return [lines]
    cut = lines[0].index("least risk")
    return [[line[:cut] for line in lines], [line[:2] + line[cut:] for line in lines]]


def dead(results: RegularizationResults) -> list[str]:
    """Return the names of the networks and arms whose first layer ended with a zero gradient.

    One seed is enough for an arm to be listed.
    """
    return [
        f"{title(row)} ({name})"
        for row in results["rows"]
        for name, arm in row["arms"].items()
        if 0 in arm["first_gradient"]
    ]


def _values(arm: ArmOutcome, key: Measure) -> Values:
    """Return an arm's value of the measure `key` for each seed."""
    if key == "relative_gap":
        return [gap and gap * epochs for gap, epochs in zip(arm["gap"], arm["epochs"], strict=True)]
    return arm[key]


def _cell(values: Values, form: str) -> str:
    """Format the seeds' `values` as mean ± deviation, or say how many seeds have a value."""
    known = [value for value in values if value is not None]
    if len(known) < len(values):
        return f"{len(known)} of {len(values)} seeds" if known else "never"
    return f"{fmean(known):{form}}" + (f" ± {stdev(known):{form}}" if known[1:] else "")


def _mean(arm: ArmOutcome, key: Measure, missing: float = math.inf) -> float:
    """Return the mean over an arm's seeds of the measure `key`.

    A seed without a value, such as one that never converged, counts as `missing`. If any seed
    diverged, the result is `missing`.
    """
    values = _values(arm, key)
    return missing if any(arm["diverged"]) else fmean(missing if v is None else v for v in values)


def verdict(results: RegularizationResults) -> str:
    """Return sentences that count the networks in which the critic beats supervision alone."""
    arms = [row["arms"] for row in results["rows"]]

    def below(key: Measure, first: str, second: str, missing: float = math.inf) -> str:
        count = sum(
            _mean(row[first], key, missing) < _mean(row[second], key, missing) for row in arms
        )
        return f"{count} of {len(arms)}"

    def below_both(key: Measure) -> str:
        usual, best = (below(key, "critic", arm) for arm in ("supervised", "best rate"))
        return f"{usual} networks at the paper's rate, and {best} at its best rate"

    if results["study"] == "generalization":
        unfinished = sum(None in row["critic"]["epochs_to_converge"] for row in arms)
        caution = (
            f" In {unfinished} the critic did not converge, so its gap × epochs is understated."
        )
        return (
            f"With the critic the gap is smaller than supervision's in {below_both('gap')}. "
            f"The gap × epochs is smaller in {below_both('relative_gap')}."
            f"{caution if unfinished else ''} "
            f"The test error is smaller in {below_both('test_error')}."
        )
    larger = below("first_gradient", "supervised", "critic", math.nan)
    return (
        f"The critic needs fewer epochs than supervision in {below_both('epochs_to_match')}. "
        f"It needs fewer seconds in {below_both('seconds_to_match')}. "
        f"The first layer's gradient ends larger with it in {larger}."
    )


def curves(row: StudyRow) -> Markup:
    """Plot one network's training risk and gradient norms by epoch, and return the SVG."""
    figure, panels = new_figure(3)
    keys: list[Literal["risk", "first", "last"]] = ["risk", "first", "last"]
    for axes, key in zip(panels, keys, strict=True):
        for name, arm in row["arms"].items():
            values = [value or math.nan for value in arm["curves"][key]]
            axes.plot(
                range(1, len(values) + 1), values, color=_COLOURS[name], linewidth=1, label=name
            )
            if key == "risk" and arm["epochs_to_converge"][0]:
                axes.plot(len(values), values[-1], "*", color=_COLOURS[name], markersize=9)
        _finish(axes, "epoch", key)
    figure.set_figheight(2.4)
    return _with_legend(figure, f"Risk and gradients by epoch: {title(row)}")


def against_width(rows: Sequence[StudyRow], keys: Sequence[Measure]) -> Markup:
    """Plot each of the measures `keys` against the networks' width, and return the SVG."""
    figure, panels = new_figure(len(keys))
    for axes, key in zip(panels, keys, strict=True):
        for name, colour in _COLOURS.items():
            means = [_mean(row["arms"][name], key, math.nan) for row in rows]
            axes.plot(
                [row["width"] for row in rows], means, "o-", color=colour, markersize=4, label=name
            )
        axes.set_xscale("log", base=2)
        _finish(axes, "hidden units", key)
    return _with_legend(figure, f"{', '.join(_TITLES[key] for key in keys)} on {rows[0]['set']}")


def _finish(axes: Axes, x_label: str, key: str) -> None:
    """Title a panel and label its x-axis. Use a log scale if the values span over a decade."""
    shown = [value for line in axes.lines for value in line.get_ydata() if value == value]  # type: ignore[union-attr]
    spread = bool(shown) and min(shown) > 0 and max(shown) > 10 * min(shown)  # type: ignore[operator, type-var]
    axes.set(xlabel=x_label, yscale="log" if spread else "linear")
    if spread:  # Over little more than a decade, the usual labels run together or number one.
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 3) if _decades(axes) < 3 else (1,)))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(NullFormatter())
    axes.set_title(_TITLES[key], fontsize="medium")


def _decades(axes: Axes) -> float:
    """Return the number of powers of ten that the y-axis spans."""
    low, high = axes.get_ylim()
    return math.log10(high / low)


def _with_legend(figure: Figure, name: str) -> Markup:
    """Add a legend below `figure`, and return it as an SVG with the accessible label `name`."""
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=3, frameon=False)
    return as_svg(figure, name)
