"""`config.toml`: options at the top level, and a run's record of itself under `[record]`."""

import tomllib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import TypeAdapter, ValidationError

from scotopic.data.io.text import decoded_text
from scotopic.errors import InputError
from scotopic.options.checks import Options
from scotopic.runs.files import FORMAT, check_format, storable, write_atomically
from scotopic.runs.legacy.migrations import migrated_options
from scotopic.runs.origin import Origin


@dataclass(frozen=True)
class Record:
    """Where a run came from. `--resume` checks it, and `--config` ignores it."""

    version: str  # Of scotopic.
    requested_method: str  # "auto", or the method itself.
    data: str  # The absolute path; empty for data given from Python.
    fingerprints: dict[str, str]  # Of each split, as found.
    notes: list[str]  # What was noticed and chosen when the run began.
    warnings: list[str] = field(default_factory=list)  # Those among the notes.
    models: dict[str, str] = field(default_factory=dict)  # Hashes of --teacher and --weights.
    origin: Origin = field(default_factory=Origin)
    first_format: int = FORMAT  # That in which the run began. Resuming keeps it.


def write_config(path: Path, options: Options, record: Record) -> None:
    notes, warnings = ([*map(storable, texts)] for texts in (record.notes, record.warnings))
    record = replace(record, data=storable(record.data), notes=notes, warnings=warnings)
    write_atomically(path, tomli_w.dumps({"format": FORMAT, **options, "record": asdict(record)}))


def read_options(path: Path) -> Options:
    """Read the options in a run's config, or in one that a person wrote, without checking them."""
    options: Options = read_document(path, tables=())
    document = _read(path)
    if "record" not in document:
        return options
    with suppress(InputError):  # A new run can use the options of a config with a broken record.
        options = read_record(path).origin.with_paths_found(options, path.parent)
    return migrated_options(options, document.get("format", FORMAT), [document["record"]])


def read_document(path: Path, tables: Sequence[str]) -> dict[str, Any]:
    """Read the options at the top level of a TOML file, and any of its `tables`."""
    options = {}
    for key, value in _read(path).items():
        name = key.replace("-", "_")
        if name in options:
            raise InputError(f"{path} sets {name} twice. Keep one line.")
        if isinstance(value, dict) and name not in ("record", *tables):
            others = f", or in tables under {' and '.join(tables)}" * bool(tables)
            raise InputError(
                f"{path} has a table [{key}]. Put the options at the top level{others}."
            )
        if name not in ("format", "record"):
            options[name] = value
    return options


def read_record(path: Path) -> Record:
    """Read a run's record, with the present path of its data."""
    document = _read(path)
    try:
        fields = {"first_format": document.get("format", FORMAT), **document["record"]}
        record = TypeAdapter(Record).validate_python(fields)
    except (KeyError, TypeError, ValidationError):
        raise InputError(
            f"{path} has no whole [record] table, so it is not a run's own config. "
            "Give the folder that scotopic train wrote."
        ) from None
    if not Path(record.data).is_absolute():  # The name of a public set, or nothing.
        return record
    return replace(record, data=record.origin.find(record.data, path.parent))


def _read(path: Path) -> dict[str, Any]:
    try:
        document = tomllib.loads(decoded_text(path.read_bytes(), path)[0])
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f'{path} is not valid TOML: {error}. Write lines such as method = "erm" and lr = 0.1.'
        ) from None
    check_format(document.get("format", FORMAT), path)
    return document
