"""The public function `scotopic.train`."""

import logging
import os
from contextlib import ExitStack
from dataclasses import replace
from functools import reduce
from importlib.metadata import version
from pathlib import Path
from typing import Any, Unpack

from scotopic.data.datasets.layouts import Data, source_of
from scotopic.data.io import cache
from scotopic.devices.memory import explain_out_of_memory_in_training
from scotopic.errors import InputError
from scotopic.messages import log_notes, warnings_among, with_levels
from scotopic.models.float32 import without_tf32
from scotopic.options.checks import Options
from scotopic.options.data import DATA_OPTIONS
from scotopic.options.keywords import TrainKeywords
from scotopic.options.models import check_code_allowed
from scotopic.planning.earlier_runs import exclude_seen_images, merge_seen_images
from scotopic.planning.noise import without_converted
from scotopic.planning.plan import Plan
from scotopic.planning.recipes import warn_if_slow
from scotopic.planning.resume import broadcast_earlier_run, earlier_run
from scotopic.planning.user_options import given_options
from scotopic.reports.words import training_plan
from scotopic.runs.config import Record, write_config
from scotopic.runs.folder import CHECKPOINT_BEFORE, CONFIG, CURVES, RUN_FILES, Run
from scotopic.runs.legacy.reading import format_in_use, reading_as
from scotopic.runs.models import STORED_DATA_OPTIONS, DataHashes, SavedModel, read_model
from scotopic.runs.origin import Origin, model_hashes
from scotopic.runs.output import Output
from scotopic.runs.results import RunFacts
from scotopic.runs.splits import NO_RECORD, ImageRecord
from scotopic.status import Heartbeat, count_earlier_time, phase
from scotopic.tasks.registry import checked_task, with_task
from scotopic.training.distributed.cluster import Cluster, join_cluster
from scotopic.training.epoch_selection import probe_verdict, selected_epoch
from scotopic.training.loop import Trainer
from scotopic.training.progress import Progress

log = logging.getLogger(__name__)

_TEACHER_REMEDY = "--teacher needs a finished run, also to resume. If it has moved, give its path."


@without_tf32()
def train(
    data: Data,
    out: str | os.PathLike[str],
    *,
    config: str | os.PathLike[str] | None = None,
    resume: bool = False,
    overwrite: bool = False,
    allow_code: bool = False,
    progress: bool = True,
    **options: Unpack[TrainKeywords],
) -> Run:
    """Train a classifier or a restorer, test it in each group, and write the run folder `out`.

    Under `torchrun`, every process makes the same call, and rank 0 writes the folder.

    Args:
        data: A path or the name of a public data set, as for `scotopic train`; a tuple (images,
            labels) or (images, labels, groups); a `Dataset` of such items; or a dict of any of
            these with the keys `train`, `val` and `test`. To train a restorer, give target images
            in place of the labels, or images without targets.
        out: The run folder. It must be new or empty, unless `resume` or `overwrite` is set.
        config: A TOML file of options, such as a run's `config.toml`. Keyword options override it.
        resume: Continue the run in `out` with its stored options, or start one if there is none.
        overwrite: Replace the run in `out`. A finished run is kept until the new one has finished.
            Other files in the folder are left alone.
        allow_code: Allow a config file or an earlier run to import the model or method that it
            names as `package.module:name`.
        progress: Show each phase of the run, and a line for each epoch, on standard error.
        **options: The options of `scotopic train --help-all`, with underscores for hyphens, such as
            `batch_size=64`. If `data` is (images, labels), `group` may be an array with each
            image's group. `corruption` may be a list, and may contain a `Sensor` in place of the
            name "sensor" and its options.

    Returns:
        The finished `Run`. Its `results` attribute holds the scores.

    Raises:
        InputError: The data, an option or the folder cannot be used. Nothing has been written.
        TrainingError: Training diverged, memory ran out, or a distributed process was lost. The
            last good checkpoint remains.
    """
    if hasattr(options.get("group"), "shape"):
        data, options["group"] = _with_groups(data, options["group"]), "group"
    folder = Path(out).expanduser()
    with join_cluster() as cluster, ExitStack() as stack:
        given, trusted = given_options(config, options, allow_code=allow_code)
        progress = progress and cluster.is_main_process
        stack.enter_context(Heartbeat(shown=progress))
        cluster.check_alike("options", given, "Give all ranks the same command.")
        output = Output(
            folder, overwrite=overwrite, resume=resume, remedy=_remedy_if_in_use(folder)
        )
        existing_files = cluster.is_main_process and stack.enter_context(output).found
        earlier = broadcast_earlier_run(
            earlier_run(output.path, trusted) if resume and existing_files else None,
            cluster,
            folder,
        )
        first_format = earlier.record.first_format if earlier else format_in_use()
        stack.enter_context(reading_as(first_format))
        given = without_converted(given, earlier.record.notes if earlier else ())
        requested = earlier.continued_with(given) if earlier else with_task(data, given)
        named_by = config if "model" in given else given.get("weights")
        source = output.path / CONFIG if earlier else named_by
        allowed = allow_code or options.get("model") is not None
        check_code_allowed(requested.get("model", ""), source, allowed=allowed)
        if teacher := requested.get("teacher"):
            teacher_model = read_model(teacher, dict, allow_code=True, remedy=_TEACHER_REMEDY)
            check_code_allowed(teacher_model.config.get("model"), teacher, allowed=allow_code)
        task = checked_task(requested)
        task.check_apart(data, out)
        with phase("Checking the data"):
            cache.reclaim()
            stored = earlier.images if earlier else NO_RECORD
            plan = task.plan(data, requested, progress, cluster, stored)
        plan = _agree_across_ranks(plan, cluster)
        plan, seen_by_earlier_runs = exclude_seen_images(
            plan,
            output.path if earlier else None,
            cluster,
            lambda run: task.images_seen(_read_earlier_model(run, task.config, requested), data),
        )
        warn_if_slow(plan.options)
        resolved, method = plan.options, given.get("method", "auto")
        record = Record(
            version("scotopic"),
            method,
            source_of(data),
            plan.fingerprints,
            plan.notes,
            warnings_among(plan.notes),
            model_hashes(requested),
            Origin.of(folder),
            first_format,
        )
        if earlier:
            earlier.check_data(plan.fingerprints)
            if earlier.finished and not earlier.checkpoint:
                log.info("%s has finished, so there is nothing to resume.", folder)
                return Run(folder)
            data_path = record.data or earlier.record.data
            record = replace(earlier.record, data=data_path, origin=record.origin)
        log_notes(with_levels(record.notes, record.warnings))
        stack.enter_context(explain_out_of_memory_in_training(resolved, cluster.shard.size))
        state = earlier.checkpoint if earlier else None
        workload = plan.workload()
        held_out = plan.test.split.fingerprint()
        workload.data_hashes = DataHashes(record.fingerprints, held_out, first_format)
        with phase("Building the network"):
            trainer = Trainer(resolved, workload, cluster, state)
        if cluster.is_main_process:
            output.create(replacing=_files_of_a_run(folder) if overwrite else ())
            if len(trainer.history) < resolved.epochs:  # A finished run keeps its options.
                write_config(output.path / CONFIG, resolved.flat(), record)
                plan.write_splits(output.path)
            seen = reduce(merge_seen_images, seen_by_earlier_runs, plan.images_seen())
            ImageRecord(record.fingerprints, seen, plan.assignment).write(output.path)
        with Progress(resolved.epochs, shown=progress) as display:
            facts = _fit(output.path, trainer, plan, record, display)
        if cluster.is_main_process:
            model = trainer.selected_model()
            with phase("Calibrating"):
                log_notes(notes := workload.finish(output.path, model))
                facts["notes"] += notes
            with phase("Testing, and writing the report"):
                plan.write_results(output.path, model, facts)
            (output.path / CHECKPOINT_BEFORE).unlink(missing_ok=True)
    return Run(folder)


def _read_earlier_model(run: str, kind: type[Any], options: Options) -> SavedModel[Any]:
    """Read the model of an earlier `run`, with the data options that its file lacks added.

    `kind` is the type of the model's config. The added options, such as `image_root`, come from the
    new run's `options`.
    """
    saved = read_model(run, kind, allow_code=True)
    unstored = options.keys() & DATA_OPTIONS.keys() - set(STORED_DATA_OPTIONS)
    added = {name: options[name] for name in unstored}
    return replace(saved, data_options={**saved.data_options, **added})


def _agree_across_ranks(plan: Plan[Any, Any], cluster: Cluster) -> Plan[Any, Any]:
    """Check that all ranks have the same data and device, and return `plan` with rank 0's settings.

    Different kinds of machine would otherwise choose different values of `precision` and `compile`.
    """
    cluster.check_alike("data", plan.fingerprints, "Give every machine a full copy of it.")
    options = plan.options
    cluster.check_alike("devices", {"--device": options.device}, "Name one that all have.")
    precision, compiled = cluster.broadcast((options.precision, options.compile))
    return replace(plan, options=replace(options, precision=precision, compile=compiled))


def _files_of_a_run(folder: Path) -> list[str]:
    """Return the names of the files that `overwrite` replaces, relative to the run `folder`."""
    numbered = (*folder.glob(f"{CURVES}/events.out.*"), *folder.glob("diagnosis-earlier-*"))
    return [*RUN_FILES, *(path.relative_to(folder).as_posix() for path in numbered)]


def _with_groups(data: Data, groups: Any) -> Data:
    """Turn `data` of the form (images, labels) into (images, labels, groups)."""
    if not isinstance(data, tuple | list) or len(data) != 2:
        raise InputError(
            "An array of groups goes with (images, labels). Otherwise give each split as "
            "(images, labels, groups), or give group the name of a column."
        )
    return (*data, groups)


def _remedy_if_in_use(out: Path) -> str:
    """Return the advice to give if `out` is not empty, or "" for the default advice."""
    if os.access(out / CONFIG, os.R_OK):
        return ""  # The folder holds a run, and the default advice offers --resume.
    return "Choose another --out, or add --overwrite to write there, over files of the same name."


def _fit(
    folder: Path,
    trainer: Trainer,
    plan: Plan[Any, Any],
    record: Record,
    progress: Progress,
) -> RunFacts:
    """Print the plan of the run, and train it with `trainer`, saving checkpoints in `folder`.

    Return the entries of `results.json` that are known before the test, such as the options, the
    training time and the selected epoch.
    """
    options = plan.options
    facts: RunFacts = {
        "method": options.method,
        "requested_method": record.requested_method,
        "options": options.flat(),
        "data": plan.description | {"path": record.data},
        "notes": with_levels(record.notes, record.warnings),
    }
    progress.say(training_plan(facts, plan.headline()))
    if trainer.history:
        progress.say(f"Resuming after epoch {len(trainer.history)}.")
    count_earlier_time(sum(epoch["train_seconds"] for epoch in trainer.first + trainer.history))
    trainer.fit(folder, progress)
    epoch = selected_epoch(trainer.history, options)
    facts["train_seconds"] = sum(
        entry["train_seconds"] for entry in trainer.first + trainer.history
    )
    facts["ran_on"] = trainer.history[-1]["ran_on"]
    if options.probe and options.epochs > 1:
        facts["notes"] = [*facts["notes"], note := probe_verdict(trainer.history, epoch)]
        log.info(note)
    facts["selected_epoch"], facts["val"] = epoch, trainer.history[epoch - 1]["val"]
    if trainer.inferred:
        facts["first_stage"] = {"epochs": len(trainer.first), "finding": trainer.inferred.finding}
    return facts
