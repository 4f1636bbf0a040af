"""What all stored files share: a format number, and being written whole or not at all."""

import csv
import io
import json
import os
import re
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from scotopic.errors import InputError, NewerFormatError

FORMAT = 3

# A file name that is not UTF-8 comes as surrogates, which no encoding can hold.
UNENCODABLE = "backslashreplace"

_PAUSES = (0.01, 0.1, 0.5, 2.0)  # Seconds.


def check_format(found: object, path: Path | str) -> None:
    if type(found) is not int or found < 1:
        raise InputError(f"{path} has {found!r} as its format number. Give what scotopic wrote.")
    if found > FORMAT:
        raise NewerFormatError(
            f"{path} is in format {found!r}, and this scotopic reads format {FORMAT}. "
            "Upgrade scotopic."
        )


def partial_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.partial")


@contextmanager
def atomically(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """A file to write. A reader, or a run that was killed, finds either the old one or the new.

    If `durable`, that holds after a power cut too, at the cost of waiting for the disk.
    """
    partial = partial_of(path)
    try:
        with partial.open("wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        _replace(partial, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def _replace(partial: Path, path: Path) -> None:
    """Windows refuses while another program, such as a virus scanner, has either file open."""
    for pause in _PAUSES:
        with suppress(PermissionError):
            partial.replace(path)
            return
        time.sleep(pause)
    partial.replace(path)


def link_or_copy(source: Path, target: Path) -> None:
    """Make `target` the same as `source`, in one step."""
    partial = partial_of(target)
    partial.unlink(missing_ok=True)
    try:
        os.link(source, partial)
    except OSError:  # Not every file system has links.
        with source.open("rb") as file, atomically(target) as copy:
            shutil.copyfileobj(file, copy)
        return
    _replace(partial, target)
    partial.unlink(missing_ok=True)  # Renaming does nothing if the two are linked already.


def write_atomically(path: Path, content: bytes | str, *, durable: bool = True) -> None:
    with atomically(path, durable=durable) as file:
        file.write(content.encode(errors=UNENCODABLE) if isinstance(content, str) else content)


def storable(text: str) -> str:
    """Escape the surrogates of a file name that is not UTF-8, since TOML cannot hold them."""
    return text.encode(errors=UNENCODABLE).decode()


def json_text(content: object) -> str:
    return json.dumps(content, indent=2, allow_nan=False) + "\n"


def write_json(path: Path, content: object) -> None:
    write_atomically(path, json_text(content))


def write_csv(path: Path, rows: Iterable[Iterable[object]]) -> None:
    text = io.StringIO()
    cells = ([as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    csv.writer(text).writerows(cells)
    write_atomically(path, text.getvalue())


def check_writable(out: Path, *, overwrite: bool) -> None:
    """Of a single file that `--out` names."""
    if out.is_dir():
        raise InputError(f"{out} is a folder. Give --out the name of a file.")
    if out.exists() and not overwrite:
        raise InputError(f"{out} exists. Add --overwrite, or choose another --out.")
    existing = next(folder for folder in out.absolute().parents if folder.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(f"{existing} is not a folder that you may write to. Choose another --out.")


def as_text(cell: str) -> str:
    """Put an apostrophe before what a spreadsheet would run as a formula. Numbers are harmless."""
    formula = cell.lstrip("'").lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if formula and not re.fullmatch(r"[-+]\d+(\.\d+)?", cell) else cell


def read_json(path: Path) -> dict[str, Any]:
    content: dict[str, Any] = json.loads(path.read_bytes())
    check_format(content.get("format"), path)
    return content
