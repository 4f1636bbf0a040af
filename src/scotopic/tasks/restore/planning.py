"""Read a restoring run's data, and settle the options that depend on it."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import nn

from scotopic.corruptions.base import ladder_for
from scotopic.corruptions.suite import Suite, suite_for
from scotopic.data.context import LoadContext
from scotopic.data.datasets import groups
from scotopic.data.datasets.dataset import fingerprints
from scotopic.data.datasets.layouts import Data
from scotopic.data.splits.assignment import SplitAssignment
from scotopic.data.splits.source_columns import warn_of_shared_sources
from scotopic.evaluation.slices import asked_slicings
from scotopic.methods.registry import AUTO, method_class, needs_the_datas_groups
from scotopic.options.checks import Options
from scotopic.options.data import NONE, data_options
from scotopic.options.noise import SENSOR, named
from scotopic.options.train import TrainOptions
from scotopic.planning.noise import check_shape, note_suite, settled_sensor
from scotopic.planning.plan import Plan, check_has_train, described, run_fingerprints
from scotopic.planning.recipes import TrainingData, resolve
from scotopic.runs.results import Facts
from scotopic.runs.splits import NO_RECORD, ImageRecord, write_splits
from scotopic.tasks.restore.data.masks import with_masks
from scotopic.tasks.restore.data.pairs import Pairs
from scotopic.tasks.restore.data.patches import Patches, patch_counts
from scotopic.tasks.restore.data.sources import list_pairs, pairs_like, read_pairs
from scotopic.tasks.restore.data.splitting import prepare_splits, shared_with_training
from scotopic.tasks.restore.data.white import with_own_white
from scotopic.tasks.restore.kinds import (
    brightness_for,
    describe_noise,
    source_options,
    start_options,
    with_neighbours,
)
from scotopic.tasks.restore.model import Restorer
from scotopic.tasks.restore.noisy.profiles import LEVEL, with_levels
from scotopic.tasks.restore.noisy.results import write_estimates
from scotopic.tasks.restore.noisy.scoring import NoisyEvalSet
from scotopic.tasks.restore.noisy.splitting import noisy_splits, without_blanks
from scotopic.tasks.restore.recipe import LEAST_PATCH, PATCH, RECIPE
from scotopic.tasks.restore.results import write_results
from scotopic.tasks.restore.scoring import PairEvalSet
from scotopic.tasks.restore.workload import Restoration
from scotopic.training.distributed.cluster import Cluster
from scotopic.training.epoch_selection import selection_notes

_VALIDATED_SIDE, ESTIMATED_SIDE = 512, 512
_FRAMES_FOR_NOISE, _SIDE_FOR_NOISE = 64, 1024


class RestorerPlan(Plan[Pairs, PairEvalSet]):
    @property
    def holds_out(self) -> bool:
        return self.description.get("tested_on") != "training images"

    def headline(self) -> str:
        side = self.options.patch_size
        return f"{self.options.epochs} epochs, on patches of {side}×{side} pixels"

    def write_splits(self, folder: Path) -> None:
        if self.holds_out:
            super().write_splits(folder)
        else:
            write_splits(folder, {"train": self.train})

    def workload(self) -> Restoration:
        return Restoration(self.options, self.train, self.val)

    def write_results(self, folder: Path, model: nn.Module, facts: Facts) -> None:
        assert isinstance(model, Restorer)
        slices = asked_slicings(self.test.split, self.options.report_by)
        if isinstance(self.test, NoisyEvalSet):
            write_estimates(folder, model, self.test, slices, facts)
        else:
            write_results(folder, model, self.test, slices, facts)

    def check_test(self, test: Options) -> dict[str, str]:
        if "data" not in test:
            return {}
        listings, context = pairs_like(test["data"], test, self.options.flat())
        return fingerprints(read_pairs(listings, context, self.train.shape[0]))


def plan(
    data: Data,
    given: Options,
    progress: bool = False,
    cluster: Cluster | None = None,
    stored: ImageRecord = NO_RECORD,
) -> RestorerPlan:
    context = LoadContext(data_options(given), progress)
    layout, listings = list_pairs(data, context)
    check_has_train(layout, listings)
    found = read_pairs(listings, context)
    given = {**start_options(given), **source_options(found["train"], given, context), **given}
    if given["noisy"]:
        found = {name: with_masks(pairs) for name, pairs in found.items()}
        describe_noise(found["train"], given, context)
    found = with_neighbours(found, given, context)
    given["neighbours"] = found["train"].depth // 2
    if (
        given["noisy"]
        and _needs_groups(given)
        and not groups.group_columns(given.get("group"), found["train"], context)
    ):
        given.setdefault("group", (LEVEL,))
    found = {name: with_measured_groups(pairs, given.get("group")) for name, pairs in found.items()}
    if by := groups.group_columns(given.get("group"), found["train"], context):
        given["group"] = by
    _, height, width = found["train"].shape
    if given["corruption"] != NONE:
        given.setdefault("ladder", ladder_for(height, width))
    given.setdefault("patch_size", min(PATCH, max(LEAST_PATCH, height, width)))
    options = resolve(RECIPE, given)
    splits, tested_on = _splits(found, options, context, stored)
    assignment = SplitAssignment.of(found, splits)
    if options.noisy:
        splits |= {name: without_blanks(splits[name]) for name in ("val", "test")}
    train = splits["train"]
    if options.keep_together and tested_on != "training images":
        conditions = *options.groups, *(options.report_by or ())
        warn_of_shared_sources(train, splits["test"], conditions, context)
    given["brightness"] = brightness_for(train, given, context)
    patches = int(patch_counts(train, given["patch_size"]).sum())
    given |= sensor_for(train, given, context)
    options = resolve(RECIPE, given, TrainingData(patches, given["patch_size"] ** 2))
    suite = checked_suite(options.flat(), [*splits.values()], context)
    val, test = (
        (NoisyEvalSet if options.noisy else PairEvalSet)(
            splits[name],
            suite,
            options.benchmark_seed,
            name,
            options.groups,
            options.split_by,
            longest,
        )
        for name, longest in (
            ("val", _VALIDATED_SIDE // (1 + bool(options.noisy))),
            ("test", ESTIMATED_SIDE if options.noisy else None),
        )
    )
    description = described(data, train.shape, splits, options)
    description["paired"] = train.paired
    if tested_on:
        description["tested_on"] = tested_on
    description["seen"] = list(suite.corrupters) if suite and options.degrade else []
    description["training_groups"] = Patches(train, options).group_names
    notes = context.notes + selection_notes(val, options)
    asked_slicings(test.split, options.report_by)  # A wrong name is refused before training.
    prints = run_fingerprints(found, options)
    return RestorerPlan(
        options, train, val, test, prints, description, notes, assignment=assignment
    )


def _needs_groups(given: Options) -> bool:
    method = given.get("method", AUTO)
    return "group" not in given and method != AUTO and needs_the_datas_groups(method_class(method))


def with_measured_groups(pairs: Pairs, by: Sequence[str] | None) -> Pairs:
    """With the measured noise levels, if the groups need them and the data has no such column."""
    return (
        with_levels(pairs) if LEVEL in (by or ()) and not groups.has_column(pairs, LEVEL) else pairs
    )


def _splits(
    found: dict[str, Pairs], options: TrainOptions, context: LoadContext, stored: ImageRecord
) -> tuple[dict[str, Pairs], str]:
    """Make the splits, and say what the test images are if they are no new scenes."""
    seed, together = options.benchmark_seed, options.keep_together
    if options.noisy:
        splits, held_out = noisy_splits(
            found, seed, context, together=together, repeats=bool(options.repeats), stored=stored
        )
        splits = with_own_white(splits, context, shared=False)
        if not held_out:
            return splits, "training images"
    else:
        shared = bool(options.noisy_targets)
        splits = prepare_splits(
            found, seed, context, together=together, shared_white=shared, stored=stored
        )
    return splits, "" if "test" in found else shared_with_training(splits)


def sensor_for(pairs: Pairs, options: Options, context: LoadContext) -> Options:
    """Resolve the sensor's options for `pairs`. There are none unless the sensor is simulated."""
    if SENSOR not in named(options["corruption"]):
        return {}
    return settled_sensor(options, lambda: frames_for_noise(pairs), 1, context.choices.append)


def frames_for_noise(pairs: Pairs) -> list[torch.Tensor]:
    """An even sample of the inputs."""
    sample = torch.arange(0, len(pairs), max(1, len(pairs) // _FRAMES_FOR_NOISE)).split(1)
    return [pairs.lit(pairs.images(ids, _SIDE_FOR_NOISE)[0][0])[0] for ids in sample]


def checked_suite(options: Options, splits: list[Pairs], context: LoadContext) -> Suite | None:
    """Of the corruptions that can take the patches and the smallest of the images."""
    channels, *sides = torch.cat([torch.from_numpy(one.shapes) for one in splits]).amin(0).tolist()
    shape = (channels, *(min(side, options.get("patch_size", side)) for side in sides))
    check_shape({"ladder": None, **options}, shape)
    suite = suite_for(options, shape)
    note_suite(suite, options, context)
    return suite
