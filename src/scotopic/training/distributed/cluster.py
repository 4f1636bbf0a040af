"""The processes that `torchrun` started for one run, and all but the steps that they exchange."""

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
from scotopic.options.process import Launch, launched
from scotopic.runs.checkpoint import from_bytes, to_bytes
from scotopic.training.distributed.meeting import new_store
from scotopic.training.distributed.ranks import exchanging
from scotopic.training.distributed.watchdog import Watchdog, allowed_silence

T = TypeVar("T")

# Ranks may read their data at very different speeds. It is the watchdog that notices a dead one.
_TO_JOIN, _TO_WAIT = timedelta(minutes=5), timedelta(hours=2)

# Freeing a group in torch 2.6 holds the GIL, and waits for threads that need it to let go of their
# last tensors. So the latest group is kept until those have long been idle.
_ended: list["Cluster"] = []


@dataclass(frozen=True)
class Cluster:
    """Every rank must make the same calls in the same order. Nothing that is sent is a pickle."""

    group: dist.ProcessGroup | None = None

    @property
    def shard(self) -> Shard:
        return Shard() if self.group is None else Shard(self.group.rank(), self.group.size())

    @property
    def leads(self) -> bool:
        """The first rank alone reads and writes the run folder."""
        return self.shard.rank == 0

    def first(self, value: T) -> T:
        """The first rank's `value`: nested plain values and tensors."""
        return self.each(value if self.leads else None, only_first=True)[0]  # type: ignore[return-value]

    def each(self, value: T, *, only_first: bool = False) -> list[T]:
        """Every rank's `value`, in the order of the ranks."""
        if self.group is None:
            return [value]
        own = torch.frombuffer(bytearray(to_bytes(value)), dtype=torch.uint8)
        lengths = [torch.zeros(1, dtype=torch.long) for _ in range(self.shard.size)]
        with exchanging():
            dist.all_gather(lengths, torch.tensor([len(own)]), self.group)
            parts = [own.new_zeros(int(max(lengths))) for _ in lengths[: 1 if only_first else None]]
            padded = nn.functional.pad(own, (0, len(parts[0]) - len(own)))
            if only_first:
                dist.broadcast(parts[0].copy_(padded), 0, self.group)
            else:
                dist.all_gather(parts, padded, self.group)
        whole = (part[: int(length)] for part, length in zip(parts, lengths, strict=False))
        return [from_bytes(part.numpy().tobytes()) for part in whole]

    def spread(self, work: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
        """`map(work, items)` on every rank, with each item worked on by one."""
        rank, size = self.shard
        shares = self.each([work(item) for item in islice(items, rank, None, size)])
        return [shares[n % size][n // size] for n in range(sum(map(len, shares)))]

    def follow(self, model: nn.Module) -> None:
        """Give `model` the first rank's weights and buffers."""
        if self.group is not None:
            model.load_state_dict(self.first(dict(model.state_dict())))

    def check_alike(self, what: str, values: Options, remedy: str) -> None:
        first, *others = self.each(dict(values))
        for rank, own in enumerate(others, start=1):
            if odd := [name for name in {**first, **own} if first.get(name) != own.get(name)]:
                raise InputError(
                    f"Rank {rank} has other {what} than rank 0 ({', '.join(odd)}). {remedy}"
                )


@contextmanager
def joined() -> Iterator[Cluster]:
    """The ranks that were launched together. If one fails in the block, all do, with its cause."""
    launch = launched()
    if launch is None:
        yield Cluster()
        return
    silence = allowed_silence()
    if launch.local_rank < torch.cuda.device_count():
        torch.cuda.set_device(launch.local_rank)
    cluster = Cluster(_new_group(launch))
    watchdog = Watchdog(launch.rank, launch.size, cluster.first(secrets.token_hex(8)), silence)
    notes = logging.getLogger("scotopic")
    level = notes.level
    notes.setLevel(level if cluster.leads else logging.ERROR)
    try:
        yield cluster
        cluster.each(None)
    except LostRankError as error:
        raise TrainingError(watchdog.cause_soon() or str(error)) from None
    except BaseException as error:
        known = isinstance(error, InputError | TrainingError | OSError)
        stopped = isinstance(error, KeyboardInterrupt)
        watchdog.tell("it was stopped." if stopped else str(error) if known else repr(error))
        raise
    finally:
        watchdog.close()
        notes.setLevel(level)
    # Or each run of a program would leave its connections open, and NCCL's buffers on the GPU.
    dist.destroy_process_group(cluster.group)
    _ended[:] = [cluster]


def _new_group(launch: Launch) -> dist.ProcessGroup:
    """One of our own, so that a failed run leaves the caller's in step."""
    nccl = torch.cuda.is_available() and dist.is_nccl_available()
    backend = "cpu:gloo,cuda:nccl" if nccl else "gloo"
    with exchanging():
        if not dist.is_initialized():
            rank, size = launch.rank, launch.size
            store = new_store(rank, size, _TO_JOIN)
            dist.init_process_group(
                backend, timeout=_TO_JOIN, store=store, rank=rank, world_size=size
            )
            atexit.register(_leave)
        group = dist.new_group(timeout=_TO_WAIT, backend=backend)
    assert isinstance(group, dist.ProcessGroup)
    return group


def _leave() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()
