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
    # Whether to count the related images that leak across splits, if they are not kept together.
    count_leaks: bool


def must_keep_together(datasets: Mapping[str, ImageDataset], options: TrainOptions) -> bool:
    """Return whether related images must be kept in one split, even in the paper's benchmark.

    They must if a random split would put too many related images, such as frames of one burst, in
    both training and testing. This applies only to files. A benchmark on arrays always keeps its
    random splits, so that its runs stay comparable.
    """
    is_split_by_column = options.split_by and "test" not in datasets
    return bool(datasets["train"].paths()) and not is_split_by_column and would_leak(datasets)


class Division(NamedTuple):
    """The result of `make_splits`: the three splits, and the record of how they were made."""

    splits: Splits
    assignment: SplitAssignment
    # The fingerprint of the sets of related images. Empty if stored splits were reused.
    fingerprints: dict[str, str]


def make_splits(
    datasets: Mapping[str, ImageDataset],
    options: TrainOptions,
    context: LoadContext,
    stored: ImageRecord = NO_RECORD,
    *,
    benchmark: bool,
) -> Division:
    """Make and check a run's training, validation and test splits.

    A resumed run gets the splits that it has `stored`. `benchmark` says whether this is the
    SharpDRO paper's benchmark, which counts leaked images instead of preventing them.
    """
    rules = SplitRules(
        options.benchmark_seed, options.keep_together, options.split_by, options.groups, benchmark
    )
    divided, fingerprints = divide(datasets, rules, context, stored)
    splits = prepare_splits(divided, rules.seed, context)
    # The user's test split is kept whole, so duplicates of training images in it are only marked.
    if "test" in datasets and not rules.keep_together:
        ids = splits.train.ids
        copies = np.isin(splits.test.ids, ids[ids != 0]).any(1)
        splits = replace(splits, test=marked_as_leaked(splits.test, np.asarray(copies)))
    if rules.keep_together:
        conditions = *options.groups, *(options.report_by or ())
        warn_of_shared_sources(splits.train, splits.test, conditions, context)
    return Division(splits, SplitAssignment.of(datasets, divided), fingerprints)


def divide(
    datasets: Mapping[str, ImageDataset],
    rules: SplitRules,
    context: LoadContext,
    stored: ImageRecord,
) -> tuple[dict[str, ImageDataset], dict[str, str]]:
    """Assign each image to a split, reusing the `stored` splits if they match the data.

    Return the splits by name, and the fingerprint of the sets of related images if those were just
    computed.
    """
    fingerprints: dict[str, str] = {}

    def derive() -> dict[str, ImageDataset]:
        splits, related = _compute_splits(datasets, rules, context)
        fingerprints.update(related)
        return splits

    def annotate(split: ImageDataset) -> ImageDataset:
        return split if rules.split_by else with_related(split, rules.groups)

    return stored.splits_of(
        datasets, derive, annotate if rules.keep_together else None
    ), fingerprints


def _compute_splits(
    datasets: Mapping[str, ImageDataset], rules: SplitRules, context: LoadContext
) -> tuple[dict[str, ImageDataset], dict[str, str]]:
    """Create the missing splits. Return all three, and the fingerprint of the related sets."""
    datasets = without_leaks(datasets, context) if rules.keep_together else dict(datasets)
    has_test_split, fingerprints = "test" in datasets, {}
    if rules.keep_together and not rules.split_by:
        # Related training images are always identified, because probes and cross-validation need
        # them too.
        needs_splitting = not {"val", "test"} <= datasets.keys()
        datasets["train"] = with_related(
            datasets["train"], rules.groups, context if needs_splitting else None
        )
        if has_test_split:  # The confidence intervals must allow for related test images.
            datasets["test"] = with_related(datasets["test"], rules.groups)
        if needs_splitting:
            fingerprints = related_fingerprint(datasets["train"])
        datasets = with_sets_tested(datasets, rules.seed, rules.groups, context)
    elif rules.count_leaks and not rules.split_by and not has_test_split:
        datasets["train"] = with_sets_marked(datasets["train"])
    splits = with_missing_splits(datasets, rules.seed, rules.split_by, stable=rules.keep_together)
    if not has_test_split:
        splits["test"] = with_leaks_marked(splits["test"], splits["train"])
    return splits, fingerprints
