"""Results on standard output."""

from collections.abc import Sequence
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

from scotopic.reports.words import Results, group_name, interval, method_name, percent
from scotopic.runs.folder import REPORT


def print_scores(arms: Sequence[Results], conclusion: str, folder: Path) -> None:
    """Test accuracy with a row for each group and a column for each arm; then what it means."""
    table = Table("test accuracy (95% interval)", box=box.SIMPLE_HEAD, pad_edge=False)
    for arm in arms:
        table.add_column(method_name(arm), justify="right")
    for name in arms[0]["test"]["groups"]:
        groups = [arm["test"]["groups"][name] for arm in arms]
        table.add_row(group_name(name), *(f"{percent(g['value'])} ({interval(g)})" for g in groups))
    if "train_seconds" in arms[0]:
        table.add_row("training time", *(f"{arm['train_seconds']:,.0f} s" for arm in arms))
    Console(markup=False, highlight=False).print(table)
    print(conclusion)
    print(f"Report: {folder / REPORT}")
