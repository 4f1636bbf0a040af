"""Which of the data's images a model is tested on, and which may choose its threshold."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from scotopic.data.context import LoadContext, inheriting
from scotopic.data.datasets.dataset import ImageDataset
from scotopic.data.datasets.layouts import Data
from scotopic.data.datasets.sources import Source
from scotopic.data.names import in_order
from scotopic.data.splits.large_sets import marked_as_leaked
from scotopic.data.splits.seen import SeenImages
from scotopic.errors import InputError, some
from scotopic.evaluation.evaluated_model import EvaluatedModel, evaluated_saved
from scotopic.evaluation.held_out import Training, select_test_images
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
    """Return the test images; and if `validation` is wanted, others that did not train."""
    source, shape = replace(source, proportions=evaluated.proportions), evaluated.shape
    last, ours = list(source.listings)[-1], bool(evaluated.training)
    wanted = [last]
    if last == "test" and validation:
        wanted = [name for name in source.listings if ours or name != "train"][-2:]
    found = source.read(shape, *([] if ours and last != "test" else wanted))
    if last == "test":
        found["test"] = _named(found["test"], source, evaluated)

    test, val = select_test_images(
        found, training_of(evaluated, source), source.context.choices.append
    )
    seen = evaluated.images.seen
    if last == "test" and seen:  # A benchmark's own split keeps its copies.
        test = marked_as_leaked(test, seen.is_known(test))
    if val and evaluated.fitted_validation:  # Only a validation split of other images is of use.
        others = ~seen.is_known(val) if seen else np.full(len(val), "val" in found)
        val = val.where(others) or None
    return test, val


def training_of(evaluated: EvaluatedModel, given: Source) -> Training[ImageDataset]:
    def read(path: str | None) -> dict[str, ImageDataset]:
        context = LoadContext(data_options(evaluated.data_options))
        with reading_as(evaluated.record.first_format):
            source = given if path is None else Source.of(path, context)
        source = replace(source, proportions=evaluated.proportions, with_targets=given.with_targets)
        return source.read(evaluated.shape)

    cut = partial(_as_the_run_cut, evaluated=evaluated)
    together = bool(evaluated.training.get("keep_together"))
    return Training(
        evaluated.images,
        evaluated.record,
        evaluated.hashes,
        evaluated.data_options,
        together,
        cut,
        read,
    )


def images_seen(
    task: ImageTask[S], saved: SavedModel[ModelConfig], data: Data
) -> SeenImages | None:
    """Find which images a model has seen, for a new run on `data` that starts from it."""
    evaluated = evaluated_saved(saved)

    def listed() -> Source:
        source = inheriting(saved.data_options, {}, lambda context: Source.of(data, context))
        return replace(source, proportions=evaluated.proportions, with_targets=task.with_targets)

    seen = saved.images.seen or training_of(evaluated, listed()).before_going_on()
    return seen and with_present_crops(seen, listed, saved.record.first_format, evaluated.shape)


def _named(split: ImageDataset, source: Source, evaluated: EvaluatedModel) -> ImageDataset:
    """CIFAR numbers its classes alphabetically, and the corrupted sets give only the numbers."""
    numbers = tuple(map(str, range(len(evaluated.classes))))
    unnamed = source.listings["test"].unnamed and split.classes == numbers
    if not unnamed or set(evaluated.classes) == set(numbers):
        return split
    names = tuple(evaluated.given_classes or evaluated.classes)
    if not evaluated.training and names != in_order(names):
        raise InputError(
            "The labels are numbers, which may follow the order of --classes or the alphabet. "
            f"If they are the outputs' places, give --classes {NUMBERS}; otherwise give it each "
            "output's number among the labels, such as 2 0 1."
        )
    say = source.context.choices.append
    say(f"The labels from 0 are taken as the model's classes: {some(names)}.")
    return replace(split, classes=names)


def _as_the_run_cut(
    found: Mapping[str, ImageDataset], evaluated: EvaluatedModel
) -> dict[str, ImageDataset] | None:
    """Find the run's splits in its own data, or return None if they cannot be identified."""
    options, stored = evaluated.data_options, evaluated.images
    groups = [name for name in options.get("group") or () if name != NONE]
    together = bool(evaluated.training.get("keep_together"))
    rules = SplitRules(evaluated.seed, together, options.get("split_by"), groups, count_leaks=True)
    splits, related = divide(found, rules, LoadContext(data_options(options)), stored)
    is_checked = stored.assignment or stored.table or stored.seen or evaluated.hashes
    same_sets = related.get("related") == stored.fingerprints.get("related")
    return splits if is_checked or same_sets else None
