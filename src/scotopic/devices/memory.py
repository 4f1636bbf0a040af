"""Recognise out-of-memory errors, retry in smaller batches, or explain them to the user."""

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

# Only CUDA's allocator raises a dedicated error type. Errors from cuBLAS, cuDNN and MPS have to be
# recognised by their text.
_GPU_SIGNS = ("out of memory", "_ALLOC_FAILED", "_ALLOCATION_FAILED", "Invalid buffer size")
_CPU_SIGNS = ("can't allocate memory", "not enough memory", "std::bad_alloc")


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether `error` means that the CPU or a GPU has run out of memory.

    An error that has already been turned into a TrainingError does not count.
    """
    if isinstance(error, MemoryError) or is_torch(error, "OutOfMemoryError"):
        return True
    foreign = isinstance(error, RuntimeError) and not isinstance(error, TrainingError)
    return foreign and any(sign in str(error) for sign in (*_GPU_SIGNS, *_CPU_SIGNS))


class AdaptiveBatcher:
    """A helper that halves the batch size when memory runs out, and keeps the size that fits."""

    def __init__(self) -> None:
        self._max_size: int | None = None

    def map(self, work: Callable[[Batch], T], batch: Batch) -> list[T]:
        """Call `work` on `batch` [N, ...], in smaller pieces if memory runs out.

        Returns a list with the result of each piece, in order. Usually the whole batch fits, and
        the list has one item. If even a single example does not fit, the error is raised.
        """
        results = []
        while len(batch):
            part = batch[: self._max_size]
            try:
                results.append(work(part))
                batch = batch[len(part) :]
            except (MemoryError, RuntimeError) as error:
                if len(part) == 1 or not is_out_of_memory(error):
                    raise
                self._max_size = len(part) // 2
        return results


@contextmanager
def explain_out_of_memory() -> Iterator[None]:
    """Turn torch's out-of-memory errors in the block into a TrainingError with advice.

    This is for work other than training, where the user has no batch size to lower.
    """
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
def explain_out_of_memory_in_training(options: TrainOptions, ranks: int) -> Iterator[None]:
    """Turn out-of-memory errors during training into a TrainingError that says what to change.

    `ranks` is the number of processes that share each batch.
    """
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
