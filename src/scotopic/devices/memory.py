"""Recognise running out of memory, go on in smaller batches, or explain it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

from scotopic.data.deferred import is_torch
from scotopic.data.pixels.arrays import Pixels
from scotopic.errors import TrainingError
from scotopic.options.train import TrainOptions

if TYPE_CHECKING:
    from torch import Tensor

T = TypeVar("T")
Batch = TypeVar("Batch", "Tensor", Pixels)

# Only CUDA's allocator raises an error of its own type. cuBLAS, cuDNN and MPS have their own words.
_GPU_SIGNS = ("out of memory", "_ALLOC_FAILED", "_ALLOCATION_FAILED", "Invalid buffer size")
_CPU_SIGNS = ("can't allocate memory", "not enough memory", "std::bad_alloc")


def is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, MemoryError) or is_torch(error, "OutOfMemoryError"):
        return True
    foreign = isinstance(error, RuntimeError) and not isinstance(error, TrainingError)
    return foreign and any(sign in str(error) for sign in (*_GPU_SIGNS, *_CPU_SIGNS))


class Halving:
    """Works on a batch whole, or in parts if memory runs out. It remembers the size that fits."""

    def __init__(self) -> None:
        self._most: int | None = None

    def map(self, work: Callable[[Batch], T], batch: Batch) -> list[T]:
        """`work` on each part of `batch` [N, ...], in order."""
        results = []
        while len(batch):
            part = batch[: self._most]
            try:
                results.append(work(part))
                batch = batch[len(part) :]
            except (MemoryError, RuntimeError) as error:
                if len(part) == 1 or not is_out_of_memory(error):
                    raise
                self._most = len(part) // 2
        return results


@contextmanager
def explaining_memory() -> Iterator[None]:
    """For work without training, where there is no batch size to lower."""
    try:
        yield
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        if any(sign in str(error) for sign in _CPU_SIGNS):
            message = "Memory ran out. Close other programs, or give smaller images."
        else:
            message = (
                "Memory ran out on the GPU. Stop other programs that use it, or give --device cpu."
            )
        raise TrainingError(message) from error


@contextmanager
def running_out_of_memory(options: TrainOptions, ranks: int) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        remedy = "The micro-batch size is already 1. Start anew with a smaller --model or images."
        if options.accumulate * ranks < options.batch_size:
            remedy = (
                f"Add --resume --accumulate {2 * options.accumulate} to go on with each batch in "
                "more parts, or start anew with a smaller --batch-size or smaller images."
            )
        raise TrainingError(
            f"Memory ran out on {options.device}, with --batch-size {options.batch_size} and "
            f"--accumulate {options.accumulate}. {remedy}"
        ) from error
