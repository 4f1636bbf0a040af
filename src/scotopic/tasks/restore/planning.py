"""Plan a restoration run: read and split its data, and resolve the options that depend on it."""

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
from scotopic.errors import counted
from scotopic.evaluation.slices import asked_slicings
from scotopic.methods.registry import AUTO, method_class, needs_data_groups
from scotopic.options.checks import Options
from scotopic.options.data import NONE, data_options
from scotopic.options.noise import SENSOR, corruption_names
from scotopic.options.train import TrainOptions
from scotopic.planning.noise import check_shape, note_suite, resolve_sensor_options
from scotopic.planning.plan import Plan, check_has_train, describe_data, run_fingerprints
from scotopic.planning.recipes import TrainingData, resolve
from scotopic.runs.results import RunFacts
from scotopic.runs.splits import NO_RECORD, ImageRecord, write_splits
from scotopic.tasks.restore.data.masks import with_masks
from scotopic.tasks.restore.data.pairs import Pairs
from scotopic.tasks.restore.data.patches import Patches, patch_counts
from scotopic.tasks.restore.data.sources import list_like_run, list_pairs, read_pairs
from scotopic.tasks.restore.data.splitting import prepare_splits, shared_with_training
from scotopic.tasks.restore.data.white_levels import with_inferred_white_levels
from scotopic.tasks.restore.data_options import (
    brightness_for,
    describe_noise,
    source_options,
    start_options,
    with_neighbours,
)
from scotopic.tasks.restore.model import Restorer
from scotopic.tasks.restore.noisy.profiles import NOISE_LEVEL_COLUMN, with_noise_levels
from scotopic.tasks.restore.noisy.results import write_estimates
from scotopic.tasks.restore.noisy.scoring import NoisyEvalSet
from scotopic.tasks.restore.noisy.splitting import noisy_splits, without_blanks
from scotopic.tasks.restore.recipe import LEAST_PATCH, PATCH, RECIPE
from scotopic.tasks.restore.results import write_results
from scotopic.tasks.restore.scoring import PairEvalSet
from scotopic.tasks.restore.workload import Restoration
from scotopic.training.distributed.cluster import Cluster
from scotopic.training.epoch_selection import selection_notes

# Larger images are cropped to these sides for validation, and for scores that are estimated without
# targets.
_VALIDATED_SIDE, ESTIMATED_SIDE = 512, 512
_FRAMES_FOR_NOISE, _SIDE_FOR_NOISE = 64, 1024


class RestorerPlan(Plan[Pairs, PairEvalSet]):
    """The resolved options and the data splits of a restoration run, ready for training."""

    @property
    def holds_out(self) -> bool:
        """Return whether the test images are held out from training."""
        return self.description.get("tested_on") != "training images"

    def headline(self) -> str:
        """Describe the length of the run and its patch size in a few words."""
        side = self.options.patch_size
        return f"{counted(self.options.epochs, 'epoch')}, on patches of {side}×{side} pixels"

    def write_splits(self, folder: Path) -> None:
        """Record the images of each split in `folder`, or only `train` if none are held out."""
        if self.holds_out:
            super().write_splits(folder)
        else:
            write_splits(folder, {"train": self.train})

    def workload(self) -> Restoration:
        """Build the object that gives the trainer its model, batches and validation."""
        return Restoration(self.options, self.train, self.val)

    def write_results(self, folder: Path, model: nn.Module, facts: RunFacts) -> None:
        """Score `model` on the test split, and write the results and the report to `folder`."""
        assert isinstance(model, Restorer)
        slices = asked_slicings(self.test.split, self.options.report_by)
        if isinstance(self.test, NoisyEvalSet):
            write_estimates(folder, model, self.test, slices, facts)
        else:
            write_results(folder, model, self.test, slices, facts)

    def check_test(self, test: Options) -> dict[str, str]:
        """Check that a further test set can be read, and return its fingerprints by split.

        `test` holds that set's options. The result is empty if they name no data.
        """
        if "data" not in test:
            return {}
        listings, context = list_like_run(test["data"], test, self.options.flat())
        return fingerprints(read_pairs(listings, context, self.train.shape[0]))


def plan(
    data: Data,
    given: Options,
    progress: bool = False,
    cluster: Cluster | None = None,
    stored: ImageRecord = NO_RECORD,
) -> RestorerPlan:
    """Read and split `data`, resolve every training option, and return the plan of the run.

    Args:
        data: A path, or arrays or datasets from Python.
        given: The options that the user gave.
        progress: Whether to show a progress bar while reading.
        cluster: Accepted because every task's planner takes it. It is not used here.
        stored: The splits that an existing run recorded, which are then reused.
    """
    context = LoadContext(data_options(given), progress)
    layout, listings = list_pairs(data, context)
    check_has_train(layout, listings)
    original_splits = read_pairs(listings, context)
    given = {
        **start_options(given),
        **source_options(original_splits["train"], given, context),
        **given,
    }
    if given["noisy"]:
        original_splits = {name: with_masks(pairs) for name, pairs in original_splits.items()}
        describe_noise(original_splits["train"], given, context)
    original_splits = with_neighbours(original_splits, given, context)
    given["neighbours"] = original_splits["train"].depth // 2
    if (
        given["noisy"]
        and _needs_groups(given)
        and not groups.group_columns(given.get("group"), original_splits["train"], context)
    ):
        given.setdefault("group", (NOISE_LEVEL_COLUMN,))
    original_splits = {
        name: with_measured_groups(pairs, given.get("group"))
        for name, pairs in original_splits.items()
    }
    if by := groups.group_columns(given.get("group"), original_splits["train"], context):
        given["group"] = by
    _, height, width = original_splits["train"].shape
    if given["corruption"] != NONE:
        given.setdefault("ladder", ladder_for(height, width))
    given.setdefault("patch_size", min(PATCH, max(LEAST_PATCH, height, width)))
    options = resolve(RECIPE, given)
    splits, tested_on = _splits(original_splits, options, context, stored)
    assignment = SplitAssignment.of(original_splits, splits)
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
    description = describe_data(data, train.shape, splits, options)
    description["paired"] = train.paired
    if tested_on:
        description["tested_on"] = tested_on
    description["seen"] = list(suite.corrupters) if suite and options.degrade else []
    description["training_groups"] = Patches(train, options).group_names
    notes = context.notes + selection_notes(val, options)
    # This rejects an unknown column before training starts.
    asked_slicings(test.split, options.report_by)
    data_fingerprints = run_fingerprints(original_splits, options)
    return RestorerPlan(
        options, train, val, test, data_fingerprints, description, notes, assignment=assignment
    )


def _needs_groups(given: Options) -> bool:
    """Return whether the chosen method needs groups and the user has not given `--group`."""
    method = given.get("method", AUTO)
    return "group" not in given and method != AUTO and needs_data_groups(method_class(method))


def with_measured_groups(pairs: Pairs, by: Sequence[str] | None) -> Pairs:
    """Add a column of measured noise levels to `pairs`, if they are to be grouped by it.

    `by` names the group columns. A column of that name in the user's own data is kept.
    """
    return (
        with_noise_levels(pairs)
        if NOISE_LEVEL_COLUMN in (by or ()) and not groups.has_column(pairs, NOISE_LEVEL_COLUMN)
        else pairs
    )


def _splits(
    original_splits: dict[str, Pairs],
    options: TrainOptions,
    context: LoadContext,
    stored: ImageRecord,
) -> tuple[dict[str, Pairs], str]:
    """Make the train, validation and test splits, and return them with a label for any overlap.

    The label is "training images", "training scenes" or "training stacks" if the test split shares
    those with training, and otherwise "".
    """
    seed, together = options.benchmark_seed, options.keep_together
    if options.noisy:
        splits, held_out = noisy_splits(
            original_splits,
            seed,
            context,
            together=together,
            repeats=bool(options.repeats),
            stored=stored,
        )
        splits = with_inferred_white_levels(splits, context, shared=False)
        if not held_out:
            return splits, "training images"
    else:
        shared = bool(options.noisy_targets)
        splits = prepare_splits(
            original_splits, seed, context, together=together, shared_white=shared, stored=stored
        )
    return splits, "" if "test" in original_splits else shared_with_training(splits)


def sensor_for(pairs: Pairs, options: Options, context: LoadContext) -> Options:
    """Return the options of the simulated sensor, measuring missing ones on `pairs`.

    The result is empty unless the corruption includes the sensor model.
    """
    if SENSOR not in corruption_names(options["corruption"]):
        return {}
    return resolve_sensor_options(
        options, lambda: frames_for_noise(pairs), 1, context.choices.append
    )


def frames_for_noise(pairs: Pairs) -> list[torch.Tensor]:
    """Return an evenly spaced sample of the inputs [C, H, W], on which to measure the noise.

    Large images are cropped centrally. The black level is subtracted, and the values are clipped to
    0..1.
    """
    sample = torch.arange(0, len(pairs), max(1, len(pairs) // _FRAMES_FOR_NOISE)).split(1)
    return [pairs.lit(pairs.images(ids, _SIDE_FOR_NOISE)[0][0])[0] for ids in sample]


def checked_suite(options: Options, splits: list[Pairs], context: LoadContext) -> Suite | None:
    """Build the suite of corruptions that `options` name, or return None if they name none.

    The corruptions are checked against the smallest size that they will get: that of a patch, or of
    the smallest image in `splits`.
    """
    channels, *sides = (
        torch.cat([torch.from_numpy(split.shapes) for split in splits]).amin(0).tolist()
    )
    shape = (channels, *(min(side, options.get("patch_size", side)) for side in sides))
    check_shape({"ladder": None, **options}, shape)
    suite = suite_for(options, shape)
    note_suite(suite, options, context)
    return suite
