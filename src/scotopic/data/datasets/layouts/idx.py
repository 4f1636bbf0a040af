"""Read IDX files, the format of MNIST.

A file holds two zero bytes, a type code, the number of axes, the size of each axis, and then the
values in big-endian order.
"""

import gzip
import math
import re
import zlib
from io import BufferedIOBase
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scotopic.data.context import LoadContext
from scotopic.data.datasets.layouts.arrays import from_named_arrays
from scotopic.data.datasets.layouts.listing import Listings
from scotopic.data.io.limits import ARCHIVE
from scotopic.data.io.walk import files_in
from scotopic.errors import InputError

_REMEDY = "Download or write it again."
_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_NAME = re.compile(
    r"(?P<set>.*?)(?P<role>((train|val|valid|test|t10k)[-_])?(images|labels))"
    r"[-_.]idx\d-ubyte(\.gz)?",
    re.IGNORECASE,
)


def _idx_files(folder: Path) -> list[Path]:
    """Return the files in `folder` that are named like `train-images-idx3-ubyte`."""
    return [folder / name for name in files_in(folder) if _NAME.fullmatch(name)]


def is_idx(path: Path) -> bool:
    """Return whether `path` is named like an IDX file, or is a folder that contains one."""
    return bool(_idx_files(path) if path.is_dir() else _NAME.fullmatch(path.name))


def list_idx(path: Path, context: LoadContext) -> Listings:
    """Read MNIST-style IDX files, and return a listing for each split.

    `path` is their folder, or any one of the files. If a folder holds several datasets, as EMNIST's
    does, a file selects those whose names have the same prefix.
    """
    sets: dict[str, dict[str, Path]] = {}
    chosen = None
    for file in _idx_files(path if path.is_dir() else path.parent):
        match = _NAME.fullmatch(file.name)
        assert match is not None
        # torchvision leaves a file beside its own .gz. The uncompressed one sorts first, and is
        # kept.
        sets.setdefault(match["set"], {}).setdefault(match["role"], file)
        chosen = match["set"] if file.name == path.name else chosen
    if chosen is None and len(sets) != 1:
        raise InputError(
            f"{path} holds {len(sets)} sets of IDX files ({', '.join(sets)}). "
            "Name one file of the set that you mean."
        )
    files = next(iter(sets.values())) if chosen is None else sets[chosen]
    arrays = {role: read_idx(file) for role, file in files.items()}
    return from_named_arrays(arrays, str(path), context)


def read_idx(path: Path) -> NDArray[Any]:
    """Read an IDX file, which may be gzipped, into an array."""
    try:
        with path.open("rb") as file:
            gzipped = file.peek(2).startswith(b"\x1f\x8b")
            return _parse_idx(gzip.GzipFile(fileobj=file) if gzipped else file, path)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path} ({error}). {_REMEDY}") from None


def _parse_idx(file: BufferedIOBase, path: Path) -> NDArray[Any]:
    """Parse an open IDX `file` into an array.

    Reading stops once the size that the header declares is exceeded, however far a compressed file
    would expand.
    """
    header = file.read(4)
    valid = (
        len(header) == 4 and header[:2] == b"\0\0" and header[2] in _TYPES and 1 <= header[3] <= 4
    )
    if not valid or len(sides := file.read(4 * header[3])) < 4 * header[3]:
        raise InputError(f"{path} does not start with a valid IDX header. {_REMEDY}")
    shape, dtype = np.frombuffer(sides, ">u4").tolist(), np.dtype(_TYPES[header[2]])
    size = math.prod(shape) * dtype.itemsize
    ARCHIVE.check(size, f"{path} declares the shape {shape}, or")
    content = bytearray()
    while len(content) <= size and (piece := file.read(2**22)):
        content += piece
    if len(content) != size:
        actual_size = f"{len(content):,}" if len(content) < size else f"more than {size:,}"
        raise InputError(
            f"{path} declares the shape {shape}, but holds {actual_size} bytes of {dtype.name}. "
            f"{_REMEDY}"
        )
    if not size:
        raise InputError(f"{path} declares the shape {shape}, which holds nothing. {_REMEDY}")
    return np.frombuffer(content, dtype).reshape(shape)
