"""A comparison's results as rows of text and as a verdict, the same in every format."""

from collections.abc import Mapping
from typing import Any

from scotopic.errors import some
from scotopic.reports.metrics import ACCURACY, Metric, metric_of
from scotopic.reports.words import Results, duration, group_name, leak_warning

MOST_COLUMNS = 8


def arm_label(name: str, arm: Results) -> str:
    return f"{name} (degrades)" if arm["options"]["degrade"] else name


def spread(figure: Mapping[str, Any], metric: Metric = ACCURACY) -> str:
    deviation = "" if figure["deviation"] is None else f" ± {metric.number(figure['deviation'])}"
    return metric.number(figure["mean"]) + deviation


def groups_of(table: Results) -> list[str]:
    return list(next(iter(table["rows"].values()))["groups"]) if table["rows"] else []


def score_rows(results: Results, test: str, most: int | None = None) -> list[list[str]]:
    """The header, and a row for each arm. Above `most` groups, only the worst and the mean."""
    table = results["tests"][test]
    groups = groups_of(table)
    groups = [] if most is not None and len(groups) > most else groups
    rows = [["arm", *(group_name(name, table) for name in groups), "worst", "mean", "time"]]
    for name, arm in results["arms"].items():
        if row := table["rows"].get(name):
            figures = [*(row["groups"][group] for group in groups), row["worst"], row["mean"]]
            cells = [
                *(spread(one, metric_of(results)) for one in figures),
                duration(arm["train_seconds"]),
            ]
        else:
            cells = [unfinished(arm), *[""] * (len(groups) + 2)]
        rows.append([arm_label(name, arm), *cells])
    return rows


def unfinished(arm: Results) -> str:
    if arm["status"] == "finished":
        return "not scored"
    count = sum(run["status"] == arm["status"] for run in arm["runs"])
    return f"{arm['status']} ({count} of {len(arm['runs'])})"


def lead(difference: Mapping[str, Any], metric: Metric) -> str:
    value, low, high = (metric.number(difference[key]) for key in ("value", "low", "high"))
    return f"{value} {metric.gap_unit} (95% interval {low} to {high})"


def verdict(results: Results, test: str) -> str:
    return leak_warning(results) * (test == "test") + _winner(results, test)


def _winner(results: Results, test: str) -> str:
    """An arm wins only if its lead over every other is beyond the interval."""
    table = results["tests"][test]
    if not table["ranking"]:
        return "No arm finished, so there is nothing to compare."
    first, *others = table["ranking"]
    metric = metric_of(results)
    score = metric.with_unit(spread(table["rows"][first]["worst"], metric))
    if not others:
        return f"Only {first} has a result: {score} in its worst group."
    leads = [one for one in table["differences"] if one["arms"][0] == first]
    close = [one for one in leads if one["low"] <= 0]
    if close:
        sentence = (
            f"The evidence shows no winner. {first} scores highest in its worst group, {score}, "
            f"but cannot be told from {some(one['arms'][1] for one in close)}: it leads "
            f"{close[0]['arms'][1]} by {lead(close[0], metric)}."
        )
    else:
        sentence = (
            f"{first} is best in its worst group, at {score}: ahead of the next, {others[0]}, "
            f"by {lead(leads[0], metric)}."
        )
    alone = " With one seed, the interval leaves out the luck of training."
    return sentence + alone * (len(results["seeds"]) == 1)
