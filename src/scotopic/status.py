"""Keep the user informed during the long phases of a run.

Code anywhere names its current phase with `phase` or `tracked`. While a `Heartbeat` is active, that
phase is printed whenever nothing else has appeared for a few seconds. Otherwise both do nothing.
"""

import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar, Self, TypeVar

T = TypeVar("T")

_LONGEST_SILENCE = 4.0  # Seconds.


@dataclass
class Phase:
    """A named stage of a run, with its progress if that is known."""

    title: str
    animated: bool = False  # A progress bar in the terminal shows this phase already.
    done: float | None = None  # From 0 to 1, if that is known.

    def __str__(self) -> str:
        return self.title if self.done is None else f"{self.title}: {self.done:.0%}"


class Heartbeat:
    """A context manager that times a run and shows that it is still working.

    If `shown`, a background thread prints the current phase on standard error whenever nothing has
    been printed for a few seconds.
    """

    active: ClassVar["Heartbeat | None"] = None

    def __init__(self, *, shown: bool) -> None:
        self.phases = [Phase("Starting")]
        self._shown, self._stopped = shown, threading.Event()
        self._thread = threading.Thread(target=self._beat, daemon=True)
        self.started = self.last_output = time.perf_counter()

    def __enter__(self) -> Self:
        self._outer, Heartbeat.active = Heartbeat.active, self
        if self._shown:
            self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        Heartbeat.active = self._outer
        self._stopped.set()
        if self._shown:
            self._thread.join()

    def _beat(self) -> None:
        """Print the current phase after each long silence, until stopped. This runs in a thread."""
        while not self._stopped.wait(_LONGEST_SILENCE / 16):
            now, phases = time.perf_counter(), list(self.phases)
            if now - self.last_output >= _LONGEST_SILENCE and not any(p.animated for p in phases):
                self.last_output = now
                print(f"[{now - self.started:4.0f} s] {phases[-1]}", file=sys.stderr, flush=True)


@contextmanager
def phase(title: str, *, animated: bool = False) -> Iterator[Phase]:
    """Name the work that is done inside the block. The innermost phase is the one shown.

    Yields the `Phase`, whose `done` the caller may update. Set `animated` if a progress bar shows
    the phase already, which silences the heartbeat meanwhile.
    """
    current = Phase(title, animated)
    phases = Heartbeat.active.phases if Heartbeat.active else []
    phases.append(current)
    try:
        yield current
    finally:
        phases[:] = [other for other in phases if other is not current]


def tracked(items: Iterable[T], title: str, total: int | None = None) -> Iterator[T]:
    """Yield `items` inside a phase named `title`, which shows the fraction that is done.

    Without `total`, the items are first read into a list to count them.
    """
    if total is None:
        items = list(items)
        total = len(items)
    with phase(title) as current:
        for index, item in enumerate(items):
            current.done = index / total
            yield item


def note_output() -> None:
    """Record that something was just printed, which postpones the heartbeat's next message."""
    if Heartbeat.active:
        Heartbeat.active.last_output = time.perf_counter()


def count_earlier_time(seconds: float) -> None:
    """Add the time that a resumed run spent before it was stopped to the run's elapsed time."""
    if Heartbeat.active:
        Heartbeat.active.started -= seconds


def elapsed_seconds() -> float | None:
    """Return the seconds since the active run began, or None outside a run."""
    return time.perf_counter() - Heartbeat.active.started if Heartbeat.active else None
