"""`scotopic.evaluate`."""

import logging
import os
from pathlib import Path
from typing import Any

from scotopic.api.recipes import check_names
from scotopic.api.results import write_results
from scotopic.corruptions import corrupter_for
from scotopic.corruptions.base import ladder_for
from scotopic.data.sources import Data, path_of, read_splits
from scotopic.data.split import Split
from scotopic.data.splitting import complete, matched
from scotopic.errors import InputError
from scotopic.evaluation.scoring import Exam
from scotopic.options.checks import all_checked
from scotopic.options.train import COMMON_OPTIONS, Ladder, TrainOptions
from scotopic.runs.config import Record, read_options, read_record
from scotopic.runs.folder import CONFIG, EVALUATION_FILES, HISTORY, MODEL, Run
from scotopic.runs.output import Output
from scotopic.runs.weights import load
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
    classifier = load(model).to(choose_device(given.pop("device", "auto")))
    trained, record = _training_of(Path(model).expanduser())
    options: dict[str, Any] = {"corruption": trained.corruption, "seed": trained.seed} | given
    check_names(options)
    if options["corruption"] != "none":
        options.setdefault("ladder", trained.ladder or ladder_for(*classifier.blueprint.shape[1:]))
    with Output(out, reuse=overwrite, remedy="Add --overwrite, or choose another.") as output:
        if {CONFIG, HISTORY, MODEL} & set(output.found):
            raise InputError(
                f"{output.path} holds a run and its own results. Choose another --out."
            )
        split, notes = _test_images(data, record, trained.seed)
        split, mismatches = matched(split, classifier.classes, classifier.blueprint.shape, "test")
        for note in notes + mismatches:
            log.warning(note)
        facts = {
            "method": trained.method,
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
        output.create(replacing=EVALUATION_FILES)
        write_results(
            output.path, classifier, Exam(split, corrupter, options["seed"], "test"), facts
        )
        return Run(output.path).results


def _training_of(run: Path) -> tuple[TrainOptions, Record]:
    """How the model was trained. A model file on its own tells nothing of that."""
    config = (run.parent if run.name == MODEL else run) / CONFIG
    if not config.is_file():
        return TrainOptions(method="unknown"), Record("", "unknown", "", {})
    return TrainOptions.from_flat(read_options(config)), read_record(config)


def _test_images(data: Data, record: Record, seed: int) -> tuple[Split, list[str]]:
    found = read_splits(data)
    if "test" in found:
        return found["test"], []
    fingerprints = {name: split.fingerprint() for name, split in found.items()}
    if fingerprints == record.fingerprints:
        note = "This is the run's own data, so only the images that it held out are scored."
        return complete(found, seed).test, [note]
    name = "val" if "val" in found else "train"
    notes = [f"The data has no test split, so its {name} split is scored."] * (name == "val")
    path = path_of(data)
    inside = path and record.data and path.resolve().is_relative_to(record.data)
    maybe_seen = not record.fingerprints or (inside and "test" not in record.fingerprints)
    if fingerprints[name] == record.fingerprints.get("train"):
        notes.append("The run trained on these images, so these scores are too high.")
    elif name == "train" and maybe_seen:
        notes.append("If the model trained on some of these images, these scores are too high.")
    return found[name], notes
