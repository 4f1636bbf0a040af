"""Which of the data's images a model is tested on, and which may choose its threshold."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from scotopic.data.context import LoadContext, inheriting
from scotopic.data.large_sets import marked_as_leaked
from scotopic.data.layouts import Data
from scotopic.data.names import in_order
from scotopic.data.seen import Seen
from scotopic.data.sources import Source
from scotopic.data.split import Split
from scotopic.errors import InputError, some
from scotopic.evaluation.held_out import Training, unseen
from scotopic.options.data import NONE, data_options
from scotopic.options.evaluate import NUMBERS
from scotopic.runs.models import SavedModel
from scotopic.runs.splits import StoredSplit
from scotopic.tasks.classify.audit.evaluated import EvaluatedModel, evaluated_saved
from scotopic.tasks.classify.blueprint import Blueprint
from scotopic.tasks.classify.data_splits import SplitRules, divide


def held_out(
    source: Source, evaluated: EvaluatedModel, *, validation: bool
) -> tuple[Split, Split | None]:
    """The test images; and if `validation` is wanted, others that the model did not train on."""
    source, shape = replace(source, proportions=evaluated.proportions), evaluated.shape
    last, ours = list(source.listings)[-1], bool(evaluated.training)
    wanted = [last]
    if last == "test" and validation:
        wanted = [name for name in source.listings if ours or name != "train"][-2:]
    found = source.read(shape, *([] if ours and last != "test" else wanted))
    if last == "test":
        found["test"] = _named(found["test"], source, evaluated)

    test, val = unseen(found, training_of(evaluated, source), source.context.choices.append)
    if last == "test" and evaluated.images_seen:  # A benchmark's own split keeps its copies.
        test = marked_as_leaked(test, evaluated.images_seen.is_known(test))
    if val and evaluated.fitted_validation and evaluated.images_seen:
        val = val.where(~evaluated.images_seen.is_known(val)) or None
    return test, val


def training_of(evaluated: EvaluatedModel, given: Source) -> Training[Split]:
    def read(path: str | None) -> dict[str, Split]:
        context = LoadContext(data_options(evaluated.data_options))
        source = given if path is None else Source.of(path, context)
        return replace(source, proportions=evaluated.proportions).read(evaluated.shape)

    cut = partial(_as_the_run_cut, evaluated=evaluated)
    together = bool(evaluated.training.get("keep_together"))
    return Training(
        evaluated.images_seen, evaluated.record, evaluated.data_options, together, cut, read
    )


def images_seen(saved: SavedModel[Blueprint], data: Data) -> Seen | None:
    evaluated, options = evaluated_saved(saved), saved.data_options
    source = inheriting(options, {}, lambda context: Source.of(data, context))
    return training_of(evaluated, source).before_going_on()


def _as_the_run_cut(
    found: Mapping[str, Split], evaluated: EvaluatedModel
) -> dict[str, Split] | None:
    """Find the run's splits in its own data, or return None if they cannot be identified."""
    options, prints = evaluated.data_options, evaluated.record.fingerprints
    groups = [name for name in options.get("group") or () if name != NONE]
    together = bool(evaluated.training.get("keep_together"))
    rules = SplitRules(evaluated.seed, together, options.get("split_by"), groups, count_leaks=True)
    stored = StoredSplit.read(evaluated.folder, evaluated.images_seen, prints)
    try:
        splits, related = divide(found, rules, LoadContext(data_options(options)), stored)
    except InputError:
        return None
    return splits if related.get("related") == prints.get("related") else None


def _named(split: Split, source: Source, evaluated: EvaluatedModel) -> Split:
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
