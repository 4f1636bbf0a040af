"""Keep freed memory for the next step, and explain running out of it."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from scotopic.errors import TrainingError
from scotopic.options.train import TrainOptions

# mallopt's parameters. Afterwards they get the values that glibc itself moves to once large blocks
# have been freed, since setting any of them ends that adjustment.
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4
_KEEPING = {_MMAP_MAX: 0, _TRIM_THRESHOLD: 2**31 - 1}
_USUAL = {_MMAP_MAX: 65536, _TRIM_THRESHOLD: 2**26, _MMAP_THRESHOLD: 2**25}

# Only CUDA's allocator raises an error of its own type.
_SIGNS = ("can't allocate memory", "not enough memory", "out of memory", "std::bad_alloc")


@contextmanager
def memory_kept() -> Iterator[None]:
    """glibc hands large blocks back to the system, which must zero them again for every step."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    for setting in _KEEPING.items():
        libc.mallopt(*setting)
    try:
        yield
    finally:
        for setting in _USUAL.items():
            libc.mallopt(*setting)
        libc.malloc_trim(0)


@contextmanager
def running_out_of_memory(options: TrainOptions, ranks: int) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        plain = isinstance(error, MemoryError | torch.OutOfMemoryError)
        if isinstance(error, TrainingError) or not (plain or any(s in str(error) for s in _SIGNS)):
            raise
        remedy = "A part is one image, so start anew with a smaller --model or smaller images."
        if options.accumulate * ranks < options.batch_size:
            remedy = (
                f"Add --resume --accumulate {2 * options.accumulate} to go on with each batch in "
                "more parts, or start anew with a smaller --batch-size or smaller images."
            )
        raise TrainingError(
            f"Memory ran out on {options.device}, with --batch-size {options.batch_size} and "
            f"--accumulate {options.accumulate}. {remedy}"
        ) from error
