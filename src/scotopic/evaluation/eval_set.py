"""Held-out images in their groups, and the summary of a model's scores on them."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor

from scotopic.corruptions.streams import Streams
from scotopic.corruptions.suite import Suite
from scotopic.data.datasets.dataset import Dataset
from scotopic.data.datasets.groups import Grouping, grouping, units_of
from scotopic.runs.results import GroupScore, Summary

R = TypeVar("R", bound=Dataset)

# As `map`, which is one: from the work on a chunk, and all chunks, to the results in order.
Spread = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]

# Set by a study that ranks runs against each other. Every run must then score the same images in
# the same groups, and may not shorten its final test to save time.
FULL_TEST = ContextVar("full_test", default=False)

_KEPT_VALUES = 2**27


@dataclass(frozen=True)
class EvalSet(Generic[R]):
    """A split as given, divided by the columns `by`; or without any, whole in each simulated group.

    Its noise is the same for every method and epoch.
    """

    split: R
    suite: Suite | None
    seed: int
    name: str
    by: tuple[str, ...] = ()
    unit: str | None = None  # The column whose values mark related images.

    @cached_property
    def groups(self) -> Grouping | None:
        return grouping(self.split, self.by) if self.by else None

    @cached_property
    def units(self) -> Tensor | None:
        return units_of(self.split, self.unit)

    @property
    def passes(self) -> int:
        """How many images scoring runs the model on."""
        return len(self.split) * (len(self.suite.groups) if self.suite and not self.by else 1)

    def worth_keeping(self, shape: Sequence[int]) -> int:
        """How many of the first images, of at most `shape`, stay corrupted between validations.

        Corrupting costs far less than the network does, so a small share would not pay its memory.
        """
        fit = _KEPT_VALUES // (len(self.suite.groups) * math.prod(shape)) if self.suite else 0
        return fit if 4 * fit >= len(self.split) else 0

    def corrupted(self, images: Tensor, ids: Tensor) -> Iterator[tuple[str, int, Tensor]]:
        """Each simulated group's name, its severity, and the `images` in it.

        A corruption's noise is the same whichever others are scored beside it. The work is done
        on the images' device.
        """
        there = ids.to(images.device)
        for name, (corrupter, severity) in self.suite.groups.items() if self.suite else ():
            streams = Streams.of(there, self.seed, self.name, severity)
            yield name, severity, corrupter(images, torch.full_like(ids, severity), streams)

    def summary(self, groups: dict[str, GroupScore]) -> Summary:
        """Summarise the scores of `groups`. Of equally bad ones, name the last and harshest."""
        worst = min(reversed(groups), key=lambda name: groups[name]["value"])
        return {
            "worst": groups[worst]["value"],
            "worst_group": worst,
            "mean": fmean(group["value"] for group in groups.values()),
            "images": len(self.split),
            "by": list(self.by),
            "groups": groups,
        }
