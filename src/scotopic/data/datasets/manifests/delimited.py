"""Read CSV and other delimited text files.

The header row determines the delimiter. Any lines above the header are treated as a title and
skipped.
"""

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
# The leading apostrophe that stops a spreadsheet from running a cell as a formula. scotopic's own
# CSV files have it.
_FORMULA_ESCAPE = re.compile(r"^'(?='*\s*[=+\-@])")
_LONGEST_CELL = 2**31 - 1  # An encoded mask can exceed the csv module's default limit.


def read_delimited(text: str, path: Path, score: HeaderScore) -> Table:
    """Parse delimited `text` from the file `path` into a table.

    `score` rates how much a row looks like the header.
    """
    previous_limit = csv.field_size_limit(_LONGEST_CELL)
    try:
        return _parse_table(text, path, score)
    finally:
        csv.field_size_limit(previous_limit)


def _parse_table(text: str, path: Path, score: HeaderScore) -> Table:
    """Find the header in `text`, and parse the rows below it into a table."""
    lines = io.StringIO(text, newline="").readlines()
    start, delimiter = _find_header(lines, score)
    try:
        records = iter(list(_records(lines, start, delimiter, path)))
    # The strict reader, which detects unclosed quotes, also rejects spaces after a closing quote.
    # Retry without those spaces.
    except InputError:
        padding = re.compile(f'(?<=") +(?={re.escape(delimiter)}|[\r\n]|$)')
        records = _records([padding.sub("", line) for line in lines], start, delimiter, path)
    _, names = next(records, (0, []))
    rows, numbers = [], []
    for number, cells in records:
        if cells == names:  # Concatenated files repeat their header.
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
    """Return the index of the line that looks most like a header, and its delimiter.

    If several lines score equally, the first is chosen.
    """
    declared = re.fullmatch(r'"?sep=([^"\r\n])"?[,;\t]*\r?\n?', lines[0], re.I) if lines else None
    candidates = [(-1, 0, 0, ",")]
    for number, line in islice(enumerate(lines), bool(declared), _MOST_TITLE_LINES):
        for delimiter in declared[1] if declared else _DELIMITERS:
            with suppress(csv.Error):
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
                cells = [cell for cell in map(cleaned, cells) if cell]
                # A title also consists of words separated by spaces, and may well contain "image"
                # and "label". So a space is accepted as the delimiter only if no other one occurs
                # nearby.
                if delimiter != " " or (
                    score(cells) > 1
                    and not re.search("[,\t;|]", "".join(lines[number : number + 3]))
                ):
                    candidates.append((score(cells), min(len(cells), 2), -number, delimiter))
    *_, negated_line, delimiter = max(candidates, key=lambda candidate: candidate[:3])
    return -negated_line, delimiter


def _records(
    lines: list[str], start: int, delimiter: str, path: Path
) -> Iterator[tuple[int, list[str]]]:
    """Yield (line number, cells) for each row that is not blank, from the line index `start` on."""
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    number = start + 1
    try:
        for record in reader:
            if any(cells := [_FORMULA_ESCAPE.sub("", cleaned(cell)) for cell in record]):
                yield number, cells
            number = start + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, row {number}: its quotes do not pair up ({error}). "
            'Close the quote, and write one inside a cell as "". If this is JSON, name it .json.'
        ) from None
