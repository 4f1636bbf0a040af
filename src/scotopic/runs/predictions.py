"""Write CSV tables, such as `predictions.csv`, and format the numbers in them."""

import codecs
import csv
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from scotopic.runs.files import UNENCODABLE, atomically, escape_formula

# Some rows of a table, stored by column. Numbers are already formatted as text.
Columns = Mapping[str, Sequence[str]]


def decimals(values: Iterable[float]) -> list[str]:
    """Format each value with six decimal places."""
    return [f"{value:.6f}" for value in values]


def digits(values: Iterable[float]) -> list[str]:
    """Format probabilities with enough significant digits to compare them with a threshold.

    A threshold may be very close to 0 or 1, where six decimal places would not be enough.
    """
    return [repr(value) if 0.999 < value < 1 else f"{value:.9g}" for value in values]


@contextmanager
def csv_appender(path: Path) -> Iterator[Callable[[Columns], None]]:
    """Yield a function that appends rows to the CSV file `path`.

    The first call also writes the header. The file appears atomically when the block ends.
    """
    with atomically(path) as file:
        writer = csv.writer(codecs.getwriter("utf-8")(file, UNENCODABLE))

        def append(columns: Columns) -> None:
            if not file.tell():
                writer.writerow(map(escape_formula, columns))
            writer.writerows(
                zip(*(map(escape_formula, column) for column in columns.values()), strict=True)
            )

        yield append
