"""The `Table` type, which holds a manifest's cells as text.

Cells are never converted, so that `007` and `NA` stay names instead of becoming a number and a
missing value.
"""

import re
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass, replace
from pathlib import Path

from scotopic.data.io.limits import MANIFEST
from scotopic.data.names import column_key
from scotopic.errors import InputError, OptionMismatchError, abbreviated_list, suggest

# A function that rates how much a row looks like the header, with 0 for not at all.
HeaderScore = Callable[[Sequence[str]], int]

_LONGEST_QUOTE = 80
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f"))
_QUOTED_FORMULA = re.compile(r'="(.*)"')  # The formula that makes a spreadsheet keep leading zeros.


def cleaned(cell: str) -> str:
    """Strip a cell of surrounding whitespace, invisible marks and a `="..."` wrapper."""
    cell = (cell if cell.isascii() else cell.translate(_INVISIBLE)).strip()
    match = _QUOTED_FORMULA.fullmatch(cell) if cell.startswith("=") else None
    return match[1] if match else cell


def quoted(cell: str) -> str:
    """Quote a cell for use in a message, truncating it if it is long."""
    return repr(cell[:_LONGEST_QUOTE]) + ("..." if len(cell) > _LONGEST_QUOTE else "")


def check_cells(path: Path, rows: int, columns: int) -> None:
    """Raise an error if a table of this size would exceed the memory limit for manifests.

    The file's size is no guide: missing and repeated cells take almost no room in a file, but each
    takes some in memory. `rows` and `columns` are counts, and `path` names the table in the
    message.
    """
    MANIFEST.check(8 * rows * columns, f"{path} has {rows:,} rows of {columns:,} columns, or")


@dataclass(frozen=True)
class Table:
    """The header and the rows of a manifest or an annotation export, with all cells as text."""

    path: Path
    names: Sequence[str]  # The column names, as written in the file.
    rows: Sequence[Sequence[str]]  # Each row has as many cells as `names`.
    # Each row's number as an editor shows it, or its location in words.
    row_numbers: Sequence[int | str]
    # The name of the export format, or "" for a plain manifest. An export's first two columns are
    # the path and the label.
    export_format: str = ""
    roots: Sequence[Path] = ()  # The folders in which that format may keep its images.
    empty: Set[str] = frozenset()  # The paths of the images in which the export marks no object.

    def only(self, rows: Sequence[int]) -> "Table":
        """Return a table with only the rows at the indices `rows`."""
        numbers = [self.row_numbers[row] for row in rows]
        return replace(self, rows=[self.rows[row] for row in rows], row_numbers=numbers)

    def place(self, number: int | str) -> str:
        """Describe a row's location for an error message, as in "data/labels.csv, row 3"."""
        return f"{self.path}, row {number}" if isinstance(number, int) else f"{self.path}, {number}"

    def origin(self, number: int | str) -> str:
        """Describe a row's location briefly, as in "row 3 of labels.csv", to follow a path."""
        if isinstance(number, int):
            return f"row {number} of {self.path.name}"
        return f"{self.path.name}, {number}".removeprefix(", ")

    def column(self, index: int) -> list[str]:
        """Return the cells of the column at `index`."""
        return [row[index] for row in self.rows]

    def matching(self, names: Iterable[str]) -> list[int]:
        """Return the indices of the columns with any of `names`, ignoring case and punctuation."""
        keys = set(map(column_key, names))
        return [index for index, name in enumerate(self.names) if name and column_key(name) in keys]

    def named(self, name: str, option: str) -> int:
        """Return the index of the column `name`, which the user gave for the flag `option`.

        Raise an error if no column, or more than one, has that name.
        """
        exact = [index for index, written in enumerate(self.names) if written == name]
        matches = exact or self.matching([name])
        if not matches:
            advice = suggest(
                name, [header[:_LONGEST_QUOTE] for header in self.names if header][:50]
            )
            raise OptionMismatchError(
                f"{self.path} has no column {name!r} for {option}. {advice}", option
            )
        if len(matches) > 1:
            raise InputError(f"{self.path} has {len(matches)} columns named {name!r}. Rename them.")
        return matches[0]

    def error(self, rows: Sequence[int], problem: str) -> InputError:
        """Return an error that states `problem` and names the rows at the indices `rows`."""
        numbers = list(dict.fromkeys(self.row_numbers[row] for row in rows))
        if isinstance(numbers[0], str):
            return InputError(f"{self.path}, {abbreviated_list(numbers, 3)}: {problem}")
        places = f"{'rows' if len(numbers) > 1 else 'row'} {abbreviated_list(numbers, 10)}"
        return InputError(f"{self.path}, {places}: {problem}")
