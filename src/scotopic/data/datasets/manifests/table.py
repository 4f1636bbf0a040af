"""A manifest's cells, all as text: `007` and `NA` are names, not a number and a gap."""

import re
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass, replace
from pathlib import Path

from scotopic.data.io.limits import MANIFEST
from scotopic.data.names import column_key
from scotopic.errors import InputError, MisfitError, some, suggest

# How much a row looks like the header: 0 for not at all.
HeaderScore = Callable[[Sequence[str]], int]

_LONGEST_QUOTE = 80
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f"))
_QUOTED_FORMULA = re.compile(r'="(.*)"')  # How spreadsheets are made to keep leading zeros.


def cleaned(cell: str) -> str:
    cell = (cell if cell.isascii() else cell.translate(_INVISIBLE)).strip()
    match = _QUOTED_FORMULA.fullmatch(cell) if cell.startswith("=") else None
    return match[1] if match else cell


def quoted(cell: str) -> str:
    """For a message. A cell can hold a whole file."""
    return repr(cell[:_LONGEST_QUOTE]) + "..." * (len(cell) > _LONGEST_QUOTE)


def check_cells(path: Path, rows: int, columns: int) -> None:
    """Absent and repeated cells take next to no room in a file, but each takes some in memory."""
    MANIFEST.check(8 * rows * columns, f"{path} has {rows:,} rows of {columns:,} columns, or")


@dataclass(frozen=True)
class Table:
    path: Path
    names: Sequence[str]  # As written.
    rows: Sequence[Sequence[str]]  # Each as long as `names`.
    numbers: Sequence[int | str]  # Each row's, as an editor shows it; or its place in words.
    form: str = ""  # If an annotation tool wrote it, the format. Its columns start path, label.
    roots: Sequence[Path] = ()  # Where that format keeps its images.
    empty: Set[str] = frozenset()  # The paths of the images in which the export marks no object.

    def only(self, rows: Sequence[int]) -> "Table":
        numbers = [self.numbers[row] for row in rows]
        return replace(self, rows=[self.rows[row] for row in rows], numbers=numbers)

    def place(self, number: int | str) -> str:
        return f"{self.path}, {'row ' * isinstance(number, int)}{number}"

    def origin(self, number: int | str) -> str:
        """A shorter `place`, to stand beside an image's path."""
        if isinstance(number, int):
            return f"row {number} of {self.path.name}"
        return f"{self.path.name}, {number}".removeprefix(", ")

    def column(self, index: int) -> list[str]:
        return [row[index] for row in self.rows]

    def matching(self, names: Iterable[str]) -> list[int]:
        """The columns that have one of `names`, whatever their case and punctuation."""
        keys = set(map(column_key, names))
        return [index for index, name in enumerate(self.names) if name and column_key(name) in keys]

    def named(self, name: str, option: str) -> int:
        """The column that an option names."""
        exact = [index for index, written in enumerate(self.names) if written == name]
        found = exact or self.matching([name])
        if not found:
            advice = suggest(name, [one[:_LONGEST_QUOTE] for one in self.names if one][:50])
            raise MisfitError(f"{self.path} has no column {name!r} for {option}. {advice}", option)
        if len(found) > 1:
            raise InputError(f"{self.path} has {len(found)} columns named {name!r}. Rename them.")
        return found[0]

    def error(self, rows: Sequence[int], problem: str) -> InputError:
        """`problem` is of the rows at the indices `rows`."""
        numbers = list(dict.fromkeys(self.numbers[row] for row in rows))
        if isinstance(numbers[0], str):
            return InputError(f"{self.path}, {some(numbers, 3)}: {problem}")
        places = f"row{'s' * (len(numbers) > 1)} {some(numbers, 10)}"
        return InputError(f"{self.path}, {places}: {problem}")
