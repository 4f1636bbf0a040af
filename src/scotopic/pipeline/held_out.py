"""Select the images to test a trained model on, and those on which to choose its threshold."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from scotopic.data.context import LoadContext, read_with_inherited_options
from scotopic.data.datasets.dataset import ImageDataset
from scotopic.data.datasets.layouts import Data
from scotopic.data.datasets.sources import Source
from scotopic.data.names import sorted_names
from scotopic.data.splits.large_sets import marked_as_leaked
from scotopic.data.splits.seen import SeenImages
from scotopic.errors import InputError, abbreviated_list
from scotopic.evaluation.evaluated_model import EvaluatedModel, evaluated_saved
from scotopic.evaluation.held_out import TrainingHistory, select_test_images
from scotopic.evaluation.scores import S
from scotopic.models.config import ModelConfig
from scotopic.options.data import NONE, data_options
from scotopic.options.evaluate import NUMBERS
from scotopic.pipeline.dividing import SplitRules, divide
from scotopic.pipeline.image_task import ImageTask
from scotopic.runs.legacy.reading import reading_as, with_present_crops
from scotopic.runs.models import SavedModel


def held_out(
    source: Source, evaluated: EvaluatedModel, *, validation: bool
) -> tuple[ImageDataset, ImageDataset | None]:
    """Read from `source` the images on which to test the model, leaving out those it trained on.

    Return them with further held-out images, on which a decision threshold can be chosen. Those are
    None if there are none. `validation` says that the caller needs them; without it, they are not
    read from data that has a test split.
    """
    source, shape = replace(source, proportions=evaluated.proportions), evaluated.shape
    last_split, is_scotopic_model = list(source.listings)[-1], bool(evaluated.training)
    split_names = [last_split]
    if last_split == "test" and validation:
        split_names = [name for name in source.listings if is_scotopic_model or name != "train"][
            -2:
        ]
    datasets = source.read(
        shape, *([] if is_scotopic_model and last_split != "test" else split_names)
    )
    if last_split == "test":
        datasets["test"] = _with_class_names(datasets["test"], source, evaluated)

    test, val = select_test_images(
        datasets, training_of(evaluated, source), source.context.choices.append
    )
    seen = evaluated.images.seen
    # A given test split keeps its duplicates of training images, which are only marked.
    if last_split == "test" and seen:
        test = marked_as_leaked(test, seen.is_known(test))
    # The model was fitted to its validation images, so only other images can choose a threshold.
    if val and evaluated.fitted_validation:
        others = ~seen.is_known(val) if seen else np.full(len(val), "val" in datasets)
        val = val.where(others) or None
    return test, val


def training_of(evaluated: EvaluatedModel, given: Source) -> TrainingHistory[ImageDataset]:
    """Return the record of the model's training data, with functions to read and split it again.

    `given` is the data being evaluated. The record's `read` function reads that when it is passed
    None in place of a path.
    """

    def read(path: str | None) -> dict[str, ImageDataset]:
        context = LoadContext(data_options(evaluated.data_options))
        with reading_as(evaluated.record.first_format):
            source = given if path is None else Source.of(path, context)
        source = replace(source, proportions=evaluated.proportions, with_targets=given.with_targets)
        return source.read(evaluated.shape)

    cut = partial(_recover_run_splits, evaluated=evaluated)
    keep_together = bool(evaluated.training.get("keep_together"))
    return TrainingHistory(
        evaluated.images,
        evaluated.record,
        evaluated.hashes,
        evaluated.data_options,
        keep_together,
        cut,
        read,
    )


def images_seen(
    task: ImageTask[S], saved: SavedModel[ModelConfig], data: Data
) -> SeenImages | None:
    """Return the record of the images that a saved model has seen, or None if it is unknown.

    This serves a new run on `data` that starts from the model, and must not be tested on those
    images.
    """
    evaluated = evaluated_saved(saved)

    def listed() -> Source:
        source = read_with_inherited_options(
            saved.data_options, {}, lambda context: Source.of(data, context)
        )
        return replace(source, proportions=evaluated.proportions, with_targets=task.with_targets)

    seen = saved.images.seen or training_of(evaluated, listed()).seen_before_fine_tuning()
    return seen and with_present_crops(seen, listed, saved.record.first_format, evaluated.shape)


def _with_class_names(
    split: ImageDataset, source: Source, evaluated: EvaluatedModel
) -> ImageDataset:
    """Return `split` with the model's class names in place of purely numeric labels.

    CIFAR numbers its classes in alphabetical order, and its corrupted versions give only the
    numbers.
    """
    numbers = tuple(map(str, range(len(evaluated.classes))))
    unnamed = source.listings["test"].unnamed and split.classes == numbers
    if not unnamed or set(evaluated.classes) == set(numbers):
        return split
    names = tuple(evaluated.given_classes or evaluated.classes)
    if not evaluated.training and names != sorted_names(names):
        raise InputError(
            "The labels are numbers, which may follow the order of --classes or the alphabet. "
            f"If they are the outputs' places, give --classes {NUMBERS}; otherwise give it each "
            "output's number among the labels, such as 2 0 1."
        )

    add_note = source.context.choices.append
    add_note(f"The labels from 0 are taken as the model's classes: {abbreviated_list(names)}.")
    return replace(split, classes=names)


def _recover_run_splits(
    datasets: Mapping[str, ImageDataset], evaluated: EvaluatedModel
) -> dict[str, ImageDataset] | None:
    """Find the run's splits in its training data. Return None if they cannot be identified."""
    options, stored = evaluated.data_options, evaluated.images
    groups = [name for name in options.get("group") or () if name != NONE]
    keep_together = bool(evaluated.training.get("keep_together"))
    rules = SplitRules(
        evaluated.seed, keep_together, options.get("split_by"), groups, count_leaks=True
    )
    splits, related = divide(datasets, rules, LoadContext(data_options(options)), stored)
    is_checked = stored.assignment or stored.table or stored.seen or evaluated.hashes
    same_sets = related.get("related") == stored.fingerprints.get("related")
    return splits if is_checked or same_sets else None
