"""What all stored files share: a format number, and being written whole or not at all."""

import csv
import io
import json
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from scotopic.errors import InputError

FORMAT = 1


def check_format(found: object, path: Path) -> None:
    if found != FORMAT:
        raise InputError(
            f"{path} is in format {found!r}, and this scotopic reads format {FORMAT}. "
            "Upgrade scotopic."
        )


def partial_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.partial")


def write_atomically(path: Path, content: bytes | str, *, durable: bool = True) -> None:
    """A reader, or a run that was killed, finds either the old file or the new one.

    If `durable`, that holds after a power cut too, at the cost of waiting for the disk.
    """
    partial = partial_of(path)
    if isinstance(content, str):
        # A file name that is not UTF-8 comes as surrogates, which no encoding can hold.
        content = content.encode(errors="backslashreplace")
    try:
        with partial.open("wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, content: Any) -> None:
    write_atomically(path, json.dumps(content, indent=2, allow_nan=False) + "\n")


def write_csv(path: Path, rows: Iterable[Iterable[object]]) -> None:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    write_atomically(path, text.getvalue())


def as_text(cell: str) -> str:
    """Put an apostrophe before what a spreadsheet would run as a formula. Numbers are harmless."""
    formula = cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if formula and not re.fullmatch(r"[-+]\d+(\.\d+)?", cell) else cell


def read_json(path: Path) -> dict[str, Any]:
    content: dict[str, Any] = json.loads(path.read_bytes())
    check_format(content.get("format"), path)
    return content
