"""Read and write the MRC files of electron microscopy: an image, a stack of images, or volumes."""

import math
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import mrcfile
import numpy as np
from mrcfile import utils

from scotopic.data.io.formats.frames import Fetch, from_bytes
from scotopic.data.io.formats.hyperstack import Stack, UnreadImage
from scotopic.data.io.formats.instruments.request import Request
from scotopic.data.io.formats.new_stack import write_planes
from scotopic.data.io.formats.spacing import spacing_of
from scotopic.data.pixels.arrays import Pixels, bits_of

# These files hold particles, frames or tilts, and not a volume, whatever their header says.
_IMAGE_STACK_SUFFIXES = (".mrcs", ".st")
_IMOD_OFFSET, _IMOD_STAMP = 152, 1146047817
_SIGNED_BYTES, _FOUR_BITS = 1, 16  # Two of the flags that follow the stamp.


def stacks_in(path: str, request: Request) -> list[Stack | UnreadImage]:
    """List the single image, stack or volume in an MRC file.

    An `UnreadImage` follows it if the file holds more sections than its header declares.
    """
    header, extended = _headers(path)
    shape = tuple(map(int, utils.data_shape_from_header(header)))
    if _imod_flags(header) & _FOUR_BITS and header.mode == 0:
        raise NotImplementedError("pixels of 4 bits")
    dtype = np.dtype("u1") if _has_unsigned_bytes(header) else utils.data_dtype_from_header(header)
    offset = header.nbytes + len(extended)
    spare = Path(path).stat().st_size - offset - math.prod(shape) * dtype.itemsize
    if min(shape) < 1 or spare < 0:
        raise ValueError("its pixel data runs past the end of the file")
    letters = "PZYX"[-len(shape) :]
    if letters == "ZYX" and (header.ispg == 0 or path.lower().endswith(_IMAGE_STACK_SUFFIXES)):
        letters = request.named_planes("QYX")
    cell = {"X": header.cella.x, "Y": header.cella.y, "Z": header.cella.z}
    grid = {"X": header.mx, "Y": header.my, "Z": header.mz}
    # The header says which of the cell's axes the columns, rows and sections follow.
    along = ("XYZ"[(abs(int(axis)) - 1) % 3] for axis in (header.mapc, header.mapr, header.maps))
    steps = {
        letter: (grid[cell_axis] and cell[cell_axis] / grid[cell_axis], "angstrom")
        for letter, cell_axis in zip("XYZ", along, strict=True)
    }

    @contextmanager
    def fetching() -> Iterator[Fetch]:
        with Path(path).open("rb") as file:
            yield from_bytes(file, offset, shape, letters, dtype)

    spacing = spacing_of(letters, steps)
    stack = Stack(path, shape, letters, bits_of(dtype), fetching, path, spacing=spacing)
    if sections := spare // (math.prod(shape[-2:]) * dtype.itemsize):
        reason = f"it holds {sections} more sections than its header declares. Correct the header."
        return [stack, UnreadImage(reason)]
    return [stack]


def _imod_fields(header: Any) -> Pixels:
    """Return a view of IMOD's stamp and flags, which lie in the header's spare bytes."""
    fields: Pixels = np.frombuffer(header, header.mode.dtype, 2, _IMOD_OFFSET)
    return fields


def _imod_flags(header: Any) -> int:
    """Return the flags that the program IMOD stored in an MRC header, or 0 if it stored none."""
    stamp, flags = _imod_fields(header)
    return int(flags) if stamp == _IMOD_STAMP else 0


def _has_unsigned_bytes(header: Any) -> bool:
    """Return whether an MRC file's pixels are unsigned bytes. mrcfile reads all bytes as signed.

    IMOD's flags decide if they are present. Otherwise the bytes are unsigned if the header's
    maximum is above 127.
    """
    if header.mode != 0:
        return False
    if _imod_fields(header)[0] == _IMOD_STAMP:
        return not _imod_flags(header) & _SIGNED_BYTES
    return bool(0 <= header.dmin <= header.dmax and 127 < header.dmax <= 255)


def _headers(path: str) -> tuple[Any, bytes]:
    """Return an MRC file's header, and the bytes of its extended header.

    The file is read permissively, because many programs break some minor rule of the format.
    """
    with (
        warnings.catch_warnings(action="ignore"),
        mrcfile.open(path, permissive=True, header_only=True) as file,
    ):
        return file.header.copy(), file.extended_header.tobytes()


def write_mrc(file: IO[bytes], like: Stack, dtype: np.dtype[Any], planes: Iterable[Pixels]) -> None:
    """Write `planes` as an MRC file, with the headers of the source stack `like`.

    The header's minimum, maximum, mean and deviation are updated to the new values.
    """
    header, extended = _headers(like.path)
    if dtype == np.uint8 and _has_unsigned_bytes(header):
        stored = dtype
        _imod_fields(header)[:] = _IMOD_STAMP, _imod_flags(header)
    else:
        header.mode = utils.mode_from_dtype(dtype if dtype.itemsize < 4 else np.dtype(np.float32))
        stored = utils.data_dtype_from_header(header)
        if _has_unsigned_bytes(header):
            _imod_fields(header)[:] = _IMOD_STAMP, _imod_flags(header) | _SIGNED_BYTES
    moments = []

    def measured(plane: Pixels) -> Pixels:
        """Record the statistics of a plane for the header, and return it in the stored dtype."""
        moments.append((plane.min(), plane.max(), plane.mean(dtype="f8"), plane.var(dtype="f8")))
        return plane.astype(stored)

    write_planes(file, header.nbytes + len(extended), like, map(measured, planes))
    lows, highs, means, variances = np.array(moments).T
    header.dmin, header.dmax, header.dmean = lows.min(), highs.max(), means.mean()
    header.rms = np.sqrt(variances.mean() + means.var())
    file.seek(0)
    file.write(header.tobytes() + extended)
