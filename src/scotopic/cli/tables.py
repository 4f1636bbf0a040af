"""Results on standard output."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from scotopic.reports.words import (
    Results,
    group_name,
    has_several,
    interval,
    mean_errors,
    method_name,
    percent,
)
from scotopic.runs.folder import REPORT

_MOST_ROWS = 30


def print_scores(arms: Sequence[Results], conclusion: str, folder: Path) -> None:
    """Test accuracy with a row for each group and a column for each arm; then what it means."""
    table = _table("test accuracy (95% interval)", [method_name(arm) for arm in arms])
    first = arms[0]["test"]
    several = has_several(first)
    in_rows = first["corruptions"]["each"] if several else ()
    for name in (one for one in first["groups"] if one.partition("/")[0] not in in_rows):
        table.add_row(
            group_name(name, first), *(_cell(arm["test"]["groups"][name]) for arm in arms)
        )
    for name in () if several else first.get("simulated", ()):
        cells = (_cell(arm["test"]["simulated"][name]) for arm in arms)
        table.add_row(f"simulated severity {name}", *cells)
    if "train_seconds" in arms[0]:
        table.add_row("training time", *(f"{arm['train_seconds']:,.0f} s" for arm in arms))
    if table.row_count:
        _print(table)
    if several:
        _print_corruptions(first["corruptions"])
    print(conclusion)
    print(f"Report: {folder / REPORT}")


def _print_corruptions(corruptions: Results) -> None:
    table = _table("at severity", [*"12345", "error"])
    for name, row in corruptions["each"].items():
        cells = (percent(row["accuracy"][n]) if n in row["accuracy"] else "" for n in "12345")
        table.add_row(name + " (unseen)" * (not row["seen"]), *cells, percent(row["error"]))
    _print(table)
    print(mean_errors(corruptions))


def print_rows(rows: Sequence[Sequence[str]]) -> None:
    """Whole, however narrow the terminal: a figure that is cut short misleads."""
    table = _table(rows[0][0], rows[0][1:])
    for row in rows[1:]:
        table.add_row(*row)
    Console(markup=False, highlight=False, emoji=False, width=1000).print(table)


def print_counts(title: str, counts: Mapping[str, Mapping[str, int]], names: Sequence[str]) -> None:
    """A row for each of `names`, and a column for each split in `counts`."""
    table = _table(title, list(counts))
    for name in names[:_MOST_ROWS]:
        table.add_row(name, *(f"{one.get(name, 0):,}" for one in counts.values()))
    if len(names) > _MOST_ROWS:
        table.add_row(f"and {len(names) - _MOST_ROWS:,} more")
    table.add_row("all", *(f"{sum(one.values()):,}" for one in counts.values()))
    _print(table)


def _cell(group: Mapping[str, Any]) -> str:
    return f"{percent(group['value'])} ({interval(group)})"


def _table(title: str, columns: Sequence[str]) -> Table:
    table = Table(title, box=box.SIMPLE_HEAD, pad_edge=False)
    for name in columns:
        table.add_column(name, justify="right")
    return table


def _print(table: Table) -> None:
    Console(markup=False, highlight=False, emoji=False).print(table)
