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
from scotopic.data.datasets.groups import Grouping, grouping, split_unit_ids
from scotopic.runs.results import GroupScore, Summary

R = TypeVar("R", bound=Dataset)

# A function like the built-in `map`: it applies a function to each chunk, possibly in several
# processes, and returns the results in order.
MapFunction = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]

# Set by a study that ranks runs against each other. Every run must then score the same images in
# the same groups, and may not shorten its final test to save time.
FULL_TEST = ContextVar("full_test", default=False)

_KEPT_VALUES = 2**27


@dataclass(frozen=True)
class EvalSet(Generic[R]):
    """A held-out split, and the groups in which it is scored.

    If `by` names columns, those divide the unmodified images into groups. Otherwise each group is
    the whole split under one corruption and severity of `suite`. The simulated noise is the same
    for every method and epoch.
    """

    split: R
    suite: Suite | None
    seed: int
    name: str
    by: tuple[str, ...] = ()
    unit: str | None = None  # A column, such as patient. Images with equal values are related.

    @cached_property
    def groups(self) -> Grouping | None:
        """Return the groups that the columns `by` define, or None if there are no such columns."""
        return grouping(self.split, self.by) if self.by else None

    @cached_property
    def units(self) -> Tensor | None:
        """Return an integer id [N] for each image, or None if all images are independent.

        Related images, such as those of one patient or burst, share an id. The confidence intervals
        allow for them.
        """
        return split_unit_ids(self.split, self.unit)

    @property
    def passes(self) -> int:
        """Return the number of images that one scoring runs the model on.

        With simulated groups, each image counts once for every corruption and severity.
        """
        return len(self.split) * (len(self.suite.groups) if self.suite and not self.by else 1)

    def cacheable_count(self, shape: Sequence[int]) -> int:
        """Return how many images to cache in corrupted form between validations.

        The first images are cached, and each is at most of `shape`. Corrupting costs far less than
        running the network, so the result is 0 if only a small share of the split would fit.
        """
        fit = _KEPT_VALUES // (len(self.suite.groups) * math.prod(shape)) if self.suite else 0
        return fit if 4 * fit >= len(self.split) else 0

    def corrupted(self, images: Tensor, ids: Tensor) -> Iterator[tuple[str, int, Tensor]]:
        """Yield each simulated group's name and severity, with `images` corrupted accordingly.

        `ids` are the images' indices in the split, which seed their noise. A corruption's noise
        does not depend on which other corruptions are scored. The work is done on the images'
        device.
        """
        device_ids = ids.to(images.device)
        for name, (corrupter, severity) in self.suite.groups.items() if self.suite else ():
            streams = Streams.of(device_ids, self.seed, self.name, severity)
            yield name, severity, corrupter(images, torch.full_like(ids, severity), streams)

    def summary(self, groups: dict[str, GroupScore]) -> Summary:
        """Return a summary that holds the scores `groups`, with their worst and their mean.

        If several groups are worst, the last is named, which is the highest severity.
        """
        worst = min(reversed(groups), key=lambda name: groups[name]["value"])
        return {
            "worst": groups[worst]["value"],
            "worst_group": worst,
            "mean": fmean(group["value"] for group in groups.values()),
            "images": len(self.split),
            "by": list(self.by),
            "groups": groups,
        }
