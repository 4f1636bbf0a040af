"""Read manifests from Excel and OpenDocument workbooks."""

import datetime
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from scotopic.data.context import LoadContext
from scotopic.data.datasets.manifests.table import HeaderScore, Table, check_cells, cleaned
from scotopic.data.io.limits import MANIFEST
from scotopic.data.names import SPLIT_NAMES, column_key
from scotopic.errors import InputError, abbreviated_list

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
SIGNATURES = (b"PK\3\4", b"\xd0\xcf\x11\xe0")

_MOST_TITLE_ROWS = 50
_READ_ERRORS = (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError)
# These match an entry in the table of shared strings, and a cell that refers to such an entry.
_SHARED_STRING = re.compile(rb"<(?:\w+:)?si[\s/>]")
_SHARED_STRING_USE = re.compile(rb"""\bt=["']s["'][^<]{0,200}<(?:\w+:)?v>(\d{1,9})<""")


def read_workbook(content: bytes, path: Path, score: HeaderScore, context: LoadContext) -> Table:
    """Read the visible sheet whose header gets the highest `score` into a table.

    If several sheets share the highest score, their rows are concatenated. `content` holds the
    bytes of the workbook at `path`. `score` rates how much a row looks like the header.
    """
    try:
        plain = _unpacked(content, path) if content.startswith(b"PK") else io.BytesIO(content)
        book = CalamineWorkbook.from_filelike(plain)
        names = [
            metadata.name
            for metadata in book.sheets_metadata
            if metadata.visible == SheetVisibleEnum.Visible
        ]
        sheets, cells = {}, 0
        for sheet in map(book.get_sheet_by_name, names):
            cells += (sheet.total_height + 1) * (sheet.total_width + 1)
            MANIFEST.check(8 * cells, f"{path} has {cells:,} cells, or")
            sheets[sheet.name] = _sheet_table(sheet, path, score)
    except _READ_ERRORS as error:
        raise InputError(
            f"{path} is cut short, locked with a password, or no workbook ({error!s:.80}). "
            "Save it again."
        ) from None
    scores = {name: score(table.names) for name, table in sheets.items() if table.rows}
    best = {name: sheets[name] for name in scores if scores[name] == max(scores.values())}
    if not best or not max(scores.values()):
        return next(iter(best.values()), None) or next(
            iter(sheets.values()), Table(path, [], [], [])
        )
    if others := [name for name in scores if name not in best]:
        context.choices.append(
            f"Read {abbreviated_list(best)} of {path}, and not {abbreviated_list(others)}, whose "
            "headers look less like a list of images."
        )
    return _concatenate_sheets(best, path) if len(best) > 1 else next(iter(best.values()))


def _unpacked(content: bytes, path: Path) -> io.BytesIO:
    """Rewrite a zipped workbook without compression, checking its size against the limit.

    This ensures that no part of it can expand beyond the size that it declares.
    """
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        MANIFEST.check(sum(part.file_size for part in archive.infolist()), f"{path} holds")
        parts = {}
        for part in archive.infolist():
            with archive.open(part) as file:
                parts[part.filename] = file.read(part.file_size)
    # A cell stores only an index into the shared strings, so many cells can repeat one long string.
    # Check the total length that they would expand to.
    shared = b"".join(part for name, part in parts.items() if "sharedstrings" in name.lower())
    lengths = dict(enumerate(map(len, _SHARED_STRING.split(shared)[1:])))
    uses = (
        lengths.get(int(use[1]), 0)
        for part in parts.values()
        for use in _SHARED_STRING_USE.finditer(part)
    )
    MANIFEST.check(sum(uses), f"{path} holds text of")
    with zipfile.ZipFile(plain := io.BytesIO(), "w") as archive:
        for name, data in parts.items():
            archive.writestr(name, data)
    plain.seek(0)
    return plain


def _sheet_table(sheet: CalamineSheet, path: Path, score: HeaderScore) -> Table:
    """Convert one sheet to a table, skipping blank rows and any title above the header."""
    grid = [list(map(_text, row)) for row in sheet.to_python(skip_empty_area=False)]
    merged = sheet.merged_cell_ranges or []
    check_cells(path, sum(min(end[0], len(grid)) - start[0] for start, end in merged), 1)
    for (top, left), (bottom, _) in merged:  # A label may span the rows of its images.
        for cells in grid[top + 1 : bottom + 1] if grid and left < len(grid[0]) else ():
            cells[left] = grid[top][left]
    filled = {number: cells for number, cells in enumerate(grid, 1) if any(cells)}
    if not filled:
        return Table(path, [], [], [])

    def fit(number: int) -> tuple[int, int]:
        cells = list(filter(None, filled[number]))
        return score(cells), min(len(cells), 2)

    header = max(list(filled)[:_MOST_TITLE_ROWS], key=fit)
    rows = {n: cells for n, cells in filled.items() if n > header and cells != filled[header]}
    return Table(path, filled[header], list(rows.values()), list(rows))


def _text(value: Any) -> str:
    """Format a cell's value as a spreadsheet would in a CSV file, but with ISO dates."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() else f"{value:.15g}"
    return str(value) if isinstance(value, datetime.date) else cleaned(str(value))


def _concatenate_sheets(sheets: dict[str, Table], path: Path) -> Table:
    """Concatenate sheets that have the same columns into one table.

    The sheets' names are added as the column `split` if they are names of splits, and otherwise as
    the column `sheet`.
    """
    first = next(iter(sheets.values()))
    keys = [column_key(name) for name in first.names if name]
    splits = {name.strip().lower() in SPLIT_NAMES for name in sheets}
    headers = (sorted(map(column_key, filter(None, table.names))) for table in sheets.values())
    if (
        len(splits) > 1
        or len(set(keys)) < len(keys)
        or any(header != sorted(keys) for header in headers)
    ):
        raise InputError(
            f"{path} lists images on the sheets {abbreviated_list(sheets)}. To read them all, give "
            "them the same columns, and name either all or none of them after a split. Otherwise, "
            "hide the sheets that should not be read."
        )
    added = [name for name in ["split" if True in splits else "sheet"] if name not in keys]

    def rows() -> Iterator[tuple[list[str], str]]:
        for name, table in sheets.items():
            order = [table.matching([key])[0] for key in keys]
            for number, cells in zip(table.row_numbers, table.rows, strict=True):
                reordered = [cells[index] for index in order] + ([name.strip()] if added else [])
                yield reordered, f"sheet {name}, row {number}"

    cells, places = zip(*rows(), strict=True)
    return Table(path, [*filter(None, first.names), *added], cells, places)
