"""Notice that another rank has failed or vanished, so that no rank waits for ever.

Every rank counts its heartbeats in the launcher's store, and watches its neighbour's. The first to
fail, or to miss its neighbour, leaves the cause there for all.
"""

import math
import os
import sys
import time
from contextlib import suppress
from datetime import timedelta
from threading import Event, Thread

import torch.distributed as dist

from scotopic.errors import InputError

SILENCE = "SCOTOPIC_RANK_TIMEOUT"  # Seconds.

_BEAT, _GRACE, _USUAL_SILENCE = 0.25, 5.0, 60.0
_LEAST_SILENCE, _MOST_SILENCE = 1, 10**6  # Several beats; and what a store's timeout can hold.
_CAUSE = "cause"


def allowed_silence() -> float:
    given, seconds = os.environ.get(SILENCE) or _USUAL_SILENCE, math.nan
    with suppress(ValueError):
        seconds = float(given)
    if not _LEAST_SILENCE <= seconds <= _MOST_SILENCE:
        raise InputError(
            f"The variable {SILENCE} cannot be {given!r}. Set it to a number of seconds from "
            f"{_LEAST_SILENCE} to {_MOST_SILENCE:,}, or unset it."
        )
    return seconds


class Watchdog:
    def __init__(self, rank: int, size: int, token: str, silence: float) -> None:
        """`token` is the same on all ranks, and new: a store outlives a restart."""
        self.cause = ""
        self._rank, self._neighbour = rank, (rank + 1) % size
        self._silence = silence
        host, port = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
        store = dist.TCPStore(host, port, timeout=timedelta(seconds=self._silence))
        self._store = dist.PrefixStore(f"scotopic/{token}", store)
        self._own_cause, self._told, self._ended = "", Event(), Event()
        self._answered = time.monotonic()
        # Two threads, as a call to a store that has vanished may block.
        self._threads = [Thread(target=job, daemon=True) for job in (self._talk, self._judge)]
        for thread in self._threads:
            thread.start()

    def tell(self, cause: str) -> None:
        """Leave this rank's `cause`, and stay until the others have had time to read it."""
        if not self.cause:
            self._own_cause = f"Rank {self._rank} failed: {cause}"
            if self._told.wait(_GRACE):
                time.sleep(6 * _BEAT)

    def cause_soon(self) -> str:
        """What another rank has left, given a moment to arrive."""
        time.sleep(0 if self.cause else 3 * _BEAT)
        return self.cause

    def close(self) -> None:
        self._ended.set()
        for thread in self._threads:
            thread.join(1)

    def _talk(self) -> None:
        store, beats, heard = self._store, 0, time.monotonic()
        with suppress(RuntimeError):  # The store has gone, which `_judge` will notice.
            while not self._ended.wait(_BEAT):
                store.add(str(self._rank), 1)
                if beats != (beats := store.add(str(self._neighbour), 0)):
                    heard = time.monotonic()
                self._answered = time.monotonic()
                if self._own_cause:
                    store.compare_set(_CAUSE, "", self._own_cause)
                    self._told.set()
                elif self._answered - heard > self._silence:
                    store.compare_set(_CAUSE, "", self._silent(f"Rank {self._neighbour}"))
                if store.check([_CAUSE]):
                    self.cause = store.get(_CAUSE).decode(errors="replace")
        self._told.set()

    def _judge(self) -> None:
        while not self.cause and not self._ended.wait(_BEAT):
            if time.monotonic() - self._answered > self._silence:
                self.cause = self._silent("The first machine")
        if not self._ended.wait(_GRACE):  # An exchange that waits cannot be interrupted.
            print(f"error: {self.cause}", file=sys.stderr, flush=True)
            os._exit(1)

    def _silent(self, who: str) -> str:
        return f"{who} has been silent for {self._silence:g} s. Start all again, with --resume."
