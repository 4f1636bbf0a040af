"""Divide labelled images into training, validation and test splits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from scotopic.data.context import LoadContext
from scotopic.data.datasets.dataset import ImageDataset
from scotopic.data.splits.assignment import SplitAssignment
from scotopic.data.splits.large_sets import (
    marked_as_leaked,
    with_leaks_marked,
    with_sets_tested,
)
from scotopic.data.splits.leaks import without_leaks, would_leak
from scotopic.data.splits.missing import (
    Splits,
    prepare_splits,
    with_missing_splits,
)
from scotopic.data.splits.related import related_fingerprint, with_related, with_sets_marked
from scotopic.data.splits.source_columns import warn_of_shared_sources
from scotopic.options.train import TrainOptions
from scotopic.runs.splits import NO_RECORD, ImageRecord


@dataclass(frozen=True)
class SplitRules:
    """The options that decide which split an image goes to."""

    seed: int
    keep_together: bool
    split_by: str | None
    groups: Sequence[str]
    count_leaks: bool  # Where related images are not kept together, count those that leak.


def must_keep_together(found: Mapping[str, ImageDataset], options: TrainOptions) -> bool:
    """Tell whether the benchmark's cut would leak too many of these files.

    A benchmark on arrays keeps its splits whatever they hold, so that its runs are comparable.
    """
    cut_by_units = options.split_by and "test" not in found
    return bool(found["train"].paths()) and not cut_by_units and would_leak(found)


class Division(NamedTuple):
    splits: Splits
    assignment: SplitAssignment
    fingerprints: dict[str, str]  # Of the sets of related images, if they were just found.


def make_splits(
    found: Mapping[str, ImageDataset],
    options: TrainOptions,
    context: LoadContext,
    stored: ImageRecord = NO_RECORD,
    *,
    benchmark: bool,
) -> Division:
    """Make and check a run's three splits. A resumed run gets those that it has `stored`."""
    rules = SplitRules(
        options.benchmark_seed, options.keep_together, options.split_by, options.groups, benchmark
    )
    divided, prints = divide(found, rules, context, stored)
    splits = prepare_splits(divided, rules.seed, context)
    if "test" in found and not rules.keep_together:  # It stays whole, with any copies in it.
        ids = splits.train.ids
        copies = np.isin(splits.test.ids, ids[ids != 0]).any(1)
        splits = replace(splits, test=marked_as_leaked(splits.test, np.asarray(copies)))
    if rules.keep_together:
        conditions = *options.groups, *(options.report_by or ())
        warn_of_shared_sources(splits.train, splits.test, conditions, context)
    return Division(splits, SplitAssignment.of(found, divided), prints)


def divide(
    found: Mapping[str, ImageDataset], rules: SplitRules, context: LoadContext, stored: ImageRecord
) -> tuple[dict[str, ImageDataset], dict[str, str]]:
    """Assign each image to a split. Return the splits and the related sets' fingerprint."""
    prints: dict[str, str] = {}

    def derive() -> dict[str, ImageDataset]:
        splits, related = _derive(found, rules, context)
        prints.update(related)
        return splits

    def annotate(split: ImageDataset) -> ImageDataset:
        return split if rules.split_by else with_related(split, rules.groups)

    return stored.splits_of(found, derive, annotate if rules.keep_together else None), prints


def _derive(
    found: Mapping[str, ImageDataset], rules: SplitRules, context: LoadContext
) -> tuple[dict[str, ImageDataset], dict[str, str]]:
    found = without_leaks(found, context) if rules.keep_together else dict(found)
    own_test, prints = "test" in found, {}
    if rules.keep_together and not rules.split_by:
        # The training sets also guide probes and cross-validation, so they are always found.
        needs_cut = not {"val", "test"} <= found.keys()
        found["train"] = with_related(found["train"], rules.groups, context if needs_cut else None)
        if own_test:  # For the confidence intervals.
            found["test"] = with_related(found["test"], rules.groups)
        if needs_cut:
            prints = related_fingerprint(found["train"])
        found = with_sets_tested(found, rules.seed, rules.groups, context)
    elif rules.count_leaks and not rules.split_by and not own_test:
        found["train"] = with_sets_marked(found["train"])
    splits = with_missing_splits(found, rules.seed, rules.split_by, stable=rules.keep_together)
    if not own_test:
        splits["test"] = with_leaks_marked(splits["test"], splits["train"])
    return splits, prints
