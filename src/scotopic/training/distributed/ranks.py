"""The exchanges between processes within a training step. A single process skips them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import torch
import torch.distributed as dist
from torch import Tensor

from scotopic.data.batch import Batch, Place
from scotopic.errors import LostRankError


class Ranks:
    """A helper that combines per-example values and gradients across the processes of one step.

    The global batch consists of all ranks' batches in order. `start` is the index in it of this
    rank's first example, and `total` is its size. Without a process `group`, nothing is exchanged.
    """

    def __init__(self, group: dist.ProcessGroup | None, batch: Batch, device: torch.device) -> None:
        self._group, self.several = group, group is not None
        self.start, self.total = (self.several and batch.place) or Place(0, len(batch))
        if group is not None and batch.place is None:
            counts = torch.zeros(group.size(), dtype=torch.long, device=device)
            counts[group.rank()] = len(batch)
            self.add_up([counts])
            sizes = counts.tolist()
            self.start, self.total = sum(sizes[: group.rank()]), sum(sizes)

    def join(self, values: Tensor) -> Tensor:
        """Concatenate the per-example `values` [count, ...] of all ranks to [total, ...].

        The result is detached.
        """
        if self._group is None:
            return values.detach()
        joined = values.new_zeros(self.total, *values.shape[1:])
        joined[self.start : self.start + len(values)] = values.detach()
        self.add_up([joined])
        return joined

    def add_up(self, tensors: Sequence[Tensor]) -> None:
        """Replace each tensor by its sum over the ranks, in place and in one exchange."""
        if self._group is None:
            return
        flat = torch.cat([tensor.flatten() for tensor in tensors])
        with exchanging():
            dist.all_reduce(flat, group=self._group)
        totals = flat.split([tensor.numel() for tensor in tensors])
        # The sums are cast first, because on CUDA older versions of `_foreach_copy_` give wrong
        # results if the destinations have several dtypes and the sources have one.
        pairs = zip(tensors, totals, strict=True)
        shaped = [total.view(tensor.shape).to(tensor.dtype) for tensor, total in pairs]
        torch._foreach_copy_(list(tensors), shaped)


@torch.no_grad()
def broadcast_from_first_rank(tensors: Iterable[Tensor], group: dist.ProcessGroup) -> None:
    """Overwrite each tensor with the values that it has on the first rank of `group`."""
    for tensor in tensors:
        first = tensor.detach().contiguous()
        with exchanging():
            dist.broadcast(first, dist.get_global_rank(group, 0), group)
        tensor.copy_(first)


@contextmanager
def exchanging() -> Iterator[None]:
    """Turn a RuntimeError from communication in the block into a LostRankError with advice."""
    try:
        yield
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        raise LostRankError(
            "Another rank has died or cannot be reached. Start all again, with --resume. "
            f"torch says: {str(error).splitlines()[0].partition('. This is typically')[0]}"
        ) from error
