"""Keep what a person typed into `review.csv` when the review is run again in the same folder."""

import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from scotopic.data.context import LoadContext
from scotopic.data.datasets.annotations.rows import CORNERS
from scotopic.data.datasets.manifests.files import read_table
from scotopic.data.io.formats.clips import path_and_time
from scotopic.errors import InputError
from scotopic.runs.files import write_atomically, write_csv

log = logging.getLogger(__name__)

Row = Mapping[str, str]
RowKey = tuple[str | float, ...]

_GENERATED_COLUMNS = ("suggestion", "issue")  # Each review writes these anew.


def read_rows(table: Path) -> dict[RowKey, Row]:
    """Read `review.csv`, and return its rows by `row_key`. Return {} if it does not exist.

    The file may have been saved by any spreadsheet program.
    """
    if not table.exists():
        return {}
    try:
        parsed = read_table(table, lambda cells: "path" in map(_column, cells), LoadContext())
        names = list(map(_column, parsed.names))
        if not {"path", "label"} <= {*names}:
            raise InputError(f"{table} lacks the columns path and label.")
    except InputError as error:
        raise InputError(
            f"{error} The labels in this table cannot be carried over, so it was left as it is. "
            "Correct it, or choose another --out."
        ) from None
    rows: dict[RowKey, Row] = {}
    for cells in parsed.rows:
        row = {name: cell for name, cell in zip(names, cells, strict=True) if name}
        earlier = rows.get(row_key(row), {})  # In a repeated row, a blank cell erases nothing.
        rows[row_key(row)] = {name: cell or earlier.get(name, "") for name, cell in row.items()}
    return rows


def write_keeping_edits(table: Path, rows: Sequence[Row]) -> Sequence[Row]:
    """Write `rows` to the file `table`, keeping every cell that the user has edited there.

    A hidden copy of the table as the review made it shows which cells were edited. Without that
    copy, each cell that differs from the new table counts as edited. Return the rows as written.
    """
    original = table.with_name(f".{table.name}")
    new = {row_key(row): row for row in rows}
    saved, baseline = read_rows(table), read_rows(original) or new
    edits = {key: cells for key, row in saved.items() if (cells := _edits(row, baseline.get(key)))}
    if saved and not (original.exists() and original.read_bytes() == table.read_bytes()):
        backup = _back_up(table)
        log.info("Kept your edits to %d rows. The earlier table is now %s.", len(edits), backup)
    added = [key for key in edits if key not in new and _file_exists(saved[key], table.parent)]
    # A row whose box was corrected counts as an added row, and replaces the original one.
    redrawn = {saved[key]["path"] for key in added}
    replaced = {key for key in baseline.keys() - saved.keys() if key[0] in redrawn}
    merged = [
        {**row, **edits.get(row_key(row), {})} for row in rows if row_key(row) not in replaced
    ]
    merged += [{**saved[key], "issue": ""} for key in added]
    write_csv(table, as_grid(merged))
    write_csv(original, as_grid(rows))
    return merged


def as_grid(rows: Sequence[Row]) -> list[list[str]]:
    """Return the header, followed by the cells of each row in the header's order."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    return [names, *([row.get(name, "") for name in names] for row in rows)]


def _column(name: str) -> str:
    """Return a standard column's name in lower case, and any other name unchanged."""
    standard = ("path", "label", "split", *CORNERS, *_GENERATED_COLUMNS)
    return name.lower() if name.lower() in standard else name


def row_key(row: Row) -> RowKey:
    """Identify a row by its path and box, however a spreadsheet has spelt the numbers."""
    with suppress(KeyError, ValueError):
        return row["path"], *(round(float(row[name].replace(",", ".")), 2) for name in CORNERS)
    return (row["path"],)


def _edits(row: Row, baseline: Row | None) -> Row:
    """Return the cells of `row` that differ from those that the review wrote."""
    ignored = ("path", *CORNERS, *_GENERATED_COLUMNS)
    return {
        name: cell
        for name, cell in row.items()
        if name not in ignored and cell != (baseline or {}).get(name, "")
    }


def _file_exists(row: Row, folder: Path) -> bool:
    """Return whether the file that `row` names exists. Its path is relative to `folder`."""
    return os.path.isfile(folder / path_and_time(row["path"])[0])  # noqa: PTH113 (never raises)


def _back_up(table: Path) -> Path:
    """Copy `table` to the first free name `<table>.N.bak`, and return that path."""
    names = (table.with_name(f"{table.name}.{number}.bak") for number in count(1))
    backup = next(name for name in names if not name.exists())
    write_atomically(backup, table.read_bytes())
    return backup
