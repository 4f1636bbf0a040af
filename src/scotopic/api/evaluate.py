"""`scotopic.evaluate`."""

import logging
import os
from pathlib import Path
from typing import Any

from scotopic.api.recipes import check_names
from scotopic.api.results import write_results
from scotopic.corruptions import corrupter_for
from scotopic.corruptions.base import ladder_for
from scotopic.data.sources import Data, check_apart, path_of, read_splits
from scotopic.data.split import Split
from scotopic.data.splitting import complete, matched
from scotopic.errors import InputError
from scotopic.evaluation.scoring import Exam
from scotopic.options.checks import all_checked
from scotopic.options.train import COMMON_OPTIONS, Ladder
from scotopic.runs.config import read_record
from scotopic.runs.folder import CONFIG, EVALUATION_FILES, HISTORY, MODEL, Run
from scotopic.runs.output import Output
from scotopic.runs.weights import read_model
from scotopic.training.device import choose_device

log = logging.getLogger(__name__)


def evaluate(
    model: str | os.PathLike[str],
    data: Data,
    out: str | os.PathLike[str],
    *,
    corruption: str | None = None,
    ladder: Ladder | None = None,
    seed: int | None = None,
    device: str | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Score a run folder or its model file at each severity, and write a report to `out`.

    The images are the test split of `data`. Without one, they are those that the run held out if
    `data` is what it trained on; otherwise the validation split, or else all of `data`.
    `corruption`, `ladder` and `seed` default to the run's. Returns the results.
    """
    flags = {"corruption": corruption, "ladder": ladder, "seed": seed, "device": device}
    given = all_checked(flags, COMMON_OPTIONS)
    check_names(given)
    device = choose_device(given.pop("device", "auto"))
    classifier, training = read_model(model)
    options = {"corruption": training["corruption"], "seed": training["seed"]} | given
    check_names(options)
    if options["corruption"] != "none":
        shape = classifier.blueprint.shape
        options.setdefault("ladder", training["ladder"] or ladder_for(*shape[1:]))
    check_apart(data, out)
    with Output(out, reuse=overwrite, remedy="Add --overwrite, or choose another.") as output:
        if {CONFIG, HISTORY, MODEL} & set(output.found):
            raise InputError(f"{output.path} holds a run and its results. Choose another --out.")
        split, notes = _test_images(data, _fingerprints_of(model), training["seed"])
        split, mismatches = matched(split, classifier.classes, classifier.blueprint.shape, "test")
        for note in notes + mismatches:
            log.warning(note)
        facts = {
            "method": training["method"],
            "training": training,
            "options": {"model": os.fspath(model), **options},
            "data": {
                "path": str(path_of(data) or ""),
                "shape": split.shape,
                "classes": split.classes,
                "splits": {"test": len(split)},
            },
            "notes": notes + mismatches,
        }
        corrupter = corrupter_for(options["corruption"], options.get("ladder"))
        exam = Exam(split, corrupter, options["seed"], "test")
        output.create(replacing=EVALUATION_FILES)
        write_results(output.path, classifier.to(device), exam, facts)
        return Run(output.path).results


def _fingerprints_of(model: str | os.PathLike[str]) -> dict[str, str]:
    """Of the data that the model trained on; none if it has left its run folder."""
    path = Path(model).expanduser()
    try:
        return read_record((path.parent if path.name == MODEL else path) / CONFIG).fingerprints
    except InputError:
        return {}


def _test_images(data: Data, trained_on: dict[str, str], seed: int) -> tuple[Split, list[str]]:
    found = read_splits(data)
    if "test" in found:
        return found["test"], []
    fingerprints = {name: split.fingerprint() for name, split in found.items()}
    if fingerprints == trained_on:
        note = "This is the run's own data, so only the images that it held out are scored."
        return complete(found, seed).test, [note]
    if "val" in found:
        return found["val"], ["The data has no test split, so its validation split is scored."]
    caution = "If the model trained on some of them, these scores are too high."
    if fingerprints["train"] == trained_on.get("train"):
        caution = "The model trained on these images, so these scores are too high."
    return found["train"], [f"The data has no test split, so all its images are scored. {caution}"]
