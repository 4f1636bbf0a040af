"""The rendezvous at which the ranks of a distributed run find one another.

`torchrun --max-restarts` keeps its key-value store across restarts, including the addresses of dead
ranks. So each start uses a new, random prefix in that store. The restart count cannot serve as the
prefix, because each machine counts only its own failures.
"""

import secrets
import time
from datetime import timedelta

import torch.distributed as dist

_PAUSE = 0.02  # Seconds.


def new_store(rank: int, size: int, timeout: timedelta) -> dist.Store:
    """Return an empty key-value store that all `size` ranks share.

    Raises RuntimeError if some ranks do not arrive within `timeout`.
    """
    launcher_store, _, _ = next(dist.rendezvous("env://", timeout=timeout))
    launcher_store.set_timeout(timeout)
    store = dist.PrefixStore("scotopic", launcher_store)
    name = _request_prefix(store) if rank else _distribute_prefix(store, size - 1, timeout)
    return dist.PrefixStore(name, store)


def _request_prefix(store: dist.Store) -> str:
    """Get this start's store prefix from rank 0, using a request number that is never reused."""
    name = store.get(f"answer/{store.add('tickets', 1)}").decode()
    store.add(f"told/{name}", 1)
    return name


def _distribute_prefix(store: dist.Store, others: int, timeout: timedelta) -> str:
    """Choose a random store prefix on rank 0, and return it once all `others` have received it."""
    name, answered = secrets.token_hex(8), 0
    deadline = time.monotonic() + timeout.total_seconds()
    while (confirmed := store.add(f"told/{name}", 0)) < others:
        if time.monotonic() > deadline:
            raise RuntimeError(f"Timed out with {1 + confirmed} of {1 + others} ranks.")
        while answered < store.add("tickets", 0):
            answered += 1
            store.set(f"answer/{answered}", name)
        time.sleep(_PAUSE)
    return name
