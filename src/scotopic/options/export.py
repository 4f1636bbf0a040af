"""The formats of `export`."""

import os
from pathlib import Path

from scotopic.errors import InputError, suggest

FORMATS = {"onnx": ".onnx", "bioimageio": ".zip"}


def destination(out: str | os.PathLike[str], format: str | None) -> tuple[Path, str]:
    """The file that `export` writes, and its format."""
    path = Path(out).expanduser()
    named = next((name for name, end in FORMATS.items() if path.suffix.lower() == end), None)
    if format is not None and format not in FORMATS:
        raise InputError(f"There is no --format {format}. {suggest(str(format), FORMATS)}")
    if named and format in (None, named):
        return path, named
    if format == "bioimageio" and not named:
        return (path if path.is_dir() else path.with_name(f"{path.name}.zip")), format
    if format:
        raise InputError(
            f"--format {format} does not suit --out {path}. End the name with {FORMATS[format]}."
        )
    raise InputError(
        f"The format cannot be told from --out {path}. Name an .onnx file, or a .zip for a "
        "bioimage.io package."
    )
