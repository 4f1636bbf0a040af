"""Arrays that are slow to make or too large for memory, kept on disk and mapped."""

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
_DIGITS = 24  # Of the name of a slot or an entry.

Arrays = Sequence[NDArray[Any]]
Forms = Sequence[tuple[tuple[int, ...], np.dtype[Any]]]  # Each array's shape and type.


@dataclass(frozen=True)
class Key:
    """An entry replaces the earlier one of its `slot`, so an edited set is not kept twice."""

    slot: str
    signature: str  # Changes whenever the source does.
    sources: Sequence[str]  # The files that it is made from. It is deleted after them.


def root() -> Path:
    return Path(os.environ.get(VARIABLE) or platformdirs.user_cache_dir("scotopic")).expanduser()


def size_of(forms: Forms) -> int:
    return sum(math.prod(shape) * dtype.itemsize for shape, dtype in forms)


def in_units(size: int) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"


def gathered(forms: Forms, blocks: Iterable[Arrays]) -> Arrays:
    """Arrays in memory, from `blocks` that each hold the next rows of every array."""
    arrays, start = [np.empty(shape, dtype) for shape, dtype in forms], 0
    for block in blocks:
        for array, rows in zip(arrays, block, strict=True):
            array[start : start + len(rows)] = rows
        start += len(block[0])
    return arrays


def kept(
    key: Key,
    forms: Forms,
    blocks: Callable[[], Iterable[Arrays]],
    what: str,
    still_holds: Callable[[Arrays], bool] = lambda _: True,
) -> Arrays:
    """As `gathered`, but mapped from the cache. `blocks` is called only if they are not there."""
    home = _home()
    slot = home / _digest(key.slot)
    entry = slot / _digest(f"{_VERSION} {forms} {key.signature}")
    try:
        home.mkdir(parents=True, exist_ok=True)
        reclaim()
        with _lock(slot):
            slot.mkdir(exist_ok=True)
            os.utime(slot)
            with suppress(OSError, ValueError):  # Absent, or cut short.
                if still_holds(arrays := _mapped(entry, forms)):
                    return arrays
            _make_room(slot, size_of(forms))
            if size_of(forms) >= _WORTH_A_NOTE:
                log.info("Keeping %s, %s, in %s.", what, in_units(size_of(forms)), home)
            _write(entry, len(forms), blocks())
            _write_sources(slot, key.sources)
            return _mapped(entry, forms)
    except OSError as error:
        problem = (
            f"Cannot keep {what}, {in_units(size_of(forms))}, in {home}: "
            f"{error.strerror or error}. Set the variable {VARIABLE} to a folder with room"
        )
        if size_of(forms) > 4 * FITS_IN_MEMORY:
            raise InputError(f"{problem}, or choose a smaller --image-size.") from None
        log.info("%s. Until then they stay in memory.", problem)
        return gathered(forms, blocks())


def reclaim(*, everything: bool = False) -> int:
    """Delete what killed runs left, and entries whose data is gone. Return the bytes freed.

    With `everything`, delete the other entries too. One that is being written is left alone.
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
    """Return the bytes that all entries take."""
    return sum(map(_size, _slots()))


def _home() -> Path:
    return root() / "decoded"


def _slots() -> list[Path]:
    """List the folders that `kept` has made, and no others that may lie beside them."""
    return [slot for slot in _home().glob("[0-9a-f]" * _DIGITS) if slot.is_dir()]


def _size(slot: Path) -> int:
    with suppress(OSError):  # Another process may be replacing it.
        return sum(file.stat().st_size for file in slot.glob("*/*"))
    return 0


def _write_sources(slot: Path, sources: Sequence[str]) -> None:
    """Record a sample of the files. The loss of any one of them makes the entry useless."""
    sample = map(Path, sources[:: max(1, len(sources) // _WATCHED_SOURCES)])
    paths = [str(path.absolute()) for path in sample if path.exists()]
    (slot / _SOURCES).write_text(json.dumps(paths), encoding="ascii")


def _is_needed(slot: Path) -> bool:
    try:
        return all(Path(path).exists() for path in json.loads((slot / _SOURCES).read_bytes()))
    except (OSError, ValueError):
        return False


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:_DIGITS]


def _lock(slot: Path) -> FileLock:
    return FileLock(slot.with_suffix(".lock"))


def _mapped(entry: Path, forms: Forms) -> Arrays:
    return [
        np.asarray(np.memmap(entry / str(index), dtype, "r", shape=shape))
        for index, (shape, dtype) in enumerate(forms)
    ]


def _write(entry: Path, count: int, blocks: Iterable[Arrays]) -> None:
    # Plain writes: through a map, a full disk would kill the process instead of raising.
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
    """Empty `slot`, and then the least recently used others until the cache is within its limit."""
    shutil.rmtree(slot, ignore_errors=True)
    if size > CACHE.value:
        raise OSError(f"{CACHE.variable} allows {in_units(CACHE.value)}, unless you raise it")
    others = []
    for other in _slots():
        with suppress(OSError):  # Another process may be replacing it.
            others.append((other.stat().st_mtime, _size(other), other))
    excess = size + sum(held for _, held, _ in others) - CACHE.value
    for _, held, other in sorted(others):
        if excess > 0:
            with suppress(Timeout), _lock(other).acquire(blocking=False):
                shutil.rmtree(other, ignore_errors=True)
                excess -= held
    if size > (free := shutil.disk_usage(slot.parent).free):
        raise OSError(f"only {in_units(free)} are free")
