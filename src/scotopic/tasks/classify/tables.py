"""A classifier's results on standard output."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich.table import Table

from scotopic.reports import promises
from scotopic.reports.terminal import MOST_ROWS, add_rest, new_table, print_table
from scotopic.reports.words import (
    Results,
    group_name,
    has_several,
    interval,
    is_simulated,
    mean_errors,
    method_name,
    percent,
    slice_name,
    slices_by_title,
)
from scotopic.tasks.classify.answers import answer, forecast_check


def print_results(results: Results) -> None:
    print_scores([results], answer(results))


def print_scores(arms: Sequence[Results], conclusion: str) -> None:
    """Test accuracy with a column for each arm, and the real rows first; then what it means."""
    table = new_table("test accuracy (95% interval)", [method_name(arm) for arm in arms])
    first = arms[0]["test"]
    several = has_several(first)
    in_rows = first["corruptions"]["each"] if several else ()
    groups = [one for one in first["groups"] if one.partition("/")[0] not in in_rows]
    if len(arms) == 1:
        _add_slices(table, first)
    for name in (one for one in groups if not is_simulated(one, first)):
        cells = (_cell(arm["test"]["groups"][name]) for arm in arms)
        table.add_row(group_name(name, first), *cells)
    key = "simulated" if first["by"] else "groups"
    for name in () if several else first.get(key, ()):
        if first["by"] or is_simulated(name, first):
            cells = (_cell(arm["test"][key][name]) for arm in arms)
            table.add_row(f"simulated severity {name}", *cells)
    if "train_seconds" in arms[0]:
        table.add_row("training time", *(f"{arm['train_seconds']:,.0f} s" for arm in arms))
    if table.row_count:
        print_table(table)
    if several:
        _print_corruptions(first["corruptions"])
    if "threshold" in arms[0]:
        _print_threshold(arms[0])
    if len(arms) == 1 and (whole := first.get("as_given")):
        top = f", and top-5 accuracy {percent(whole['top5']['value'])}" if "top5" in whole else ""
        print(f"On the images as given macro-F1 is {percent(whole['macro_f1'])}{top}.")
        _print_unasked(first)
        if check := forecast_check(first):
            print(check)
    print(conclusion)


def _add_slices(table: Table, test: Results) -> None:
    """Only those that were asked for: the others would bury the severities."""
    for by in (by for by, kind in test.get("slicings", {}).items() if kind["asked"]):
        slices = test["slices"][by]
        ranked = sorted(slices, key=lambda name: (slices[name]["too_small"], slices[name]["value"]))
        shown = set(ranked[:MOST_ROWS])
        for name in (one for one in slices if one in shown):
            table.add_row(slice_name(by, name), _cell(slices[name]))
        add_rest(table, len(slices))
        table.add_row()


def _print_unasked(test: Results) -> None:
    slices = slices_by_title(test, asked=False)
    if judged := [title for title, one in slices.items() if not one["too_small"]]:
        worst = min(judged, key=lambda title: slices[title]["value"])
        print(f"By light and colour, accuracy is lowest for {worst}: {_cell(slices[worst])}.")


def _print_threshold(results: Results) -> None:
    print(promises.rule(results["threshold"]), *promises.sentences(results), sep="\n")
    table = new_table("at that threshold", ["promised", "missed", "false alarms"])
    rows = promises.rows(results)
    for title, row in list(rows.items())[:MOST_ROWS]:
        shares = (row["missed"], row["false_alarms"])
        cells = (f"{percent(one['value'])} of {one['count']:,}" if one else "" for one in shares)
        table.add_row(title, promises.status(row), *cells)
    add_rest(table, len(rows))
    print_table(table)


def _print_corruptions(corruptions: Results) -> None:
    table = new_table("at severity", [*"12345", "error"])
    for name, row in corruptions["each"].items():
        cells = (percent(row["accuracy"][n]) if n in row["accuracy"] else "" for n in "12345")
        table.add_row(name + " (unseen)" * (row["seen"] is False), *cells, percent(row["error"]))
    print_table(table)
    print(mean_errors(corruptions))


def _cell(group: Mapping[str, Any]) -> str:
    small = f"too few to judge ({group['count']}): " if group.get("too_small") else ""
    return f"{small}{percent(group['value'])} ({interval(group)})"
