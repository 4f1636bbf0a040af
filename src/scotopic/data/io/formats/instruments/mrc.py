"""MRC files, of electron microscopy: an image, a stack of images, or volumes."""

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
from scotopic.data.io.formats.hyperstack import Stack
from scotopic.data.io.formats.spacing import spacing_of
from scotopic.data.pixels.arrays import Pixels, bits_of

_OF_IMAGES = (".mrcs", ".st")  # Particles, frames or tilts, whatever their header says.


def stacks_in(path: str, axes: str | None) -> list[Stack]:
    header, extended = _headers(path)
    shape = tuple(map(int, utils.data_shape_from_header(header)))
    dtype, offset = utils.data_dtype_from_header(header), header.nbytes + len(extended)
    if min(shape) < 0 or offset + math.prod(shape) * dtype.itemsize > Path(path).stat().st_size:
        raise ValueError("its pixel data runs past the end of the file")
    letters = "PZYX"[-len(shape) :]
    if letters == "ZYX" and (header.ispg == 0 or path.lower().endswith(_OF_IMAGES)):
        letters = axes if axes and axes[1:] == "YX" else "QYX"
    cell = {"X": header.cella.x, "Y": header.cella.y, "Z": header.cella.z}
    grid = {"X": header.mx, "Y": header.my, "Z": header.mz}
    # The header says which of the cell's axes the columns, rows and sections follow.
    along = ("XYZ"[(int(axis) - 1) % 3] for axis in (header.mapc, header.mapr, header.maps))
    steps = {
        letter: (grid[own] and cell[own] / grid[own], "angstrom")
        for letter, own in zip("XYZ", along, strict=True)
    }

    @contextmanager
    def fetching() -> Iterator[Fetch]:
        with Path(path).open("rb") as file:
            yield from_bytes(file, offset, shape, letters, dtype)

    spacing = spacing_of(letters, steps)
    return [Stack(path, shape, letters, bits_of(dtype), fetching, path, spacing=spacing)]


def _headers(path: str) -> tuple[Any, bytes]:
    """The header, and the extended one. Many programs write files that break some minor rule."""
    with (
        warnings.catch_warnings(action="ignore"),
        mrcfile.open(path, permissive=True, header_only=True) as file,
    ):
        return file.header.copy(), file.extended_header.tobytes()


def write_mrc(file: IO[bytes], source: str, dtype: np.dtype[Any], planes: Iterable[Pixels]) -> None:
    """With the headers of `source`, and the statistics of the new values."""
    header, extended = _headers(source)
    header.mode = utils.mode_from_dtype(dtype if dtype.itemsize < 4 else np.dtype(np.float32))
    stored, moments = utils.data_dtype_from_header(header), []
    file.seek(header.nbytes + len(extended))
    for plane in planes:
        file.write(plane.astype(stored).tobytes())
        moments.append((plane.min(), plane.max(), plane.mean(dtype="f8"), plane.var(dtype="f8")))
    lows, highs, means, variances = np.array(moments).T
    header.dmin, header.dmax, header.dmean = lows.min(), highs.max(), means.mean()
    header.rms = np.sqrt(variances.mean() + means.var())
    file.seek(0)
    file.write(header.tobytes() + extended)
