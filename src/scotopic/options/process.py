"""What `torchrun` tells each of its processes, and how a command of ours treats its memory."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from scotopic.errors import InputError

# mallopt's parameters. Afterwards they get the values that glibc itself moves to once large blocks
# have been freed, since setting any of them ends that adjustment.
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -3, -4, -8
_KEEPING = {_MMAP_MAX: 0, _TRIM_THRESHOLD: 2**31 - 1}
_FOR_WORKERS = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**31 - 1)}
_USUAL = {_MMAP_MAX: 65536, _TRIM_THRESHOLD: 2**26, _MMAP_THRESHOLD: 2**25}


@contextmanager
def memory_kept(*, one_heap: bool = False) -> Iterator[None]:
    """glibc hands large blocks back to the system, which must zero them again for every step.

    This retunes the whole process, so it is for our commands alone and never for a library call.
    With `one_heap`, threads share what is kept, and do not each keep their own.
    """
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc, inherited = ctypes.CDLL(None), _FOR_WORKERS.keys() - os.environ.keys()
    os.environ.update({name: _FOR_WORKERS[name] for name in inherited})
    for setting in _KEEPING.items():
        libc.mallopt(*setting)
    if one_heap:
        libc.mallopt(_ARENA_MAX, 1)
    try:
        yield
    finally:
        for name in inherited:
            del os.environ[name]
        for setting in _USUAL.items():
            libc.mallopt(*setting)
        libc.malloc_trim(0)


class Launch(NamedTuple):
    rank: int
    size: int
    local_rank: int  # Among those of this machine.


def launched() -> Launch | None:
    """None for a process that is alone."""
    if os.environ.get("WORLD_SIZE", "1") in ("", "1"):
        return None
    try:
        rank, size, _ = (int(os.environ[name]) for name in ("RANK", "WORLD_SIZE", "MASTER_PORT"))
        if 0 <= rank < size and os.environ["MASTER_ADDR"]:
            return Launch(rank, size, int(os.environ.get("LOCAL_RANK", 0)))
    except (KeyError, ValueError):
        pass
    raise InputError(
        "The variable WORLD_SIZE asks for several processes, but RANK, MASTER_ADDR or MASTER_PORT "
        "is missing or wrong. Start them with torchrun, or unset WORLD_SIZE."
    )


def check_alone(command: str) -> None:
    if os.environ.get("WORLD_SIZE", "1") not in ("", "1"):
        raise InputError(
            f"Only train runs in several processes. Start {command} without torchrun, "
            "and with the variable WORLD_SIZE unset."
        )
