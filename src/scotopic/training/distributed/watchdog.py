"""Detect that another rank has failed or vanished, so that no rank waits for ever.

Every rank counts its heartbeats in the launcher's key-value store, and watches the count of the
next rank. The first rank to fail, or to miss its neighbour's heartbeats, stores the cause there for
all to read.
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

SILENCE = "SCOTOPIC_RANK_TIMEOUT"  # The environment variable that sets the timeout, in seconds.

_BEAT, _GRACE, _USUAL_SILENCE = 0.25, 5.0, 60.0
# The timeout must span several heartbeats, and must fit into a store's own timeout.
_LEAST_SILENCE, _MOST_SILENCE = 1, 10**6
_CAUSE = "cause"


def allowed_silence() -> float:
    """Return the seconds without a heartbeat after which a rank counts as dead.

    The environment variable SCOTOPIC_RANK_TIMEOUT overrides the default.
    """
    setting, seconds = os.environ.get(SILENCE) or _USUAL_SILENCE, math.nan
    with suppress(ValueError):
        seconds = float(setting)
    if not _LEAST_SILENCE <= seconds <= _MOST_SILENCE:
        raise InputError(
            f"The variable {SILENCE} cannot be {setting!r}. Set it to a number of seconds from "
            f"{_LEAST_SILENCE} to {_MOST_SILENCE:,}, or unset it."
        )
    return seconds


class Watchdog:
    """A monitor that detects a failed or silent rank, and makes all ranks stop with its cause."""

    def __init__(self, rank: int, size: int, token: str, silence: float) -> None:
        """Start the monitoring threads. A rank counts as dead after `silence` seconds.

        `token` must be the same on all ranks, and new for each start, because the store outlives a
        restart.
        """
        self.cause = ""
        self._rank, self._neighbour = rank, (rank + 1) % size
        self._silence = silence
        host, port = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
        store = dist.TCPStore(host, port, timeout=timedelta(seconds=self._silence))
        self._store = dist.PrefixStore(f"scotopic/{token}", store)
        self._own_cause, self._cause_stored, self._ended = "", Event(), Event()
        self._answered = time.monotonic()
        # Two threads, as a call to a store that has vanished may block.
        self._threads = [
            Thread(target=job, daemon=True)
            for job in (self._exchange_heartbeats, self._exit_on_failure)
        ]
        for thread in self._threads:
            thread.start()

    def report_failure(self, cause: str) -> None:
        """Publish why this rank failed, and wait until the others have had time to read it."""
        if not self.cause:
            self._own_cause = f"Rank {self._rank} failed: {cause}"
            if self._cause_stored.wait(_GRACE):
                time.sleep(6 * _BEAT)

    def wait_for_cause(self) -> str:
        """Return the failure that another rank reported, after a short wait for it, or else ""."""
        time.sleep(0 if self.cause else 3 * _BEAT)
        return self.cause

    def close(self) -> None:
        """Stop the monitoring threads, and wait briefly for them to end."""
        self._ended.set()
        for thread in self._threads:
            thread.join(1)

    def _exchange_heartbeats(self) -> None:
        """Send heartbeats, watch the next rank's, and publish or read a failure, until closed."""
        store, beats, heard = self._store, 0, time.monotonic()
        with suppress(RuntimeError):  # The store has gone, which `_exit_on_failure` will notice.
            while not self._ended.wait(_BEAT):
                store.add(str(self._rank), 1)
                if beats != (beats := store.add(str(self._neighbour), 0)):
                    heard = time.monotonic()
                self._answered = time.monotonic()
                if self._own_cause:
                    store.compare_set(_CAUSE, "", self._own_cause)
                    self._cause_stored.set()
                elif self._answered - heard > self._silence:
                    store.compare_set(_CAUSE, "", self._silence_message(f"Rank {self._neighbour}"))
                if store.check([_CAUSE]):
                    self.cause = store.get(_CAUSE).decode(errors="replace")
        self._cause_stored.set()

    def _exit_on_failure(self) -> None:
        """Wait for a failure or an unresponsive store, and then end the process if it hangs."""
        while not self.cause and not self._ended.wait(_BEAT):
            if time.monotonic() - self._answered > self._silence:
                self.cause = self._silence_message("The first machine")
        if not self._ended.wait(_GRACE):  # A blocked collective call cannot be interrupted.
            print(f"error: {self.cause}", file=sys.stderr, flush=True)
            os._exit(1)

    def _silence_message(self, who: str) -> str:
        """Return the error message which says that `who` has stopped sending heartbeats."""
        return f"{who} has been silent for {self._silence:g} s. Start all again, with --resume."
