"""JSON Lines, JSON and Parquet, whose rows are records of typed values."""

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
_VISIBLE = re.compile(r"[^\s\ufeff\u200b\u200e\u200f]")  # Joined files keep their marks.


def read_json(text: str, path: Path) -> Table:
    """One object on each line, a list of objects, or pandas' object of columns."""
    values = list(_values_in(text.replace("\r\n", "\n").replace("\r", "\n"), path))
    if len(values) != 1:
        return table_of_records(path, [value for _, value in values], [line for line, _ in values])
    _, records = values[0]
    if isinstance(records, dict) and all(isinstance(one, dict) for one in records.values()):
        index = dict.fromkeys(key for column in records.values() for key in column)
        check_cells(path, len(index), len(records))
        records = [{name: column.get(key) for name, column in records.items()} for key in index]
    records = records if isinstance(records, list) else [records]
    return table_of_records(path, records, range(1, len(records) + 1))


def _values_in(text: str, path: Path) -> Iterator[tuple[int, Any]]:
    """Each JSON value in turn, with the line on which it starts. Numbers stay text."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(record := dict(pairs)) < len(pairs):
            raise InputError(f"{path}, row {line}: an object has a key twice. Keep one.")
        return record

    decoder = json.JSONDecoder(parse_int=str, parse_float=str, object_pairs_hook=unique)
    line, start, end = 1, 0, 0
    while found := _VISIBLE.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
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
    try:
        import pyarrow as pa
        import pyarrow.parquet as pq
    except ImportError:
        raise InputError(
            f"Reading {path} needs pyarrow. Run pip install pyarrow, or save the table as CSV."
        ) from None
    try:
        with pq.ParquetFile(path) as file:
            facts = file.metadata
            stored = sum(facts.row_group(n).total_byte_size for n in range(facts.num_row_groups))
            MANIFEST.check(stored, f"{path} holds")
            check_cells(path, facts.num_rows, facts.num_columns)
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
    try:
        return column.to_pylist()
    except (ValueError, OverflowError):  # Python has no nanoseconds, and no year past 9999.
        return column.cast("string").to_pylist()


def table_of_records(path: Path, records: list[Any], numbers: Sequence[int | str]) -> Table:
    for record, number in zip(records, numbers, strict=True):
        if not isinstance(record, dict):
            raise InputError(f"{path}, row {number}: this is not an object. {_EXPECTED}.")
    names = list(dict.fromkeys(name for record in records for name in record))
    check_cells(path, len(records), len(names))
    return _as_text(path, names, (map(record.get, names) for record in records), numbers)


def _as_text(
    path: Path, names: Sequence[str], values: Iterable[Iterable[Any]], numbers: Sequence[int | str]
) -> Table:
    try:
        rows = [list(map(_text, row)) for row in values]
    except RecursionError:
        raise InputError(f"{path} has a value that is nested too deeply. Remove it.") from None
    filled = [index for index, row in enumerate(rows) if any(row)]
    return Table(
        path, list(map(cleaned, names)), [rows[n] for n in filled], [numbers[n] for n in filled]
    )


def _text(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, list):
        return f"[{', '.join(map(_text, value))}]"
    return cleaned(value.decode(errors="replace") if isinstance(value, bytes) else str(value))
