"""A disk cache of memory-mapped arrays that are slow to compute or too large for memory.

The cache has a folder, called a slot, for each dataset and purpose. A slot holds one entry: the
arrays for the current version of that dataset.
"""

import hashlib
import json
import logging
import math
import os
import shutil
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
from filelock import FileLock, Timeout
from numpy.typing import NDArray

from scotopic.data.io.limits import CACHE
from scotopic.errors import InputError

log = logging.getLogger(__name__)

VARIABLE = "SCOTOPIC_CACHE"
FITS_IN_MEMORY = 2**28

_VERSION = 7  # Raise it whenever the same file would decode to other values.
_WORTH_A_NOTE = 10**7
_SOURCES = "sources.json"  # Written last, so a slot without it was never finished.
_WATCHED_SOURCES = 16
_DIGITS = 24  # The number of hexadecimal digits in the name of a slot or an entry.

Arrays = Sequence[NDArray[Any]]
Forms = Sequence[tuple[tuple[int, ...], np.dtype[Any]]]  # Each array's shape and type.


@dataclass(frozen=True)
class Key:
    """The identity of a cache entry.

    A new entry replaces the earlier one in its `slot`, so that an edited dataset is not kept twice.
    """

    slot: str
    signature: str  # Changes whenever the source does.
    sources: Sequence[str]  # The source files. The entry is deleted once they have been deleted.


def root() -> Path:
    """Return the cache folder: `SCOTOPIC_CACHE` if it is set, or else the user's default."""
    return Path(os.environ.get(VARIABLE) or platformdirs.user_cache_dir("scotopic")).expanduser()


def size_of(forms: Forms) -> int:
    """Return the total size in bytes of arrays with the shapes and dtypes in `forms`."""
    return sum(math.prod(shape) * dtype.itemsize for shape, dtype in forms)


def format_bytes(size: int) -> str:
    """Format a number of bytes as text in MB or GB."""
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"


def assemble_in_memory(forms: Forms, blocks: Iterable[Arrays]) -> Arrays:
    """Assemble arrays in memory from `blocks`, each of which holds the next rows of every array.

    `forms` gives the shape and dtype of each array.
    """
    arrays, start = [np.empty(shape, dtype) for shape, dtype in forms], 0
    for block in blocks:
        for array, rows in zip(arrays, block, strict=True):
            array[start : start + len(rows)] = rows
        start += len(block[0])
    return arrays


def cached_arrays(
    key: Key,
    forms: Forms,
    blocks: Callable[[], Iterable[Arrays]],
    what: str,
    is_valid: Callable[[Arrays], bool] = lambda _: True,
) -> Arrays:
    """Return arrays memory-mapped from the disk cache, computing and storing them if necessary.

    If the cache cannot be written, the arrays are built in memory, or `InputError` is raised if
    they are too large for that.

    Args:
        key: Identifies the cache entry.
        forms: The shape and dtype of each array.
        blocks: Computes the arrays, yielding the next rows of every array at each step. It is only
            called if there is no valid entry.
        what: Describes the arrays in messages, as in "500 decoded images".
        is_valid: Checks cached arrays. They are computed again if it returns False.
    """
    home = _home()
    slot = home / _digest(key.slot)
    entry = slot / _digest(f"{_VERSION} {forms} {key.signature}")
    try:
        home.mkdir(parents=True, exist_ok=True)
        reclaim()
        with _lock(slot):
            slot.mkdir(exist_ok=True)
            os.utime(slot)
            with suppress(OSError, ValueError):  # The entry is missing or truncated.
                if is_valid(arrays := _mapped(entry, forms)):
                    return arrays
            _make_room(slot, size_of(forms))
            if size_of(forms) >= _WORTH_A_NOTE:
                log.info("Caching %s (%s) in %s.", what, format_bytes(size_of(forms)), home)
            _write(entry, len(forms), blocks())
            _write_sources(slot, key.sources)
            return _mapped(entry, forms)
    except OSError as error:
        problem = (
            f"Cannot cache {what} ({format_bytes(size_of(forms))}) in {home}: "
            f"{error.strerror or error}. "
            f"Set the environment variable {VARIABLE} to a folder with room"
        )
        if size_of(forms) > 4 * FITS_IN_MEMORY:
            raise InputError(f"{problem}, or choose a smaller --image-size.") from None
        log.info("%s. Until then they stay in memory.", problem)
        return assemble_in_memory(forms, blocks())


def reclaim(*, everything: bool = False) -> int:
    """Delete unfinished entries and those whose source files are gone. Return the bytes freed.

    With `everything`, delete the other entries too. An entry that is being written is left alone.
    """
    freed = 0
    for slot in _slots():
        with suppress(OSError, Timeout), _lock(slot).acquire(blocking=False):
            if everything or not _is_needed(slot):
                size = _size(slot)
                shutil.rmtree(slot)
                freed += size
    return freed


def decoded_size() -> int:
    """Return the total size in bytes of all cache entries."""
    return sum(map(_size, _slots()))


def _home() -> Path:
    """Return the folder that holds the cache's slots."""
    return root() / "decoded"


def _slots() -> list[Path]:
    """List the cache's slot folders, ignoring any unrelated folders next to them."""
    return [slot for slot in _home().glob("[0-9a-f]" * _DIGITS) if slot.is_dir()]


def _size(slot: Path) -> int:
    """Return the size in bytes of the files in a cache slot."""
    with suppress(OSError):  # Another process may be replacing it.
        return sum(file.stat().st_size for file in slot.glob("*/*"))
    return 0


def _write_sources(slot: Path, sources: Sequence[str]) -> None:
    """Record a sample of an entry's source files, so that `reclaim` can tell when they are gone.

    A sample is enough, because the loss of any one file makes the entry useless.
    """
    sample = map(Path, sources[:: max(1, len(sources) // _WATCHED_SOURCES)])
    paths = [str(path.absolute()) for path in sample if path.exists()]
    (slot / _SOURCES).write_text(json.dumps(paths), encoding="ascii")


def _is_needed(slot: Path) -> bool:
    """Return whether a slot's entry was finished and all its recorded source files still exist."""
    try:
        return all(Path(path).exists() for path in json.loads((slot / _SOURCES).read_bytes()))
    except (OSError, ValueError):
        return False


def _digest(text: str) -> str:
    """Hash `text` into the hexadecimal folder name of a slot or an entry."""
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:_DIGITS]


def _lock(slot: Path) -> FileLock:
    """Return the lock that a process must hold to change a cache slot. It is not yet acquired."""
    return FileLock(slot.with_suffix(".lock"))


def _mapped(entry: Path, forms: Forms) -> Arrays:
    """Memory-map the arrays of a cache `entry` for reading."""
    return [
        np.asarray(np.memmap(entry / str(index), dtype, "r", shape=shape))
        for index, (shape, dtype) in enumerate(forms)
    ]


def _write(entry: Path, count: int, blocks: Iterable[Arrays]) -> None:
    """Write `count` arrays from `blocks` to a temporary folder, and then rename it to `entry`."""
    # Write through ordinary files. With a memory map, a full disk would kill the process instead of
    # raising an error.
    partial = entry.with_suffix(".partial")
    partial.mkdir(parents=True, exist_ok=True)
    try:
        with ExitStack() as stack:
            files = [stack.enter_context((partial / str(n)).open("wb")) for n in range(count)]
            for block in blocks:
                for file, rows in zip(files, block, strict=True):
                    file.write(rows.tobytes())
            for file in files:
                file.flush()
                os.fsync(file.fileno())
        partial.rename(entry)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _make_room(slot: Path, size: int) -> None:
    """Free space for an entry of `size` bytes, or raise `OSError` if that is impossible.

    This empties `slot`, and then deletes the least recently used other slots until the cache is
    within its size limit. Slots that another process has locked are kept.
    """
    shutil.rmtree(slot, ignore_errors=True)
    if size > CACHE.value:
        raise OSError(f"{CACHE.variable} allows {format_bytes(CACHE.value)}, unless you raise it")
    others = []
    for other in _slots():
        with suppress(OSError):  # Another process may be replacing it.
            others.append((other.stat().st_mtime, _size(other), other))
    excess = size + sum(other_size for _, other_size, _ in others) - CACHE.value
    for _, other_size, other in sorted(others):
        if excess > 0:
            with suppress(Timeout), _lock(other).acquire(blocking=False):
                shutil.rmtree(other, ignore_errors=True)
                excess -= other_size
    if size > (free := shutil.disk_usage(slot.parent).free):
        raise OSError(f"only {format_bytes(free)} are free")
