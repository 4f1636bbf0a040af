"""Read a manifest file in any supported format into a `Table`."""

import bz2
import gzip
import lzma
import os
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from scotopic.data.context import LoadContext
from scotopic.data.datasets.manifests.delimited import read_delimited
from scotopic.data.datasets.manifests.records import read_json, read_parquet
from scotopic.data.datasets.manifests.table import HeaderScore, Table
from scotopic.data.datasets.manifests.workbooks import SIGNATURES, WORKBOOK_SUFFIXES, read_workbook
from scotopic.data.io.limits import MANIFEST
from scotopic.data.io.text import decoded_text
from scotopic.errors import InputError

TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet", ".pq")
# Files with these suffixes are read as manifests when the user names them, but are too common to be
# assumed to be one when found in a folder.
OTHER_SUFFIXES = (".txt", ".tab", ".json", *WORKBOOK_SUFFIXES)

_PAGE = 2**16  # The bytes that are read from each end of a file to detect its format.
_UNREADABLE = (OSError, EOFError, zlib.error, lzma.LZMAError)
_COMPRESSED: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def suffix_of(path: Path) -> str:
    """Return the lower-case suffix, ignoring compression: `.csv` for `labels.csv.gz`."""
    return (path.with_suffix("") if path.suffix.lower() in _COMPRESSED else path).suffix.lower()


def read_table(path: Path, score: HeaderScore, context: LoadContext) -> Table:
    """Read a delimited, JSON, Parquet or spreadsheet file into a table.

    `score` rates how much a row looks like the header.
    """
    if suffix_of(path) in (".parquet", ".pq"):
        return read_parquet(path)
    if (content := _read_bytes(path)).startswith(SIGNATURES):
        return read_workbook(content, path, score, context)
    text, is_json = (
        _decode(content, path, context),
        suffix_of(path) in (".json", ".jsonl", ".ndjson"),
    )
    return read_json(text, path) if is_json else read_delimited(text, path, score)


def read_text(path: Path, context: LoadContext) -> str:
    """Read a text file that may be compressed, detecting its encoding."""
    return _decode(_read_bytes(path), path, context).removeprefix("\ufeff")


def ends_of(path: Path) -> str:
    """Return the ASCII text of the first and last 64 KiB of a file, for detecting its format.

    Only the start of a compressed file is read. The result is empty if the file is unreadable.
    """
    try:
        if not path.is_file():
            return ""
        with _COMPRESSED.get(path.suffix.lower(), open)(path, "rb") as file:
            content: bytes = file.read(_PAGE)
            if len(content) == _PAGE and path.suffix.lower() not in _COMPRESSED:
                file.seek(-_PAGE, os.SEEK_END)
                content += file.read(_PAGE)
    except _UNREADABLE:
        return ""
    return content.replace(b"\0", b"").decode("ascii", "ignore").strip()


def _decode(content: bytes, path: Path, context: LoadContext) -> str:
    """Decode a file's `content`, and warn if a non-Unicode encoding had to be guessed."""
    # DOS marks the end of a text file with the byte 0x1a.
    text, encoding = decoded_text(content.rstrip(b"\x1a"), path)
    if not text.isascii() and not encoding.lower().startswith("utf"):
        message = f"{path} does not say what its encoding is, and was read as {encoding}."
        context.note("encoding", message, "If its names look garbled, save it as UTF-8.")
    return text


def _read_bytes(path: Path) -> bytes:
    """Return the decompressed bytes of a file, within the size limit for manifests."""
    try:
        MANIFEST.check(path.stat().st_size, f"{path} has")
        with _COMPRESSED.get(path.suffix.lower(), open)(path, "rb") as file:
            return MANIFEST.read(file, path)
    except _UNREADABLE as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {path}: {reason}. Check it, or save it again.") from None
