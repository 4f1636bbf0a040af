"""Helpers for every file that scotopic stores: the format number, and atomic writing."""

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

# The error handler for encoding text. A file name that is not UTF-8 contains surrogates, which must
# be escaped.
UNENCODABLE = "backslashreplace"

_RETRY_DELAYS = (0.01, 0.1, 0.5, 2.0)  # Seconds.


def check_format(number: object, path: Path | str) -> None:
    """Raise an `InputError` unless `number`, read from `path`, is a format that can be read."""
    if type(number) is not int or number < 1:
        raise InputError(
            f"{path} has {number!r} as its format number, which is not valid. Give a file that "
            "scotopic wrote."
        )
    if number > FORMAT:
        raise NewerFormatError(
            f"{path} is in format {number!r}, and this scotopic reads format {FORMAT}. "
            "Upgrade scotopic."
        )


def temporary_path(path: Path) -> Path:
    """Return the hidden temporary path that is written before it is renamed to `path`."""
    return path.with_name(f".{path.name}.partial")


@contextmanager
def atomically(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces `path` in one step when the block ends without error.

    A reader, or a run that was killed, finds either the old contents or the new. With `durable`,
    that also holds after a power cut, at the cost of waiting for the disk.
    """
    partial = temporary_path(path)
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
    """Rename `partial` to `path`, retrying after a `PermissionError`.

    Windows refuses the rename while another program, such as a virus scanner, has either file open.
    """
    for pause in _RETRY_DELAYS:
        with suppress(PermissionError):
            partial.replace(path)
            return
        time.sleep(pause)
    partial.replace(path)


def link_or_copy(source: Path, target: Path) -> None:
    """Replace `target` atomically with a hard link to `source`, or with a copy if that fails."""
    partial = temporary_path(target)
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
    """Replace the file `path` with `content` in one step. Text is encoded as UTF-8.

    With `durable`, wait until the content is on the disk, so that it survives a power cut.
    """
    with atomically(path, durable=durable) as file:
        file.write(content.encode(errors=UNENCODABLE) if isinstance(content, str) else content)


def storable(text: str) -> str:
    """Escape the surrogates of a file name that is not UTF-8, since TOML cannot hold them."""
    return text.encode(errors=UNENCODABLE).decode()


def json_text(content: object) -> str:
    """Return `content` as indented JSON with a final newline. NaN and infinity are errors."""
    return json.dumps(content, indent=2, allow_nan=False) + "\n"


def write_json(path: Path, content: object) -> None:
    """Write `content` to `path` atomically, as indented JSON. NaN and infinity are errors."""
    write_atomically(path, json_text(content))


def write_csv(path: Path, rows: Iterable[Iterable[object]]) -> None:
    """Write `rows` to a CSV file atomically, escaping text that a spreadsheet would evaluate."""
    text = io.StringIO()
    cells = (
        [escape_formula(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    csv.writer(text).writerows(cells)
    write_atomically(path, text.getvalue())


def check_writable(out: Path, *, overwrite: bool) -> None:
    """Raise an `InputError` unless the single output file `out` can be written.

    An existing file is accepted only with `overwrite`.
    """
    if out.is_dir():
        raise InputError(f"{out} is a folder. Give --out the name of a file.")
    if out.exists() and not overwrite:
        raise InputError(f"{out} exists. Add --overwrite, or choose another --out.")
    existing = next(folder for folder in out.absolute().parents if folder.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(f"{existing} is not a folder that you may write to. Choose another --out.")


def escape_formula(cell: str) -> str:
    """Return `cell` with a leading apostrophe if a spreadsheet would run it as a formula.

    Signed numbers are harmless, and are returned unchanged.
    """
    formula = cell.lstrip("'").lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if formula and not re.fullmatch(r"[-+]\d+(\.\d+)?", cell) else cell


def read_json(path: Path) -> dict[str, Any]:
    """Read a JSON file that scotopic wrote, check its format number, and return its contents."""
    content: dict[str, Any] = json.loads(path.read_bytes())
    check_format(content.get("format"), path)
    return content
