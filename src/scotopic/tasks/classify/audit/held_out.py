"""Which of the data's images a model is tested on, and which may choose its threshold."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from scotopic.data.context import LoadContext, inheriting
from scotopic.data.large_sets import marked_as_leaked, with_leaks_marked, with_sets_tested
from scotopic.data.layouts import Data
from scotopic.data.leaks import without_leaks
from scotopic.data.names import in_order
from scotopic.data.related import related_fingerprint, with_related, with_sets_marked
from scotopic.data.seen import Seen
from scotopic.data.sources import Source
from scotopic.data.split import Split
from scotopic.data.splitting import with_missing_splits
from scotopic.errors import InputError, some
from scotopic.evaluation.held_out import Training, unseen
from scotopic.options.data import NONE, data_options
from scotopic.options.evaluate import NUMBERS
from scotopic.runs.models import SavedModel
from scotopic.tasks.classify.audit.evaluated import EvaluatedModel, evaluated_saved
from scotopic.tasks.classify.blueprint import Blueprint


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
    by, together = evaluated.data_options.get("split_by"), evaluated.training.get("keep_together")
    if together:
        found = without_leaks(found, LoadContext(data_options(evaluated.data_options)))
    own_test = "test" in found
    if together and not by:
        group = [name for name in evaluated.data_options.get("group") or () if name != NONE]
        found = {**found, "train": with_related(found["train"], group)}
        then = evaluated.record.fingerprints.get("related")
        if related_fingerprint(found["train"]).get("related") != then:
            return None  # Names or columns have changed.
        found = with_sets_tested(found, evaluated.seed, group, LoadContext())
    elif not by and not own_test:
        found = {**found, "train": with_sets_marked(found["train"])}
    splits = with_missing_splits(found, evaluated.seed, by, stable=bool(together))
    if not own_test:
        splits["test"] = with_leaks_marked(splits["test"], splits["train"])
    return splits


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
