"""Build the summary, the tables, the figures and the page of a study that checks a theorem."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import TypedDict

import matplotlib as mpl
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from scotopic.reports.figures import as_svg, new_figure
from scotopic.reports.pages import write_page
from scotopic.reports.theory_results import (
    StoredEstimate,
    StoredFigure,
    StoredPanel,
    StoredSection,
    StoredTable,
    TheoryResults,
)
from scotopic.runs.files import read_json
from scotopic.runs.folder import RESULTS


class _LineStyle(TypedDict, total=False):
    marker: str
    markersize: float
    linestyle: str
    linewidth: float


_STYLES: dict[str, _LineStyle] = {
    "measured": {"marker": "o", "markersize": 3},
    "bound": {"linestyle": "--", "linewidth": 1},
    "control": {"linestyle": ":"},
}


def write_theory_report(folder: Path) -> None:
    """Render `report.html` from the study's `results.json` in `folder`."""
    helpers = {helper.__name__: helper for helper in (verdict, check_rows, table_rows, draw)}
    write_page(folder, "theory.html", results=read_json(folder / RESULTS), **helpers)


def failed_claims(results: TheoryResults) -> list[str]:
    """Return the titles of the checks that should have held and that failed."""
    return [
        f"{section['title']}: {check['name']}"
        for section in results["sections"]
        for check in section["checks"]
        if (check["role"], check["outcome"]) == ("claim", "fails")
    ]


def verdict(results: TheoryResults) -> str:
    """Return sentences that count the claims that hold, and the controls that fail as intended."""
    checks = [check for section in results["sections"] for check in section["checks"]]

    def tally(role: str, outcome: str) -> str:
        outcomes: list[str] = [check["outcome"] for check in checks if check["role"] == role]
        return f"{outcomes.count(outcome)} of {len(outcomes)} {role}s"

    text = (
        f"{tally('claim', 'holds')} hold. The check fails, as it should, on "
        f"{tally('control', 'fails')} and {tally('counterexample', 'fails')}."
    )
    if any(check["outcome"] == "undecided" for check in checks):
        text += " An undecided check needs more or longer runs."
    if any(check["role"] != "claim" and check["outcome"] == "holds" for check in checks):
        text += " Where one that should fail holds, these options are too mild to test the claim."
    return text


def check_rows(section: StoredSection) -> list[list[str]]:
    """Return a section's checks as rows of text, with the header first."""
    rows = [["check", "kind", "measure", "allowed", "worst case", "outcome"]]
    for check in section["checks"]:
        least, most = check["allowed"]
        allowed = (
            f"≤ {most}" if least is None else f"≥ {least}" if most is None else f"{least} to {most}"
        )
        outcome: str = check["outcome"]
        cases = check["cases"]
        if cases > 1 and outcome != "undecided":
            outcome += (
                f" in {check['failed']:,} of {cases:,}" if check["failed"] else f" in all {cases:,}"
            )
        worst = cell(check["worst"])
        rows.append([check["name"], check["role"], check["measure"], allowed, worst, outcome])
    return rows


def table_rows(table: StoredTable) -> list[list[str]]:
    """Return a stored table as rows of text, with the header first."""
    return [table["header"], *([cell(value) for value in row] for row in table["rows"])]


def cell(value: StoredEstimate | str | float | None) -> str:
    """Format a table cell: text, a number, or an estimate with its interval."""
    if value is None or isinstance(value, str):
        return value or "–"
    if not isinstance(value, Mapping):
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.4g}"
    centre, low, high = value["value"], value["low"], value["high"]
    if high is None:
        return f"over {centre:g}"
    if not (half_width := max(centre - low, high - centre)):
        return cell(centre)
    if half_width > 3 * min(centre - low, high - centre):
        return f"{centre:.3g} ({low:.3g} to {high:.3g})"
    # Two digits of the error, but no more than four of the value. The error is rounded up.
    decimals = min(1 - _exponent(half_width), 3 - _exponent(max(abs(centre), half_width)))
    half_width = math.ceil(half_width * 10**decimals) / 10**decimals
    return " ± ".join(
        f"{round(part, decimals):z,.{max(decimals, 0)}f}" for part in (centre, half_width)
    )


def _exponent(number: float) -> int:
    """Return the power of ten of the leading digit of `number`."""
    return math.floor(math.log10(number))


def draw(content: StoredFigure) -> Markup:
    """Draw a stored figure's panels on log-log axes, and return the SVG."""
    figure, panels = new_figure(len(content["panels"]))
    for axes, panel in zip(panels, content["panels"], strict=True):
        _draw_panel(axes, panel)
    named = [axes.get_legend_handles_labels() for axes in panels]
    marks = {label: mark for pair in named for mark, label in zip(*pair, strict=True)}
    if marks:
        columns = len(marks) if sum(map(len, marks)) < 70 else 3
        figure.legend(
            marks.values(), marks, loc="outside lower center", ncols=columns, frameon=False
        )
    figure.set_figheight(3.3)
    return as_svg(figure, content["reading"])


def _draw_panel(axes: Axes, panel: StoredPanel) -> None:
    """Draw the lines of `panel` on `axes`, with their intervals shaded, on log-log scales."""
    axes.set(xscale="log", yscale="log", xlabel=panel["x"], ylabel=panel["y"])
    axes.set_title(panel["title"], fontsize="medium")
    axes.xaxis.set_minor_locator(NullLocator())
    for line in panel["lines"]:
        colour = mpl.colormaps["tab10"](line["colour"] % 10) if line["colour"] >= 0 else "#444444"
        value, low = ([point[key] for point in line["y"]] for key in ("value", "low"))
        high = [math.nan if point["high"] is None else point["high"] for point in line["y"]]
        style = _STYLES[line["style"]]
        axes.plot(line["x"], value, color=colour, label=line["label"] or None, **style)
        # An interval that reaches 0 has no lower end on this axis.
        low = [end if end > 0 else centre / 10 for end, centre in zip(low, value, strict=True)]
        axes.fill_between(line["x"], low, high, color=colour, alpha=0.2, linewidth=0)
    bottom, top = axes.get_ylim()
    if top > 20 * bottom:  # Powers of ten suffice, and the ticks between them are slow to draw.
        axes.yaxis.set_minor_locator(NullLocator())
