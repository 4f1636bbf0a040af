"""`scotopic.train`."""

import logging
import os
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from scotopic.api.recipes import TRAIN_OPTIONS, overridden, resolve
from scotopic.api.results import write_results
from scotopic.api.resume import earlier_run
from scotopic.corruptions import corrupter_for
from scotopic.corruptions.base import ladder_for
from scotopic.data.sources import Data, check_apart, path_of, read_splits
from scotopic.data.split import Split
from scotopic.data.splitting import Splits, complete
from scotopic.errors import InputError
from scotopic.evaluation.scoring import Exam
from scotopic.evaluation.summary import selected_epoch
from scotopic.options.checks import all_checked
from scotopic.options.train import TrainOptions
from scotopic.reports.words import training_plan
from scotopic.runs.config import Record, read_options, write_config
from scotopic.runs.folder import CONFIG, RUN_FILES, Run
from scotopic.runs.output import Output
from scotopic.runs.weights import load
from scotopic.training.loop import Trainer
from scotopic.training.progress import Progress

log = logging.getLogger(__name__)


def train(
    data: Data,
    out: str | os.PathLike[str],
    *,
    config: str | os.PathLike[str] | None = None,
    resume: bool = False,
    overwrite: bool = False,
    progress: bool = True,
    **options: Any,
) -> Run:
    """Train a classifier, test it at each severity, and write the run folder `out`.

    Args:
        data: A path to class folders, an `.npz` file or IDX files; a pair (images, labels); a
            `Dataset` of (image, label) items; or a dict of those under `train`, `val` and `test`.
        out: The run folder. It must be new or empty, unless `resume` or `overwrite` is set.
        config: A TOML file of options, such as a run's `config.toml`. Keywords override it.
        resume: Continue the run in `out` with its own options, or begin if there is none.
        overwrite: Replace the run in `out`. Other files there are left alone.
        progress: Show a bar and a line for each epoch on standard error.
        **options: Those of `scotopic train --help`, with underscores: `batch_size=64`.

    Raises:
        InputError: The data, an option or the folder cannot be used. Nothing has been written.
        TrainingError: Training diverged. The last good checkpoint remains.
    """
    if resume and overwrite:
        raise InputError("--resume and --overwrite contradict each other. Choose one.")
    given = overridden(_options_in(config), all_checked(options, TRAIN_OPTIONS))
    check_apart(data, out)
    with Output(out, reuse=resume or overwrite, remedy=_remedy(Path(out).expanduser())) as output:
        earlier = earlier_run(output.path) if resume and output.found else None
        resolved = resolve(earlier.continued_with(given) if earlier else given)
        splits, fingerprints = _read(data, resolved.seed)
        if earlier:
            earlier.check_data(fingerprints)
            if earlier.finished and not earlier.checkpoint:
                log.warning("%s has finished, so there is nothing to resume.", output.path)
                return Run(output.path)
        if resolved.ladder is None and resolved.corruption != "none":
            resolved = replace(resolved, ladder=ladder_for(*splits.train.shape[1:]))
        record = earlier.record if earlier else _record(data, given, fingerprints)
        trainer = Trainer(resolved, splits.train, _exam(splits.val, resolved, "val"))
        if earlier and earlier.checkpoint:
            trainer.load_state_dict(earlier.checkpoint)
        output.create(replacing=RUN_FILES if overwrite else ())
        if len(trainer.history) < resolved.epochs:  # A finished run keeps the options that made it.
            write_config(output.path / CONFIG, resolved.flat(), record)
        with Progress(resolved.epochs, shown=progress) as shown:
            _run(output.path, trainer, _facts(resolved, record, splits), splits.test, shown)
    return Run(output.path)


def _remedy(out: Path) -> str:
    if os.access(out / CONFIG, os.R_OK):
        return "Add --resume to continue a run there, --overwrite to replace it, or choose another."
    return "Choose another --out, or add --overwrite to write there, over files of the same name."


def _options_in(config: str | os.PathLike[str] | None) -> dict[str, Any]:
    if config is None:
        return {}
    options = read_options(Path(config).expanduser())
    try:
        return all_checked(options, TRAIN_OPTIONS)
    except InputError as error:
        raise InputError(f"In {os.fspath(config)}: {error}") from None


def _read(data: Data, seed: int) -> tuple[Splits, dict[str, str]]:
    found = read_splits(data)
    return complete(found, seed), {name: split.fingerprint() for name, split in found.items()}


def _record(data: Data, given: dict[str, Any], fingerprints: dict[str, str]) -> Record:
    path = path_of(data)
    source = "" if path is None else os.fsencode(path.resolve()).decode(errors="replace")
    return Record(version("scotopic"), given.get("method", "auto"), source, fingerprints)


def _exam(split: Split, options: TrainOptions, name: str) -> Exam:
    return Exam(split, corrupter_for(options.corruption, options.ladder), options.seed, name)


def _facts(options: TrainOptions, record: Record, splits: Splits) -> dict[str, Any]:
    return {
        "method": options.method,
        "requested_method": record.requested_method,
        "options": options.flat(),
        "data": {
            "path": record.data,
            "shape": splits.train.shape,
            "classes": splits.train.classes,
            "splits": {name: len(getattr(splits, name)) for name in ("train", "val", "test")},
        },
        "notes": splits.notes,
    }


def _run(
    folder: Path, trainer: Trainer, facts: dict[str, Any], test: Split, progress: Progress
) -> None:
    for note in facts["notes"]:
        log.warning(note)
    progress.say(training_plan(facts))
    if trainer.history:
        progress.say(f"Resuming after epoch {len(trainer.history)}.")
    trainer.fit(folder, progress)
    options = trainer.options
    epoch = selected_epoch(trainer.history, options.select)
    outcome = {
        "train_seconds": sum(entry["train_seconds"] for entry in trainer.history),
        "selected_epoch": epoch,
        "val": trainer.history[epoch - 1]["val"],
    }
    model = load(folder).to(options.device)
    write_results(folder, model, _exam(test, options, "test"), facts | outcome)
