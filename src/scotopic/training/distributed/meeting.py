"""Where the ranks find one another.

`torchrun --max-restarts` keeps its store, with the addresses of the ranks that died in it. So each
start takes a part of the store that has a new name. The count of restarts would not do as that
name, since each machine counts only its own failures.
"""

import secrets
import time
from datetime import timedelta

import torch.distributed as dist

_PAUSE = 0.02  # Seconds.


def new_store(rank: int, size: int, patience: timedelta) -> dist.Store:
    """An empty store that all ranks share. Raises RuntimeError if some do not come."""
    launchers, _, _ = next(dist.rendezvous("env://", timeout=patience))
    launchers.set_timeout(patience)
    store = dist.PrefixStore("scotopic", launchers)
    name = _ask(store) if rank else _answer(store, size - 1, patience)
    return dist.PrefixStore(name, store)


def _ask(store: dist.Store) -> str:
    """Get this restart's store prefix from rank 0. Each request has a number that is new."""
    name = store.get(f"answer/{store.add('tickets', 1)}").decode()
    store.add(f"told/{name}", 1)
    return name


def _answer(store: dist.Store, others: int, patience: timedelta) -> str:
    name, answered = secrets.token_hex(8), 0
    deadline = time.monotonic() + patience.total_seconds()
    while (told := store.add(f"told/{name}", 0)) < others:
        if time.monotonic() > deadline:
            raise RuntimeError(f"Timed out with {1 + told} of {1 + others} ranks.")
        while answered < store.add("tickets", 0):
            answered += 1
            store.set(f"answer/{answered}", name)
        time.sleep(_PAUSE)
    return name
