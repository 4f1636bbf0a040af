"""CSV and its kin. The header decides the delimiter, and whatever stands above it is a title."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from scotopic.data.datasets.manifests.table import HeaderScore, Table, check_cells, cleaned
from scotopic.errors import InputError

_DELIMITERS = ",\t;| "
_MOST_TITLE_LINES = 50
# The apostrophe that keeps a spreadsheet from running a cell, as our own files have it.
_GUARD = re.compile(r"^'(?='*\s*[=+\-@])")
_LONGEST_CELL = 2**31 - 1  # An encoded mask can pass the csv module's own limit.


def read_delimited(text: str, path: Path, score: HeaderScore) -> Table:
    usual = csv.field_size_limit(_LONGEST_CELL)
    try:
        return _table(text, path, score)
    finally:
        csv.field_size_limit(usual)


def _table(text: str, path: Path, score: HeaderScore) -> Table:
    lines = io.StringIO(text, newline="").readlines()
    start, delimiter = _find_header(lines, score)
    try:
        records = iter(list(_records(lines, start, delimiter, path)))
    except InputError:  # Spaces after a closing quote fail the reader that finds unclosed quotes.
        padding = re.compile(f'(?<=") +(?={re.escape(delimiter)}|[\r\n]|$)')
        records = _records([padding.sub("", line) for line in lines], start, delimiter, path)
    _, names = next(records, (0, []))
    rows, numbers = [], []
    for number, cells in records:
        if cells == names:  # Files were joined, each with its header.
            continue
        if any(cells[len(names) :]):
            raise InputError(
                f"{path}, row {number}: it has {len(cells)} cells, and the header has "
                f"{len(names)}. Put quotes around a cell that holds {delimiter!r}."
            )
        rows.append(cells[: len(names)])
        numbers.append(number)
    check_cells(path, len(rows), len(names))
    for cells in rows:
        cells += [""] * (len(names) - len(cells))
    return Table(path, names, rows, numbers)


def _find_header(lines: list[str], score: HeaderScore) -> tuple[int, str]:
    """The line and the delimiter that look most like a header; of equals, the first."""
    declared = re.fullmatch(r'"?sep=([^"\r\n])"?[,;\t]*\r?\n?', lines[0], re.I) if lines else None
    candidates = [(-1, 0, 0, ",")]
    for number, line in islice(enumerate(lines), bool(declared), _MOST_TITLE_LINES):
        for delimiter in declared[1] if declared else _DELIMITERS:
            with suppress(csv.Error):
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
                cells = [cell for cell in map(cleaned, cells) if cell]
                # A title is words with spaces between them, and may well say "image" and "label".
                if delimiter != " " or (
                    score(cells) > 1
                    and not re.search("[,\t;|]", "".join(lines[number : number + 3]))
                ):
                    candidates.append((score(cells), min(len(cells), 2), -number, delimiter))
    *_, above, delimiter = max(candidates, key=lambda one: one[:3])
    return -above, delimiter


def _records(
    lines: list[str], start: int, delimiter: str, path: Path
) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, with the number of its first line."""
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    number = start + 1
    try:
        for record in reader:
            if any(cells := [_GUARD.sub("", cleaned(cell)) for cell in record]):
                yield number, cells
            number = start + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, row {number}: its quotes do not pair up ({error}). "
            'Close the quote, and write one inside a cell as "". If this is JSON, name it .json.'
        ) from None
