"""Read `.npz` archives. Large arrays are mapped from the cache, so they need not fit in memory."""

import lzma
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from scotopic.data.context import LoadContext
from scotopic.data.datasets.layouts.arrays import from_named_arrays
from scotopic.data.datasets.layouts.listing import Listings
from scotopic.data.io import cache
from scotopic.data.io.formats.npy import read_header
from scotopic.data.io.images import stamp
from scotopic.data.io.limits import ARCHIVE
from scotopic.errors import InputError

_READ_ERRORS = (ValueError, OSError, EOFError, RuntimeError, zipfile.BadZipFile)


def list_npz(path: Path, context: LoadContext) -> Listings:
    """List the splits in an `.npz` file with arrays such as `x_train` and `y_train`."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            # An uncompressed archive needs no limit, since its arrays cannot be larger than the
            # file itself.
            expanded = sum(member.file_size for member in members)
            if expanded > path.stat().st_size:
                ARCHIVE.check(expanded, "it expands to")
            arrays = {
                member.filename.removesuffix(".npy"): _read_array(archive, member)
                for member in members
            }
    except InputError as error:
        raise InputError(f"Cannot read {path}: {error}") from None
    except MemoryError:  # A damaged LZMA stream may ask for a dictionary of gigabytes.
        raise InputError(
            f"Cannot read {path}: memory ran out. Free some, or save it again with numpy.savez."
        ) from None
    except (*_READ_ERRORS, zlib.error, lzma.LZMAError) as error:
        raise InputError(
            f"{path} is damaged, or is not an .npz archive ({error}). Save it again with "
            "numpy.savez."
        ) from None
    return from_named_arrays(arrays, str(path), context)


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> NDArray[Any]:
    """Read one array of the archive, into memory if it is small and through the cache if not."""
    with archive.open(member) as file:
        header = read_header(file, member.file_size)
        start = file.tell()
    forms = [((header.size,), np.dtype(np.uint8))]

    def blocks() -> Iterator[cache.Arrays]:
        with archive.open(member) as file:
            file.read(start)
            yield from _read_blocks(file, header.size)

    if header.size <= cache.FITS_IN_MEMORY:
        (content,) = cache.assemble_in_memory(forms, blocks())
    else:
        path = Path(str(archive.filename)).resolve()
        key = cache.Key(f"{path} {member.filename}", str(stamp(path)), [str(path)])
        (content,) = cache.cached_arrays(key, forms, blocks, f"the array {member.filename}")
    return content.view(header.dtype).reshape(
        header.shape, order="F" if header.fortran_order else "C"
    )


def _read_blocks(file: IO[bytes], size: int) -> Iterator[cache.Arrays]:
    """Yield the next `size` bytes of `file` in blocks, each as a list of one uint8 array."""
    while size:
        piece = file.read(min(size, 2**24))
        if not piece:
            raise EOFError("an array ends early")
        size -= len(piece)
        yield [np.frombuffer(piece, np.uint8)]
