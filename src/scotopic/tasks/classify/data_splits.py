"""Divide a classifier's data into training, validation and test splits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from scotopic.data.context import LoadContext
from scotopic.data.large_sets import (
    marked_as_leaked,
    with_large_sets_as_units,
    with_leaks_marked,
    with_sets_tested,
)
from scotopic.data.leaks import without_leaks, would_leak
from scotopic.data.related import related_fingerprint, with_related, with_sets_marked
from scotopic.data.split import LARGE, RELATED, Split
from scotopic.data.splitting import Splits, check_trainable, complete, with_missing_splits
from scotopic.options.train import TrainOptions
from scotopic.runs.splits import StoredSplit


@dataclass(frozen=True)
class SplitRules:
    """The options that decide which split an image goes to."""

    seed: int
    keep_together: bool
    split_by: str | None
    groups: Sequence[str]
    count_leaks: bool  # Where related images are not kept together, count those that leak.


def must_keep_together(found: Mapping[str, Split], options: TrainOptions) -> bool:
    """Tell whether the benchmark's cut would leak too many of these files.

    A benchmark on arrays keeps its splits whatever they hold, so that its runs are comparable.
    """
    cut_by_units = options.split_by and "test" not in found
    return bool(found["train"].paths()) and not cut_by_units and would_leak(found)


def make_splits(
    found: Mapping[str, Split],
    options: TrainOptions,
    context: LoadContext,
    stored: StoredSplit | None = None,
    *,
    benchmark: bool,
) -> tuple[Splits, dict[str, str]]:
    """Make and check a run's three splits, and return them with the related sets' fingerprint.

    A resumed run gives its `stored` split, and gets the same images back.
    """
    rules = SplitRules(
        options.benchmark_seed, options.keep_together, options.split_by, options.groups, benchmark
    )
    check_trainable(found["train"])
    divided, prints = divide(found, rules, context, stored)
    splits = complete(divided, rules.seed, context)
    if "test" in found and not rules.keep_together:  # It stays whole, with any copies in it.
        ids = splits.train.ids
        copies = np.isin(splits.test.ids, ids[ids != 0]).any(1)
        splits = replace(splits, test=marked_as_leaked(splits.test, np.asarray(copies)))
    return splits, prints


def divide(
    found: Mapping[str, Split],
    rules: SplitRules,
    context: LoadContext,
    stored: StoredSplit | None = None,
) -> tuple[dict[str, Split], dict[str, str]]:
    """Assign each image to a split. Return the splits and the related sets' fingerprint."""
    # The benchmark's cut never changes, so it needs no record.
    if stored is None or not rules.keep_together or not stored.applies_to(found):
        return _derive(found, rules, context)
    trial = LoadContext(context.options)
    splits, cut = stored.restore(
        found,
        derive=lambda: _derive(found, rules, trial)[0],
        annotate=lambda split: split if rules.split_by else with_related(split, rules.groups),
    )
    if cut is None:
        context.choices += trial.choices
        context.problems += trial.problems
    else:
        context.choices.append("The run keeps the splits that it recorded when it began.")
        if "test" in cut:
            splits["test"] = _with_recorded_leaks(splits["test"], splits["train"])
    return splits, {name: value for name, value in stored.fingerprints.items() if name == "related"}


def _derive(
    found: Mapping[str, Split], rules: SplitRules, context: LoadContext
) -> tuple[dict[str, Split], dict[str, str]]:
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


def _with_recorded_leaks(test: Split, train: Split) -> Split:
    """Mark the test images of a recorded split that are now known to be related to training."""
    leaked = np.zeros(len(test), bool)
    for name in test.columns.keys() & {RELATED, LARGE}:
        leaked |= np.isin(test.columns[name], train.columns[name]) & (test.columns[name] != "")
    return marked_as_leaked(with_large_sets_as_units(test), leaked)
