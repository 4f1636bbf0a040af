"""JSON Lines, JSON and Parquet, whose rows are records of typed values."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from scotopic.data.limits import MANIFEST
from scotopic.data.manifests.table import Table, cleaned
from scotopic.errors import InputError

_EXPECTED = 'Write one object for each image, such as {"path": "1.png", "label": "cat"}'


def read_json(text: str, path: Path) -> Table:
    """One object on each line, a list of objects, or pandas' object of columns."""
    numbered = [
        (n, line)
        for n, line in enumerate(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1)
        if cleaned(line)
    ]
    if len(numbered) > 1 and all(cleaned(line).endswith("}") for _, line in numbered[:2]):
        records = [_parsed(cleaned(line), path, number) for number, line in numbered]
        return _table(path, records, [number for number, _ in numbered])
    records = _parsed(text, path, 1)
    if isinstance(records, dict) and all(isinstance(one, dict) for one in records.values()):
        index = dict.fromkeys(key for column in records.values() for key in column)
        records = [{name: column.get(key) for name, column in records.items()} for key in index]
    records = records if isinstance(records, list) else [records]
    return _table(path, records, range(1, len(records) + 1))


def _parsed(text: str, path: Path, first_line: int) -> Any:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(record := dict(pairs)) < len(pairs):
            raise InputError(f"{path}, row {first_line}: an object has a key twice. Keep one.")
        return record

    try:
        return json.loads(text, parse_int=str, parse_float=str, object_pairs_hook=unique)
    except json.JSONDecodeError as error:
        number, reason = first_line + error.lineno - 1, error.msg
    except RecursionError:
        number, reason = first_line, "it is nested too deeply"
    raise InputError(f"{path}, row {number}: this is not valid JSON ({reason}). {_EXPECTED}.")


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
            # Repeated values take next to no room in the file, but each takes some in memory.
            MANIFEST.check(max(stored, 8 * facts.num_rows * facts.num_columns), f"{path} holds")
            if any(
                "binary" in str(field.type) and pa.types.is_struct(field.type)
                for field in file.schema_arrow
            ):
                raise InputError(
                    f"{path} holds the images themselves. Save them as files, and list their paths."
                )
            records = file.read().to_pylist()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is damaged, or not Parquet ({error}). Save it again.") from None
    return _table(path, records, range(1, len(records) + 1))


def _table(path: Path, records: list[Any], numbers: Sequence[int]) -> Table:
    for record, number in zip(records, numbers, strict=True):
        if not isinstance(record, dict):
            raise InputError(f"{path}, row {number}: this is not an object. {_EXPECTED}.")
    names = list(dict.fromkeys(name for record in records for name in record))
    rows = [[_text(record.get(name)) for name in names] for record in records]
    filled = [index for index, row in enumerate(rows) if any(row)]
    return Table(
        path, list(map(cleaned, names)), [rows[n] for n in filled], [numbers[n] for n in filled]
    )


def _text(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, list):
        return f"[{', '.join(map(_text, value))}]"
    return cleaned(value.decode(errors="replace") if isinstance(value, bytes) else str(value))
