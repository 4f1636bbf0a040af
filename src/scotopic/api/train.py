"""`scotopic.train`."""

import logging
import os
from importlib.metadata import version
from pathlib import Path
from typing import Any

from scotopic.api.preparation import Prepared
from scotopic.api.recipes import Everything, check, options_for, options_in, overridden
from scotopic.api.restoration.preparation import PreparedPairs
from scotopic.api.resume import earlier_run
from scotopic.api.tasks import check_apart, prepare_task, with_task
from scotopic.data.layouts import Data, source_of
from scotopic.errors import InputError
from scotopic.evaluation.selection import selected_epoch
from scotopic.models.factories import check_allowed
from scotopic.options.checks import all_checked
from scotopic.options.noise import with_sensor_spelt_out
from scotopic.reports.words import training_plan
from scotopic.runs.config import Record, write_config
from scotopic.runs.folder import CONFIG, RUN_FILES, Run
from scotopic.runs.output import Output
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
    allow_code: bool = False,
    progress: bool = True,
    **options: Any,
) -> Run:
    """Train a classifier or a restorer, test it in each group, and write the run folder `out`.

    Args:
        data: A path or a set's name, as for `scotopic train`; a tuple (images, labels) or
            (images, labels, groups); a `Dataset` of such items; or a dict of those under `train`,
            `val` and `test`. To restore, target images take the labels' place, or clean images
            stand alone.
        out: The run folder. It must be new or empty, unless `resume` or `overwrite` is set.
        config: A TOML file of options, such as a run's `config.toml`. Keywords override it.
        resume: Continue the run in `out` with its own options, or begin if there is none.
        overwrite: Replace the run in `out`. Other files there are left alone.
        allow_code: Let a config file name a model or a method of the form `package.module:name`.
        progress: Show a bar and a line for each epoch on standard error.
        **options: Those of `scotopic train --help`, with underscores: `batch_size=64`. Beside
            (images, labels), `group` may be an array with each image's group.
            `corruption` may be a list, and a `Sensor` may stand for `sensor` and its options.

    Raises:
        InputError: The data, an option or the folder cannot be used. Nothing has been written.
        TrainingError: Training diverged. The last good checkpoint remains.
    """
    if resume and overwrite:
        raise InputError("--resume and --overwrite contradict each other. Choose one.")
    if hasattr(options.get("group"), "shape"):
        data, options["group"] = _with_groups(data, options["group"]), "group"
    trusted = Everything() if allow_code else [options.get("method")]
    stored = {} if config is None else options_in(Path(config).expanduser(), trusted)
    known = options_for(options.get("method") or stored.get("method"))
    flags = all_checked(with_sensor_spelt_out(options), known)
    given = overridden(stored, flags)
    with Output(out, reuse=resume or overwrite, remedy=_remedy(Path(out).expanduser())) as output:
        earlier = earlier_run(output.path, trusted) if resume and output.found else None
        wanted = with_task(data, earlier.continued_with(given) if earlier else given)
        check_apart(data, out, wanted)
        source = output.path / CONFIG if earlier else config
        check_allowed(wanted.get("model", ""), source, allowed=allow_code or "model" in flags)
        check(wanted)
        prepared = prepare_task(data, wanted, progress=progress)
        resolved, method = prepared.options, given.get("method", "auto")
        record = Record(
            version("scotopic"), method, source_of(data), prepared.fingerprints, prepared.notes
        )
        if earlier:
            earlier.check_data(prepared.fingerprints)
            if earlier.finished and not earlier.checkpoint:
                log.warning("%s has finished, so there is nothing to resume.", output.path)
                return Run(output.path)
            record = earlier.record
        for note in prepared.notes:
            log.warning(note)
        state = earlier.checkpoint if earlier else None
        trainer = Trainer(resolved, prepared.task(), state)
        output.create(replacing=RUN_FILES if overwrite else ())
        if len(trainer.history) < resolved.epochs:  # A finished run keeps the options that made it.
            write_config(output.path / CONFIG, resolved.flat(), record)
        with Progress(resolved.epochs, shown=progress) as shown:
            _run(output.path, trainer, prepared, record, shown)
    return Run(output.path)


def _with_groups(data: Data, groups: Any) -> Data:
    if not isinstance(data, tuple | list) or len(data) != 2:
        raise InputError(
            "An array of groups goes with (images, labels). Otherwise give each split as "
            "(images, labels, groups), or give group the name of a column."
        )
    return (*data, groups)


def _remedy(out: Path) -> str:
    if os.access(out / CONFIG, os.R_OK):
        return "Add --resume to continue a run there, --overwrite to replace it, or choose another."
    return "Choose another --out, or add --overwrite to write there, over files of the same name."


def _run(
    folder: Path,
    trainer: Trainer,
    prepared: Prepared | PreparedPairs,
    record: Record,
    progress: Progress,
) -> None:
    options = prepared.options
    facts = {
        "method": options.method,
        "requested_method": record.requested_method,
        "options": options.flat(),
        "data": prepared.description | {"path": record.data},
        "notes": record.notes,
    }
    progress.say(training_plan(facts))
    if trainer.history:
        progress.say(f"Resuming after epoch {len(trainer.history)}.")
    trainer.fit(folder, progress)
    epoch = selected_epoch(trainer.history, options)
    outcome: dict[str, Any] = {
        "train_seconds": sum(one["train_seconds"] for one in trainer.first + trainer.history),
        "selected_epoch": epoch,
        "val": trainer.history[epoch - 1]["val"],
    }
    if trainer.inferred:
        outcome["first_stage"] = {"epochs": len(trainer.first), "finding": trainer.inferred.finding}
    prepared.write_results(folder, trainer.selected_model(), facts | outcome)
