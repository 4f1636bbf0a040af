"""All that a step exchanges between processes. For a single process, nothing."""

from collections.abc import Sequence

import torch
import torch.distributed as dist
from torch import Tensor


class Ranks:
    """The ranks' parts of one global batch, joined in the order of the ranks."""

    def __init__(self, group: dist.ProcessGroup | None, count: int, device: torch.device) -> None:
        """This rank holds `count` examples."""
        self._group, self._device = group, device
        self.start, self.total = 0, count
        if group is not None:
            counts = torch.zeros(group.size(), dtype=torch.long, device=device)
            counts[group.rank()] = count
            self.add_up([counts])
            self.start, self.total = int(counts[: group.rank()].sum()), int(counts.sum())

    def join(self, values: Tensor) -> Tensor:
        """Per-example `values` [count, ...] of every rank, detached: [total, ...]."""
        if self._group is None:
            return values.detach()
        joined = values.new_zeros(self.total, *values.shape[1:])
        joined[self.start : self.start + len(values)] = values.detach()
        self.add_up([joined])
        return joined

    def any(self, flags: Tensor) -> Tensor:
        """Where `flags`, which are on the CPU, are true on some rank."""
        if self._group is None:
            return flags
        votes = flags.to(self._device, torch.int32)
        self.add_up([votes])
        return votes.cpu() > 0

    def add_up(self, tensors: Sequence[Tensor]) -> None:
        """Replace each tensor by its sum over the ranks, in one exchange."""
        if self._group is None:
            return
        flat = torch.cat([tensor.flatten() for tensor in tensors])
        dist.all_reduce(flat, group=self._group)
        for tensor, total in zip(tensors, flat.split([t.numel() for t in tensors]), strict=True):
            tensor.copy_(total.view(tensor.shape))
