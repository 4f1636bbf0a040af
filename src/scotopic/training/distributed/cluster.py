"""Join the processes that `torchrun` started for one run, and exchange data between them.

The exchanges within a training step are in `ranks.py`.
"""

import atexit
import logging
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from itertools import islice
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import nn

from scotopic.data.batch import Shard
from scotopic.errors import InputError, LostRankError, TrainingError
from scotopic.options.checks import Options
from scotopic.options.process import Launch, distributed_launch
from scotopic.runs.checkpoint import from_bytes, to_bytes
from scotopic.training.distributed.ranks import exchanging
from scotopic.training.distributed.rendezvous import new_store
from scotopic.training.distributed.watchdog import Watchdog, allowed_silence

T = TypeVar("T")

# Ranks may read their data at very different speeds, so these timeouts are long. The watchdog is
# what notices a dead rank.
_TO_JOIN, _TO_WAIT = timedelta(minutes=5), timedelta(hours=2)

# Freeing a group in torch 2.6 holds the GIL, and waits for threads that need it to let go of their
# last tensors. So the latest group is kept until those have long been idle.
_ended: list["Cluster"] = []


@dataclass(frozen=True)
class Cluster:
    """The processes (ranks) of one run. Without a process `group`, it is just this process.

    Every rank must make the same calls in the same order. Values are never sent as pickles.
    """

    group: dist.ProcessGroup | None = None

    @property
    def shard(self) -> Shard:
        """Return this process's rank and the number of ranks."""
        return Shard() if self.group is None else Shard(self.group.rank(), self.group.size())

    @property
    def is_main_process(self) -> bool:
        """Return whether this is the first rank, which alone reads and writes the run folder."""
        return self.shard.rank == 0

    def broadcast(self, value: T) -> T:
        """Return the first rank's `value` on every rank. It may nest plain values and tensors."""
        return self.all_gather(value if self.is_main_process else None, only_first=True)[0]  # type: ignore[return-value]

    def all_gather(self, value: T, *, only_first: bool = False) -> list[T]:
        """Gather every rank's `value` into a list, in the order of the ranks.

        With `only_first`, the list holds only the first rank's value.
        """
        if self.group is None:
            return [value]
        payload = torch.frombuffer(bytearray(to_bytes(value)), dtype=torch.uint8)
        lengths = [torch.zeros(1, dtype=torch.long) for _ in range(self.shard.size)]
        with exchanging():
            dist.all_gather(lengths, torch.tensor([len(payload)]), self.group)
            parts = [
                payload.new_zeros(int(max(lengths))) for _ in lengths[: 1 if only_first else None]
            ]
            padded = nn.functional.pad(payload, (0, len(parts[0]) - len(payload)))
            if only_first:
                dist.broadcast(parts[0].copy_(padded), 0, self.group)
            else:
                dist.all_gather(parts, padded, self.group)
        whole = (part[: int(length)] for part, length in zip(parts, lengths, strict=False))
        return [from_bytes(part.numpy().tobytes()) for part in whole]

    def spread(self, work: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
        """Divide `items` among the ranks, call `work` on each, and return all results in order."""
        rank, size = self.shard
        shares = self.all_gather([work(item) for item in islice(items, rank, None, size)])
        return [shares[n % size][n // size] for n in range(sum(map(len, shares)))]

    def broadcast_weights(self, model: nn.Module) -> None:
        """Copy the first rank's weights and buffers into `model` on every rank."""
        if self.group is not None:
            model.load_state_dict(self.broadcast(dict(model.state_dict())))

    def check_alike(self, what: str, values: Options, remedy: str) -> None:
        """Raise InputError if `values` differ between the ranks.

        `what` names the values in the message, and `remedy` ends it.
        """
        first, *others = self.all_gather(dict(values))
        for rank, other in enumerate(others, start=1):
            if differing := [
                name for name in {**first, **other} if first.get(name) != other.get(name)
            ]:
                raise InputError(
                    f"Rank {rank} has other {what} than rank 0 ({', '.join(differing)}). {remedy}"
                )


@contextmanager
def join_cluster() -> Iterator[Cluster]:
    """Connect to the other processes of a distributed launch, and yield their `Cluster`.

    Outside such a launch, the cluster is just this process. If one rank fails inside the block, all
    of them fail, and report its error.
    """
    launch = distributed_launch()
    if launch is None:
        yield Cluster()
        return
    silence = allowed_silence()
    if launch.local_rank < torch.cuda.device_count():
        torch.cuda.set_device(launch.local_rank)
    cluster = Cluster(_new_group(launch))
    watchdog = Watchdog(launch.rank, launch.size, cluster.broadcast(secrets.token_hex(8)), silence)
    logger = logging.getLogger("scotopic")
    level = logger.level
    logger.setLevel(level if cluster.is_main_process else logging.ERROR)
    try:
        yield cluster
        cluster.all_gather(None)
    except LostRankError as error:
        raise TrainingError(watchdog.wait_for_cause() or str(error)) from None
    except BaseException as error:
        known = isinstance(error, InputError | TrainingError | OSError)
        stopped = isinstance(error, KeyboardInterrupt)
        watchdog.report_failure(
            "it was stopped." if stopped else str(error) if known else repr(error)
        )
        raise
    finally:
        watchdog.close()
        logger.setLevel(level)
    # Otherwise each run in a program would leave its connections open, and NCCL's buffers on the
    # GPU.
    dist.destroy_process_group(cluster.group)
    _ended[:] = [cluster]


def _new_group(launch: Launch) -> dist.ProcessGroup:
    """Create a process group for this run, initialising torch.distributed if necessary.

    The group is separate from the default one, so that a failed run leaves the caller's usable.
    """
    nccl = torch.cuda.is_available() and dist.is_nccl_available()
    backend = "cpu:gloo,cuda:nccl" if nccl else "gloo"
    with exchanging():
        if not dist.is_initialized():
            rank, size = launch.rank, launch.size
            store = new_store(rank, size, _TO_JOIN)
            dist.init_process_group(
                backend, timeout=_TO_JOIN, store=store, rank=rank, world_size=size
            )
            atexit.register(_destroy_default_group)
        group = dist.new_group(timeout=_TO_WAIT, backend=backend)
    assert isinstance(group, dist.ProcessGroup)
    return group


def _destroy_default_group() -> None:
    """Shut down torch's default process group, if it still exists."""
    if dist.is_initialized():
        dist.destroy_process_group()
