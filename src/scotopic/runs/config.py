"""Read and write `config.toml`, which has a run's options and a `[record]` of its origin."""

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
    """The `[record]` table of a run's config, which says how and on what data the run began.

    `--resume` checks it, and `--config` ignores it.
    """

    version: str  # The version of scotopic.
    requested_method: str  # "auto", or the method itself.
    data: str  # The absolute path; empty for data given from Python.
    fingerprints: dict[str, str]  # A hash of each split, as it was read.
    notes: list[str]  # The notes and warnings from the start of the run.
    warnings: list[str] = field(default_factory=list)  # The notes that are warnings.
    models: dict[str, str] = field(default_factory=dict)  # Hashes of --teacher and --weights.
    origin: Origin = field(default_factory=Origin)
    first_format: int = FORMAT  # The file format in which the run began. Resuming keeps it.


def write_config(path: Path, options: Options, record: Record) -> None:
    """Write a run's `options` and `record` to the TOML file `path`, atomically."""
    notes, warnings = ([*map(storable, texts)] for texts in (record.notes, record.warnings))
    record = replace(record, data=storable(record.data), notes=notes, warnings=warnings)
    write_atomically(path, tomli_w.dumps({"format": FORMAT, **options, "record": asdict(record)}))


def read_options(path: Path) -> Options:
    """Read and return the options in a run's config or a handwritten one, without validation.

    For a run's config, paths that have moved are updated and older formats are migrated.
    """
    options: Options = read_document(path, tables=())
    document = _read(path)
    if "record" not in document:
        return options
    with suppress(InputError):  # A new run can use the options of a config with a broken record.
        options = read_record(path).origin.with_paths_found(options, path.parent)
    return migrated_options(options, document.get("format", FORMAT), [document["record"]])


def read_document(path: Path, tables: Sequence[str]) -> dict[str, Any]:
    """Read a TOML config, and return its top-level options and any of the allowed `tables`.

    Hyphens in keys become underscores. The entries `format` and `record` are left out.
    """
    options = {}
    for key, value in _read(path).items():
        name = key.replace("-", "_")
        if name in options:
            raise InputError(f"{path} sets {name} twice. Keep one line.")
        if isinstance(value, dict) and name not in ("record", *tables):
            others = f", or in tables under {' and '.join(tables)}" if tables else ""
            raise InputError(
                f"{path} has a table [{key}]. Put the options at the top level{others}."
            )
        if name not in ("format", "record"):
            options[name] = value
    return options


def read_record(path: Path) -> Record:
    """Read the `[record]` of a run's config, and update the data's path if it has moved."""
    document = _read(path)
    try:
        fields = {"first_format": document.get("format", FORMAT), **document["record"]}
        record = TypeAdapter(Record).validate_python(fields)
    except (KeyError, TypeError, ValidationError):
        raise InputError(
            f"{path} has no whole [record] table, so it is not a run's own config. "
            "Give the folder that scotopic train wrote."
        ) from None
    if not Path(record.data).is_absolute():  # It is the name of a public data set, or empty.
        return record
    return replace(record, data=record.origin.find(record.data, path.parent))


def _read(path: Path) -> dict[str, Any]:
    """Parse the TOML file `path`, and check its format number."""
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
