"""Print a run's results to standard output."""

from collections.abc import Sequence
from typing import Literal

from rich.table import Table

from scotopic.options.data import FOLDER
from scotopic.reports import promises
from scotopic.reports.headline import details, headline_sentence
from scotopic.reports.metrics import Metric, metric_of
from scotopic.reports.terminal import MOST_ROWS, add_rest, new_table, print_table
from scotopic.reports.words import (
    group_name,
    has_several,
    is_simulated,
    mean_errors,
    method_name,
    percent,
    run_time,
    slice_name,
    slices_by_title,
)
from scotopic.runs.results import Corruptions, FullSummary, Results, SubsetScore


def print_results(results: Results) -> None:
    """Print the test scores of one run or evaluation as tables, followed by its headline."""
    print_scores([results], headline_sentence(results))


def print_scores(arms: Sequence[Results], conclusion: str) -> None:
    """Print a table of test scores with a column for each run in `arms`, and the `conclusion`."""
    first = arms[0]["test"]
    metric = metric_of(first)
    table = new_table(f"test {metric.name} (95% interval)", [method_name(arm) for arm in arms])
    several = has_several(first)
    in_rows = first["corruptions"]["each"] if several else ()
    groups = [name for name in first["groups"] if name.partition("/")[0] not in in_rows]
    if len(arms) == 1:
        _add_slices(table, first)
    if not _folders_are_day_and_night(first):
        _add_day_and_night(table, arms)
    for name in groups:
        if not is_simulated(name, first):
            cells = (_cell(arm["test"]["groups"][name], metric) for arm in arms)
            table.add_row(group_name(name, first), *cells)
    key: Literal["simulated", "groups"] = "simulated" if first["by"] else "groups"
    for name in () if several else first.get(key, ()):
        if first["by"] or is_simulated(name, first):
            cells = (_cell(arm["test"][key][name], metric) for arm in arms)
            table.add_row(f"simulated severity {name}", *cells)
    if "train_seconds" in arms[0]:
        table.add_row("time of the whole run", *map(run_time, arms))
    if table.row_count:
        print_table(table)
    if several:
        _print_corruptions(first["corruptions"])
    if "threshold" in arms[0]:
        _print_threshold(arms[0])
    if len(arms) == 1 and (whole := first.get("as_given")):
        _print_label_measures(whole)
        _print_worst_measured_slice(first)
        for sentence in details(first):
            print(sentence)
    print(conclusion)


def _print_label_measures(whole: SubsetScore) -> None:
    """Print a classifier's macro-F1 and top-5 accuracy, if the score `whole` has them."""
    if "macro_f1" in whole:
        top = f", and top-5 accuracy {percent(whole['top5']['value'])}" if "top5" in whole else ""
        print(f"On the images as given, macro-F1 is {percent(whole['macro_f1'])}{top}.")


def print_slices(test: FullSummary) -> None:
    """Print the slices that --report-by named, in a table of their own."""
    table = new_table("slice", [f"{metric_of(test).name} (95% interval)"])
    _add_slices(table, test)
    if table.row_count:
        print_table(table)


def _folders_are_day_and_night(test: FullSummary) -> bool:
    """Return whether the test's groups are folders that match the day and night frames exactly.

    Separate rows for day and night would then repeat the folders' rows.
    """
    light = test.get("light", {})
    folders = [light[key]["of"] for key in ("lit", "dark") if key in light]
    each_alone = sorted([name] for name in test["groups"])
    return test["by"] == [FOLDER] and sorted(folders) == each_alone


def _add_day_and_night(table: Table, arms: Sequence[Results]) -> None:
    """Add a row for the day frames and one for the night frames, where every arm has them."""
    lights = [arm["test"].get("light", {}) for arm in arms]
    rows: dict[str, list[SubsetScore]] = {
        "day frames": [light["lit"] for light in lights if "lit" in light],
        "night frames": [light["dark"] for light in lights if "dark" in light],
    }
    for title, figures in rows.items():
        if len(figures) == len(arms):
            table.add_row(title, *(_cell(figure, metric_of(arms[0]["test"])) for figure in figures))


def _add_slices(table: Table, test: FullSummary) -> None:
    """Add the slices that --report-by named. The measured ones would crowd the table."""
    for by in (by for by, kind in test.get("slicings", {}).items() if kind["asked"]):
        slices = test["slices"][by]
        ranked = sorted(slices, key=lambda name: (slices[name]["too_small"], slices[name]["value"]))
        shown = set(ranked[:MOST_ROWS])
        for name, figure in slices.items():
            if name in shown:
                table.add_row(slice_name(by, name), _cell(figure, metric_of(test)))
        add_rest(table, len(slices))
        table.add_row()


def _print_worst_measured_slice(test: FullSummary) -> None:
    """Name the worst slice by brightness or colour that is large enough to judge.

    Nothing is printed unless it is below the overall score: the mistakes may all be in slices
    that are too small.
    """
    slices, metric = slices_by_title(test, asked=False), metric_of(test)
    judged = {title: figure for title, figure in slices.items() if not figure["too_small"]}
    worst = min(judged, key=lambda title: judged[title]["value"], default=None)
    if worst and judged[worst]["value"] < test["as_given"]["value"]:
        print(
            "Among the slices by brightness and colour that are large enough to judge, "
            f"{metric.name} is lowest for {worst}: {_cell(judged[worst], metric)}."
        )


def _print_threshold(results: Results) -> None:
    """Print the threshold of `--target-class`, its guarantees, and its error rates by slice."""
    print(promises.rule(results["threshold"]), *promises.sentences(results), sep="\n")
    table = new_table("at that threshold", ["promised", "missed", "false alarms"])
    rows = promises.rows(results)
    for title, row in list(rows.items())[:MOST_ROWS]:
        shares = (row["missed"], row["false_alarms"])
        cells = (
            f"{percent(part['value'])} of {part['count']:,}" if part else "" for part in shares
        )
        table.add_row(title, promises.status(row), *cells)
    add_rest(table, len(rows))
    print_table(table)


def _print_corruptions(corruptions: Corruptions) -> None:
    """Print a table of the accuracy by corruption and severity, and the mean errors."""
    table = new_table("at severity", [*"12345", "error"])
    for name, row in corruptions["each"].items():
        scores = row["accuracy"]
        cells = (percent(scores[severity]) if severity in scores else "" for severity in "12345")
        title = f"{name} (unseen)" if row["seen"] is False else name
        table.add_row(title, *cells, percent(row["error"]))
    print_table(table)
    print(mean_errors(corruptions))


def _cell(group: SubsetScore, metric: Metric) -> str:
    """Format a group's score with its interval, noting if the group is too small to judge."""
    small = f"too few to judge ({group['count']}): " if group.get("too_small") else ""
    return f"{small}{metric.text(group['value'])} ({metric.interval(group)})"
