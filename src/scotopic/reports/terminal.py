"""Print tables to standard output."""

from collections.abc import Mapping, Sequence

from rich import box
from rich.console import Console
from rich.table import Table

MOST_ROWS = 30


def print_rows(rows: Sequence[Sequence[str]]) -> None:
    """Print `rows` as a table with the first as its header.

    The table is never truncated to the terminal's width, since a number that is cut short misleads.
    """
    table = new_table(rows[0][0], rows[0][1:])
    for row in rows[1:]:
        table.add_row(*row)
    Console(markup=False, highlight=False, emoji=False, width=1000).print(table)


def print_counts(title: str, counts: Mapping[str, Mapping[str, int]], names: Sequence[str]) -> None:
    """Print a table of `counts`, with a row for each of `names` and a column for each split."""
    table = new_table(title, list(counts))
    for name in names[:MOST_ROWS]:
        table.add_row(name, *(f"{split.get(name, 0):,}" for split in counts.values()))
    add_rest(table, len(names))
    table.add_row("all", *(f"{sum(split.values()):,}" for split in counts.values()))
    print_table(table)


def add_rest(table: Table, count: int) -> None:
    """Add a row "and N more" to `table`, if `count` rows are too many to show."""
    if count > MOST_ROWS:
        table.add_row(f"and {count - MOST_ROWS:,} more")


def new_table(title: str, columns: Sequence[str]) -> Table:
    """Return an empty table whose first column is headed `title`, followed by `columns`."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column(title, overflow="fold")
    for name in columns:
        table.add_column(name, justify="right", overflow="fold")
    return table


def print_table(table: Table) -> None:
    """Print `table` at the terminal's width, without interpreting markup in its cells."""
    Console(markup=False, highlight=False, emoji=False).print(table)
