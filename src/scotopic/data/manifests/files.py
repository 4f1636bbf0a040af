"""Open a manifest file of any kind as a `Table`."""

import bz2
import gzip
import lzma
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from scotopic.data.limits import MANIFEST
from scotopic.data.manifests.delimited import read_delimited
from scotopic.data.manifests.records import read_json, read_parquet
from scotopic.data.manifests.table import HeaderScore, Table
from scotopic.data.manifests.text import encodings_of
from scotopic.data.reading import Reading
from scotopic.errors import InputError

TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet", ".pq")
# These are manifests when the user names them, but too common in a folder to be taken for one.
OTHER_SUFFIXES = (".txt", ".tab", ".json", ".xlsx", ".xls", ".ods")

_COMPRESSED: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def suffix_of(path: Path) -> str:
    """Of `labels.csv.gz` too, `.csv`."""
    return (path.with_suffix("") if path.suffix.lower() in _COMPRESSED else path).suffix.lower()


def read_table(
    path: Path, score: HeaderScore, found: Callable[[Table], int], reading: Reading
) -> Table:
    """`found` counts a table's accented file names that exist, which tells code pages apart."""
    if suffix_of(path) in (".parquet", ".pq"):
        return read_parquet(path)
    content = _content(path)

    def parsed(encoding: str) -> Table:
        text = content.decode(encoding)
        is_json = suffix_of(path).endswith(("json", "jsonl")) or (
            text.lstrip().startswith(("{", "[")) and suffix_of(path) not in (".csv", ".tsv")
        )
        return read_json(text, path) if is_json else read_delimited(text, path, score)

    likeliest, *others = encodings_of(content, path)
    table = parsed(likeliest)
    if likeliest.startswith("utf"):
        return table
    best = found(table)
    for encoding in others:
        with suppress(InputError):
            if (count := found(other := parsed(encoding))) > best:
                best, table, likeliest = count, other, encoding
    if not best:
        message = f"{path} does not say what its encoding is, and was read as {likeliest}."
        reading.note("encoding", message, "If its names look garbled, save it as CSV UTF-8.")
    return table


def _content(path: Path) -> bytes:
    try:
        MANIFEST.check(path.stat().st_size, f"{path} has")
        with _COMPRESSED.get(path.suffix.lower(), open)(path, "rb") as file:
            return MANIFEST.read(file, path)
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {path}: {reason}. Check it, or save it again.") from None
