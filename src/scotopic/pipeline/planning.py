"""Plan a run with one target per image: read and split the data, and resolve the options."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from torch import nn

from scotopic.corruptions.base import ladder_for
from scotopic.corruptions.suite import suite_for
from scotopic.data.context import LoadContext
from scotopic.data.datasets import groups
from scotopic.data.datasets.annotations.cropping import Cropping, cropping_in
from scotopic.data.datasets.dataset import ImageDataset, fingerprints
from scotopic.data.datasets.layouts import Data
from scotopic.data.datasets.layouts.listing import Listing
from scotopic.data.datasets.problems import note_similar_names
from scotopic.data.datasets.sources import Source
from scotopic.data.inputs.unlabelled import read_unlabelled, unlabelled_rows
from scotopic.data.io.images import FileImages
from scotopic.data.names import SPLITS
from scotopic.data.pixels.arrays import Shape
from scotopic.data.splits.holdout import ranks_in_class
from scotopic.data.splits.large_sets import count_not_held_out
from scotopic.data.splits.missing import Splits
from scotopic.data.splits.seen import SeenImages
from scotopic.errors import abbreviated_list
from scotopic.evaluation.findings import Findings
from scotopic.evaluation.image_eval_set import ImageEvalSet
from scotopic.evaluation.scores import S
from scotopic.evaluation.slices import Slicing, slicings
from scotopic.methods.registry import AUTO, method_class, needs_data_groups
from scotopic.methods.staged import Staged
from scotopic.options.checks import Options
from scotopic.options.data import NONE, data_options
from scotopic.options.models import default_model
from scotopic.options.noise import NIGHT, corruption_names, default_corruption, is_benchmark
from scotopic.options.train import TrainOptions
from scotopic.pipeline.dividing import make_splits, must_keep_together
from scotopic.pipeline.evaluate import list_with_run_options
from scotopic.pipeline.image_task import ImageTask, OptionSelectionInputs, TrainingInputs
from scotopic.pipeline.night_camera import describe_fit, fitted_camera
from scotopic.pipeline.recipe import TINY_GROUP
from scotopic.pipeline.results import note_resizing, note_units, write_findings
from scotopic.pipeline.workload import ImageWorkload, trains_on_cached_features
from scotopic.planning.earlier_probe import earlier_probe
from scotopic.planning.noise import (
    check_shape,
    noise_options_from_manifest,
    note_own_darkness,
    note_suite,
    sensor_of,
)
from scotopic.planning.plan import Plan, check_has_train, describe_data, run_fingerprints
from scotopic.planning.recipes import TrainingData, resolve
from scotopic.runs.results import DataDescription, RunFacts
from scotopic.runs.splits import NO_RECORD, ImageRecord
from scotopic.training.distributed.cluster import Cluster
from scotopic.training.epoch_selection import selection_notes
from scotopic.training.image_batches import group_names, seen_corruptions, training_counts
from scotopic.training.probe.features import FeatureCache

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ImagePlan(Plan[ImageDataset, ImageEvalSet[S]]):
    """The final options and the splits of a run with one target per image."""

    task: ImageTask[S]
    classes: tuple[str, ...]  # In the data's own order.
    slices: Mapping[str, Slicing]
    unlabelled: ImageDataset | None
    cache: FeatureCache  # Backbone features that were computed while choosing the network.

    def headline(self) -> str:
        """Return the line that describes the targets, such as the classes, before training."""
        return self.task.describe(self.train)

    def workload(self) -> ImageWorkload[S]:
        """Build the object that supplies the trainer with batches, the model and validation."""
        data = self.train, self.classes, self.val, self.unlabelled, self.cache
        return self.task.workload(TrainingInputs(self.options, *data, "val" in self.fingerprints))

    def images_seen(self) -> SeenImages:
        """Return the record of the images that the run sees, including the unlabelled ones."""
        seen, frames = super().images_seen(), self.unlabelled
        return replace(seen, trained=np.union1d(seen.trained, frames.ids)) if frames else seen

    def write_results(self, folder: Path, model: nn.Module, facts: RunFacts) -> None:
        """Score `model` on the test images, and write the results and the report to `folder`."""
        findings = Findings.of_run(model, self.test, self.slices, self.options)
        write_findings(self.task, folder, findings, facts)

    def scored_on(self, val: ImageDataset, test: ImageDataset) -> Self:
        """Return a copy of the plan with other held-out images, and with slices to match `test`."""
        slices = slicings(test, self.options.report_by)
        return replace(super().scored_on(val, test), slices=slices)

    def check_test(self, test: Options) -> dict[str, str]:
        """Validate `test`, the options of an extra test set of a comparison (`[tests.NAME]`).

        Its `data` is read, and its `group` columns must exist. Return the fingerprints of that
        data, or an empty dictionary if it uses the run's own test images.
        """
        datasets = {"test": self.test.split}
        if "data" in test:
            source = list_with_run_options(test["data"], test, self.options.flat())
            datasets = replace(source, with_targets=self.task.with_targets).read(self.train.shape)
        groups.group_columns(test.get("group"), list(datasets.values())[-1], LoadContext())
        return fingerprints(datasets) if "data" in test else {}


def plan(
    task: ImageTask[S],
    data: Data,
    given: Options,
    progress: bool = False,
    cluster: Cluster | None = None,
    stored: ImageRecord = NO_RECORD,
) -> ImagePlan[S]:
    """Read and split the data, resolve every option, and return the plan of the run.

    `given` holds the user's options, and `progress` shows progress bars. A resumed run passes the
    record of its images as `stored`, and gets the same splits again.
    """
    given = {**task.inherited_options(data, given), **given}
    context = LoadContext(data_options(given), progress, unlabelled=given.get("unlabelled", ()))
    source = replace(Source.of(data, context), with_targets=task.with_targets)
    check_has_train(source.layout, source.listings)
    listing, shape = source.listings["train"], source.suggested_shape()
    requested = noise_options_from_manifest(listing, given, context) | dict(given)
    task.check_listing(listing, shape, requested)
    paths = requested.get("unlabelled", ())
    rows = unlabelled_rows(paths, source.listings, _cropping(listing) if paths else None, context)
    values = {**_options_from_listing(source, shape, requested), **task.defaults, **requested}
    options = resolve(task.recipe, values, TrainingData(dark=groups.has_severities(listing)))
    if options.degrade and "degrade" not in requested and requested.get("method", AUTO) != AUTO:
        log.info("%s needs groups and has none, so --degrade is on.", options.method)
    if options.split_by:
        groups.check_column(listing, options.split_by, "--split-by")
    check_shape(options.flat(), shape)
    datasets = source.keeping_proportions().read(shape)
    resized = note_resizing(datasets, context)
    data_fingerprints = run_fingerprints(datasets, options)
    benchmark = is_benchmark(requested) and not options.keep_together
    if benchmark and "keep_together" not in requested and must_keep_together(datasets, options):
        context.choices.append("Many images are related, so the splits are not the benchmark's.")
        values["keep_together"], options = True, replace(options, keep_together=True)
    task.check_training(datasets["train"])
    splits, assignment, related = make_splits(
        datasets, options, context, stored, benchmark=benchmark
    )
    data_fingerprints |= related
    values["white_level"] = options.white_level or splits.white_level
    values |= sensor_of(splits.train, options.flat(), context)
    frames = read_unlabelled(rows, {name: getattr(splits, name) for name in SPLITS}, context)
    data_fingerprints |= fingerprints({"unlabelled": frames}) if frames else {}
    # This follows the sensor's estimate, so that the noise in the held-out images does not depend
    # on --per-class.
    if options.per_class:
        ranks, _ = ranks_in_class(splits.train.labels, options.benchmark_seed, "per class")
        splits = replace(splits, train=splits.train.subset(ranks < options.per_class))
    cache = FeatureCache()
    facts = _training_facts(splits, options.groups, requested)
    options = task.select_options(
        OptionSelectionInputs(
            requested, values, facts, splits, context, cluster or Cluster(), cache
        )
    )
    options = (
        _with_fitted_night_camera(options, splits.train, frames, context) if frames else options
    )
    suite = suite_for(options.flat(), shape)
    note_suite(suite, options.flat(), context)
    if suite and options.degrade:
        note_own_darkness(splits.train, suite, context)
    val, test = (
        ImageEvalSet(
            split,
            # Corrupting the validation images would double the time of a run that trains on cached
            # features.
            None if name == "val" and trains_on_cached_features(options) else suite,
            options.benchmark_seed,
            name,
            groups.scoring_columns(split, options.groups),
            groups.split_unit_column(split, options.split_by),
            scorer=task.scorer,
        )
        for name, split in (("val", splits.val), ("test", splits.test))
    )
    note_units(test, context)
    description = _description(data, splits, options, resized)
    if options.groups:
        note_similar_names(description["groups"], "groups", context)
        _warn_of_tiny_groups(description["groups"], options, context)
        _note_unmatched_groups(description["groups"], (val, test), context)
    notes = context.notes + selection_notes(val, options)
    slices = slicings(test.split, options.report_by)
    return ImagePlan(
        options,
        splits.train,
        val,
        test,
        data_fingerprints,
        description,
        notes,
        task,
        listing.classes if splits.train.numbers is None else splits.train.classes,
        slices,
        frames,
        cache,
        assignment=assignment,
    )


def _cropping(listing: Listing) -> Cropping | None:
    """Return how the listed images are cropped to bounding boxes, or None if they are not."""
    images = listing.images
    return cropping_in(images.files, images.axes) if isinstance(images, FileImages) else None


def _with_fitted_night_camera(
    options: TrainOptions, train: ImageDataset, frames: ImageDataset, context: LoadContext
) -> TrainOptions:
    """Return `options` with `night_camera` fitted to the unlabelled `frames`, if possible.

    Nothing changes if it is already set, if the corruption is not `night`, or if too few frames are
    dark.
    """
    if options.night_camera or NIGHT not in corruption_names(options.corruption):
        return options
    if not (fit := fitted_camera(train, frames, robust=bool(options.robust_light))):
        context.choices.append("Too few unlabelled frames are dark to fit the simulated night.")
        return options
    context.choices.append(describe_fit(train, *fit))
    return replace(options, night_camera=fit[0])


def _training_facts(splits: Splits, by: Sequence[str], requested: Options) -> TrainingData:
    """Collect the facts about the training split on which the default options depend."""
    train = splits.train
    sizes = groups.grouping(train, by).counts().values() if by else ()
    dark, pixels = groups.has_severities(train), train.shape[1] * train.shape[2]
    probe = earlier_probe(splits, requested.get("weights"))
    return TrainingData(len(train), pixels, sizes, dark, is_benchmark(requested), bool(by), probe)


def _options_from_listing(source: Source, shape: Shape, given: Options) -> Options:
    """Return the options that the listing of the data suggests, before any image is decoded."""
    _, height, width = shape
    suggested: dict[str, str | bool | tuple[str, ...]] = {
        "image_size": f"{width}x{height}",
        "model": default_model(shape, given),
        "corruption": default_corruption(given),
        "keep_together": not is_benchmark(given),
    }
    if given.get("corruption") != NONE:
        suggested["ladder"] = ladder_for(height, width)
    if split_by := source.context.options.split_by:
        suggested["split_by"] = split_by
    if by := groups.group_columns(given.get("group"), source.listings["train"], source.context):
        suggested["group"] = by
    return suggested


def _description(
    data: Data, splits: Splits, options: TrainOptions, resized: int
) -> DataDescription:
    """Return the `data` entry of `results.json`. `resized` is the number of resized images."""
    description: DataDescription = {
        **describe_data(data, splits.train.shape, vars(splits), options),
        "classes": splits.train.classes,
        "class_counts": splits.train.counts(),
        "seen": seen_corruptions(splits.train, options),
        "training_counts": training_counts(splits.train, options),
        "training_groups": _training_groups(splits.train, options),
    }
    if leaked := count_not_held_out(splits.test):
        description["not_held_out"] = leaked
    description["resized_before_corruption"] = resized
    return description


def _training_groups(train: ImageDataset, options: TrainOptions) -> tuple[str, ...]:
    """Return the names of the groups that the method's group weights refer to.

    A two-stage method infers its own groups, so the result is empty for it.
    """
    return () if issubclass(method_class(options.method), Staged) else group_names(train, options)


def _warn_of_tiny_groups(
    group_sizes: Mapping[str, int], options: TrainOptions, context: LoadContext
) -> None:
    """Warn about groups that are much smaller than the largest, if the method weights groups."""
    min_size = min(TINY_GROUP, max(group_sizes.values()) / TINY_GROUP)
    tiny = [f"{name} ({count})" for name, count in group_sizes.items() if count < min_size]
    if tiny and needs_data_groups(method_class(options.method)):
        context.note(
            "tiny group",
            f"{options.method} gives a group of a few images as much weight as a large one: "
            f"{abbreviated_list(tiny)}.",
            "That can cost accuracy everywhere. Merge such groups, or give --group none.",
        )


def _note_unmatched_groups(
    group_sizes: Mapping[str, int], eval_sets: Sequence[ImageEvalSet[S]], context: LoadContext
) -> None:
    """Note the groups that occur only in training, or only in validation or testing."""
    for eval_set, title in zip(eval_sets, ("validation", "test"), strict=True):
        names = eval_set.groups.names if eval_set.groups else ()
        if absent := [name for name in group_sizes if name not in names]:
            message = f"These groups have no {title} images: {abbreviated_list(absent)}."
            context.note(
                "absent group", message, "Add some to have those groups scored.", harmless=True
            )
        if unseen := [name for name in names if name not in group_sizes]:
            context.choices.append(
                f"These {title} groups were never trained on: {abbreviated_list(unseen)}."
            )
