"""Take a measure in smaller batches if memory runs out, and on the CPU if the GPU cannot."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

from scotopic.devices.memory import is_out_of_memory
from scotopic.diagnosis.case import Case
from scotopic.diagnosis.landscape import Inapplicable

log = logging.getLogger(__name__)

T = TypeVar("T")


def in_batches_that_fit(case: Case, work: Callable[[], T]) -> T:
    """Call `work` and return its result, halving the batch size each time memory runs out.

    `work` must run the model through `case.landscape`, on examples of the size of `case.sample`.
    """
    landscape, size = case.landscape, len(case.sample.batches()[0])
    try:
        while True:
            try:
                return work()
            except RuntimeError as error:
                if size == 1 or not is_out_of_memory(error):
                    raise
            landscape.batch_size = size = size // 2
    finally:
        landscape.batch_size = None  # The next measure may need far less.


class Fallback:
    """A runner that takes measures on the model's device, and retries on the CPU if that fails.

    `cases` holds one model's examples by group. A measure that has moved to the CPU stays there.
    """

    def __init__(self, cases: Mapping[str, Case]) -> None:
        self._cases = cases
        self._first = next(iter(cases.values()))
        self._moved: set[str] = set()

    def take(self, measure: str, work: Callable[[Mapping[str, Case]], T]) -> T:
        """Return `work(cases)`, computed on the CPU if `measure` fails on the model's device.

        Raises `Inapplicable` if it fails on both.
        """
        device = self._first.landscape.theta.device
        if measure not in self._moved:
            try:
                return _run_within_memory(self._cases, work)
            except RuntimeError as error:  # Backends word a missing operation differently.
                if device.type == "cpu":
                    raise
                cause = " ".join(str(error).split()).partition(". ")[0]
                log.info("%s fails on %s, so it moves to the CPU (%s).", measure, device, cause)
                self._moved.add(measure)
        try:
            return _run_within_memory(self._on_the_cpu, work)
        except RuntimeError as error:
            raise Inapplicable(f"It fails on {device}, and on the CPU too ({error}).") from None

    @cached_property
    def _on_the_cpu(self) -> dict[str, Case]:
        """Return a copy of each group's case that computes on the CPU."""
        landscape = self._first.landscape.on_the_cpu()
        return {name: replace(case, landscape=landscape) for name, case in self._cases.items()}


def _run_within_memory(cases: Mapping[str, Case], work: Callable[[Mapping[str, Case]], T]) -> T:
    """Return `work(cases)`, in smaller batches if memory runs out."""
    largest = max(cases.values(), key=lambda case: len(case.sample))
    return in_batches_that_fit(largest, lambda: work(cases))
