"""Read JSON Lines, JSON and Parquet manifests, whose rows are records of typed values."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from scotopic.data.datasets.manifests.table import Table, check_cells, cleaned
from scotopic.data.io.limits import MANIFEST
from scotopic.errors import InputError

_EXPECTED = 'Write one object for each image, such as {"path": "1.png", "label": "cat"}'
# Matches anything but whitespace and invisible marks. Concatenated files keep their byte order
# marks.
_VISIBLE = re.compile(r"[^\s\ufeff\u200b\u200e\u200f]")


def read_json(text: str, path: Path) -> Table:
    """Parse JSON `text` from the file `path` into a table.

    The text may hold one object on each line, a list of objects, or an object of columns as pandas
    writes it.
    """
    values = list(_values_in(text.replace("\r\n", "\n").replace("\r", "\n"), path))
    if len(values) != 1:
        return table_of_records(path, [value for _, value in values], [line for line, _ in values])
    _, records = values[0]
    if isinstance(records, dict) and all(isinstance(column, dict) for column in records.values()):
        index = dict.fromkeys(key for column in records.values() for key in column)
        check_cells(path, len(index), len(records))
        records = [{name: column.get(key) for name, column in records.items()} for key in index]
    records = records if isinstance(records, list) else [records]
    return table_of_records(path, records, range(1, len(records) + 1))


def _values_in(text: str, path: Path) -> Iterator[tuple[int, Any]]:
    """Yield (line number, value) for each top-level JSON value in `text`. Numbers stay strings."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(record := dict(pairs)) < len(pairs):
            raise InputError(f"{path}, row {line}: an object has a key twice. Keep one.")
        return record

    decoder = json.JSONDecoder(parse_int=str, parse_float=str, object_pairs_hook=unique)
    line, start, end = 1, 0, 0
    while match := _VISIBLE.search(text, end):
        line, start = line + text.count("\n", start, match.start()), match.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except (json.JSONDecodeError, RecursionError) as error:
            why = getattr(error, "msg", "nested too deeply")
            line = line if text[start] == "{" else getattr(error, "lineno", 1)  # Inside a list.
            raise InputError(
                f"{path}, row {line}: this is not valid JSON ({why}). {_EXPECTED}."
            ) from None
        yield line, value


def read_parquet(path: Path) -> Table:
    """Read a Parquet file into a table of text cells. This requires pyarrow."""
    try:
        import pyarrow as pa
        import pyarrow.parquet as pq
    except ImportError:
        raise InputError(
            f"Reading {path} needs pyarrow. Run pip install pyarrow, or save the table as CSV."
        ) from None
    try:
        with pq.ParquetFile(path) as file:
            metadata = file.metadata
            total_bytes = sum(
                metadata.row_group(n).total_byte_size for n in range(metadata.num_row_groups)
            )
            MANIFEST.check(total_bytes, f"{path} holds")
            check_cells(path, metadata.num_rows, metadata.num_columns)
            if any(
                "binary" in str(field.type) and pa.types.is_struct(field.type)
                for field in file.schema_arrow
            ):
                raise InputError(
                    f"{path} holds the images themselves. Save them as files, and list their paths."
                )
            table = file.read()
            names, rows = table.column_names, list(zip(*map(_values, table.columns), strict=True))
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InputError(f"{path} is damaged, or not Parquet ({error}). Save it again.") from None
    return _as_text(path, names, rows, range(1, len(rows) + 1))


def _values(column: Any) -> Any:
    """Convert a pyarrow column to a list, as strings if Python cannot represent its values."""
    try:
        return column.to_pylist()
    except (ValueError, OverflowError):  # Python's dates have no nanoseconds, and end at 9999.
        return column.cast("string").to_pylist()


def table_of_records(path: Path, records: list[Any], numbers: Sequence[int | str]) -> Table:
    """Build a table from a list of dicts, with a column for every key that occurs.

    `numbers` give each record's row number, or its location in words, for messages.
    """
    for record, number in zip(records, numbers, strict=True):
        if not isinstance(record, dict):
            raise InputError(f"{path}, row {number}: this is not an object. {_EXPECTED}.")
    names = list(dict.fromkeys(name for record in records for name in record))
    check_cells(path, len(records), len(names))
    return _as_text(path, names, (map(record.get, names) for record in records), numbers)


def _as_text(
    path: Path, names: Sequence[str], values: Iterable[Iterable[Any]], numbers: Sequence[int | str]
) -> Table:
    """Build a table from rows of typed `values`, converted to text. Blank rows are dropped."""
    try:
        rows = [list(map(_text, row)) for row in values]
    except RecursionError:
        raise InputError(f"{path} has a value that is nested too deeply. Remove it.") from None
    filled = [index for index, row in enumerate(rows) if any(row)]
    return Table(
        path, list(map(cleaned, names)), [rows[n] for n in filled], [numbers[n] for n in filled]
    )


def _text(value: Any) -> str:
    """Format a JSON or Parquet value as a cell. None and NaN become empty."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, list):
        return f"[{', '.join(map(_text, value))}]"
    return cleaned(value.decode(errors="replace") if isinstance(value, bytes) else str(value))
