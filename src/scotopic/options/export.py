"""Check the options of `export`, without importing torch."""

import os
from pathlib import Path

from scotopic.errors import InputError, suggest

FORMATS = {"onnx": ".onnx", "bioimageio": ".zip"}


def resolve_destination(out: str | os.PathLike[str], format: str | None) -> tuple[Path, str]:
    """Return the file that `export` should write and its format, which must suit each other."""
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
        f"--out {path} does not say which format to write. Name an .onnx file, or a .zip for a "
        "bioimage.io package."
    )


def quantization_bits(*, int8: bool, int4: bool, has_data: bool) -> int | None:
    """Return the number of bits that the flags ask for, or None for an ordinary export."""
    if int8 and int4:
        raise InputError("Give either --int8 or --int4, not both.")
    if has_data and not (int8 or int4):
        raise InputError("--data is for checking --int8 or --int4. Add one, or drop --data.")
    return 8 if int8 else 4 if int4 else None
