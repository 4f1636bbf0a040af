"""Process-wide settings: the variables that `torchrun` sets, and the memory allocator."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from scotopic.errors import InputError

# The parameters of glibc's mallopt. Setting any of them turns off glibc's dynamic adjustment, so
# `keep_freed_memory` ends by setting the values that glibc would reach once large blocks had been
# freed.
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -3, -4, -8
_KEEP_FREED_MEMORY = {_MMAP_MAX: 0, _TRIM_THRESHOLD: 2**31 - 1}
_WORKER_ENVIRONMENT = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**31 - 1)}
_NORMAL_SETTINGS = {_MMAP_MAX: 65536, _TRIM_THRESHOLD: 2**26, _MMAP_THRESHOLD: 2**25}


@contextmanager
def keep_freed_memory(*, one_heap: bool = False) -> Iterator[None]:
    """Make glibc keep freed memory for reuse inside the block, which speeds up training steps.

    Normally glibc returns large blocks to the operating system, which must zero them again at every
    step. This changes the whole process, so only the command line uses it and library calls never
    do. With `one_heap`, all threads share one heap instead of each keeping its own. Without glibc,
    it does nothing.
    """
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc, added_variables = ctypes.CDLL(None), _WORKER_ENVIRONMENT.keys() - os.environ.keys()
    os.environ.update({name: _WORKER_ENVIRONMENT[name] for name in added_variables})
    for setting in _KEEP_FREED_MEMORY.items():
        libc.mallopt(*setting)
    if one_heap:
        libc.mallopt(_ARENA_MAX, 1)
    try:
        yield
    finally:
        for name in added_variables:
            del os.environ[name]
        for setting in _NORMAL_SETTINGS.items():
            libc.mallopt(*setting)
        libc.malloc_trim(0)


class Launch(NamedTuple):
    """The position of this process among those that `torchrun` started."""

    rank: int
    size: int  # The total number of processes.
    local_rank: int  # The rank among the processes on this machine.


def distributed_launch() -> Launch | None:
    """Read this process's rank from `torchrun`'s variables. Return None for a single process."""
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


def check_single_process(command: str) -> None:
    """Raise an `InputError` if `command` was started in several processes, as by `torchrun`."""
    if os.environ.get("WORLD_SIZE", "1") not in ("", "1"):
        raise InputError(
            f"Only train runs in several processes. Start {command} without torchrun, "
            "and with the variable WORLD_SIZE unset."
        )
