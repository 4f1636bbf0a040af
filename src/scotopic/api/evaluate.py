"""`scotopic.evaluate`."""

import logging
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from scotopic.api.preparation import fingerprints
from scotopic.api.results import note_resizing, write_results
from scotopic.api.suites import check_noise, check_shape, idle_under, note_suite, sensor_of
from scotopic.corruptions.base import ladder_for
from scotopic.corruptions.suite import suite_for
from scotopic.data import groups
from scotopic.data.layouts import Data, check_apart, source_of
from scotopic.data.names import in_order
from scotopic.data.reading import Reading
from scotopic.data.sources import Source
from scotopic.data.split import Split
from scotopic.data.splitting import matched, with_missing_splits
from scotopic.data.white import for_model
from scotopic.errors import InputError, MisfitError, some
from scotopic.evaluation.scoring import Exam
from scotopic.models.blueprint import Blueprint
from scotopic.models.classifier import Classifier
from scotopic.options.checks import all_checked
from scotopic.options.data import DATA_OPTIONS, NONE, data_options
from scotopic.options.noise import NOISE_OPTIONS, with_sensor_spelt_out
from scotopic.options.train import COMMON_OPTIONS
from scotopic.runs.config import read_record
from scotopic.runs.folder import CONFIG, EVALUATION_FILES, HISTORY, MODEL, Run
from scotopic.runs.output import Output
from scotopic.runs.weights import READING, Saved, read_model
from scotopic.training.device import choose_device

log = logging.getLogger(__name__)

# The model fixes the size, and the run's own split is cut as the run cut it.
EVALUATE_OPTIONS = {
    name: COMMON_OPTIONS[name]
    for name in (*NOISE_OPTIONS, "seed", "device", *DATA_OPTIONS)
    if name not in ("image_size", "split_by")
}


def evaluate(
    model: str | os.PathLike[str],
    data: Data,
    out: str | os.PathLike[str],
    *,
    overwrite: bool = False,
    allow_code: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Score a run folder or its model file in each group, and write a report to `out`.

    The images are the test split of `data`. Without one, they are those that the run held out if
    `data` is what it trained on; otherwise the validation split, or else all of `data`.
    `options` are those of `scotopic evaluate --help`, and default to the run's.
    Returns the results.
    """
    given = all_checked(with_sensor_spelt_out(options), EVALUATE_OPTIONS)
    device = choose_device(given.pop("device", "auto"))
    saved = read_model(model, allow_code=allow_code)
    blueprint, training = saved.blueprint, saved.training
    used = _noise_of(training, given) | given
    check_noise(used)
    if used["corruption"] != NONE:
        used.setdefault("ladder", ladder_for(*blueprint.shape[1:]))
    check_shape(used, blueprint.shape)
    check_apart(data, out)
    with Output(out, reuse=overwrite, remedy="Add --overwrite, or choose another.") as output:
        if {CONFIG, HISTORY, MODEL} & set(output.found):
            raise InputError(f"{output.path} holds a run and its results. Choose another --out.")
        classifier = saved.build(Classifier).to(device)
        source = source_like(data, given, saved.reading)
        split, reading = _test_images(source, saved), source.reading
        by = _group_columns(source, split, given.get("group"), saved.reading.get("group"))
        resized = note_resizing({"test": split}, reading)
        split = matched(
            for_model(split, blueprint.white, reading), blueprint.classes, "test", reading
        )
        used |= sensor_of(split, used, reading)
        suite = suite_for(used, blueprint.shape)
        note_suite(suite, used, reading)
        exam = Exam(split, suite, used["seed"], "test", groups.scoring_columns(split, by))
        if exam.groups:
            groups.check_not_too_many(exam.groups, exam.by)
        for note in reading.notes:
            log.warning(note)
        facts = {
            "method": training["method"],
            "training": training,
            "options": {"model": os.fspath(model), **used},
            "data": {
                "path": source_of(data),
                "shape": split.shape,
                "classes": split.classes,
                "splits": {"test": len(split)},
                "seen": saved.seen,
                "resized_before_corruption": resized,
            },
            "notes": reading.notes,
        }
        output.create(replacing=EVALUATION_FILES)
        write_results(output.path, classifier, exam, facts)
        return Run(output.path).results


def _noise_of(training: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """The run's options of noise, where the `given` ones leave room for them."""
    kept = [name for name in NOISE_OPTIONS if name not in idle_under(given)]
    if "stops" in given and not training.get("gain"):  # They need one, so it is estimated.
        kept = [name for name in kept if name != "gain"]
    return {name: training[name] for name in kept if name in training} | {"seed": _seed(training)}


def _seed(training: Mapping[str, Any]) -> int:
    """That of the run's splits and held-out noise."""
    return int(training.get("data_seed", training["seed"]))


def source_like(data: Data, given: Mapping[str, Any], of_the_run: Mapping[str, Any]) -> Source:
    """Read the data as the run read its own, less the options that name what it lacks."""
    inherited = {
        name: value
        for name, value in of_the_run.items()
        if name in READING and name not in ("image_size", "white_level", "group")
    }
    notes: list[str] = []
    while True:
        reading = Reading(data_options(inherited | dict(given)), progress=True, choices=notes[:])
        try:
            return Source.of(data, reading)
        except MisfitError as error:
            name = error.option.removeprefix("--").replace("-", "_")
            if name in given or name not in inherited:
                raise
            del inherited[name]
            notes.append(f"The run's {error.option} does not fit this data, and is left out.")


def _test_images(source: Source, saved: Saved) -> Split:
    channels, height, width = saved.blueprint.shape
    shape, say = (channels, height, width), source.reading.choices.append
    if "test" in source.listings:
        split = source.read(shape, "test")["test"]
        return (
            _named(split, saved.blueprint, source.reading)
            if source.listings["test"].unnamed
            else split
        )
    found, trained_on = source.read(shape), _fingerprints_of(saved.path)
    prints = fingerprints(found)
    if prints == {name: value for name, value in trained_on.items() if name != "columns"}:
        say("This is the run's own data, so only the images that it held out are scored.")
        by = saved.reading.get("split_by")
        return with_missing_splits(found, _seed(saved.training), by)["test"]
    if "val" in found:
        say("The data has no test split, so its validation split is scored.")
        return found["val"]
    caution = "If the model trained on some of them, these scores are too high."
    if prints["train"] == trained_on.get("train"):
        caution = "The model trained on these images, so these scores are too high."
    say(f"The data has no test split, so all its images are scored. {caution}")
    return found["train"]


def _fingerprints_of(model: Path) -> dict[str, str]:
    """Of the data that the model trained on; none if it has left its run folder."""
    try:
        return read_record(model.with_name(CONFIG)).fingerprints if model.name == MODEL else {}
    except InputError:
        return {}


def _named(split: Split, blueprint: Blueprint, reading: Reading) -> Split:
    """CIFAR numbers its classes alphabetically, and the corrupted sets give only the numbers."""
    numbers = tuple(map(str, range(len(blueprint.classes))))
    if split.classes != numbers or set(blueprint.classes) == set(numbers):
        return split
    names = in_order(blueprint.classes)
    reading.choices.append(f"The labels from 0 are taken as the model's classes: {some(names)}.")
    return replace(split, classes=names)


def _group_columns(
    source: Source, split: Split, given: tuple[str, ...] | None, of_the_run: tuple[str, ...] | None
) -> tuple[str, ...]:
    absent = [name for name in of_the_run or () if not groups.has_column(split, name)]
    if given is None and absent and absent != [NONE]:
        source.reading.choices.append(f"The data has no column {some(absent)} to group by.")
        of_the_run = None
    return groups.group_columns(given or of_the_run, split, source.reading)
