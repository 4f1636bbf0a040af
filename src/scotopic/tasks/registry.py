"""The tasks by name, and which of them a run or a data set calls for."""

from __future__ import annotations

import logging
import os
from contextlib import suppress
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, cast

from scotopic.data.context import LoadContext
from scotopic.data.datasets.layouts import Data
from scotopic.errors import InputError, suggest
from scotopic.inference.backend import Serving
from scotopic.options.checks import Options, flag
from scotopic.options.data import NONE, data_options
from scotopic.pipeline.outline import Outline
from scotopic.planning.given import check
from scotopic.planning.inherited import with_start
from scotopic.planning.recipes import OWN_DEFAULTS
from scotopic.reports.metrics import METRICS
from scotopic.runs.models import stored_task
from scotopic.runs.weights import names_plain_file, names_run
from scotopic.tasks.classify import outline as classify
from scotopic.tasks.restore import outline as restore

if TYPE_CHECKING:
    from scotopic.pipeline.task import Task

log = logging.getLogger(__name__)

TASKS: dict[str, Outline] = {}


def register(task: Outline) -> None:
    TASKS[task.name], METRICS[task.metric.key] = task, task.metric


register(classify.OUTLINE)
register(restore.OUTLINE)


def outline_named(name: str | None) -> Outline:
    if name is not None and (not isinstance(name, str) or name not in TASKS):
        raise InputError(f"--task cannot be {name!r}. {suggest(str(name), TASKS)}")
    return TASKS[name or OWN_DEFAULTS["task"]]


def task_named(name: str | None) -> Task[Any]:
    """This imports the task's networks, and so torch."""
    outline = outline_named(name)
    return cast("Task[Any]", resolve_name(outline.whole) if outline.whole else outline)


def task_of(model: str | os.PathLike[str]) -> Task[Any]:
    """Return the task of a run or a model file. A model from elsewhere is a classifier."""
    return task_stored_as(stored_task(model), model)


def task_stored_as(name: str | None, model: str | os.PathLike[str]) -> Task[Any]:
    return task_named(_outline_stored_as(name, model).name)


def serving_of_export(name: str | None, file: str | os.PathLike[str]) -> tuple[Outline, Serving]:
    """Return the task of an exported file, and what runs it, if possible without torch."""
    if (outline := _outline_stored_as(name, file)).serving:
        return outline, resolve_name(outline.serving)
    if not (task := task_named(name)).runs_onnx:
        raise InputError(
            f"Only a classifier's ONNX file can be run here. Give the run of {os.fspath(file)}."
        )
    return task, Serving(task.config, task.backend)


def _outline_stored_as(name: str | None, model: str | os.PathLike[str]) -> Outline:
    if name is not None and str(name) not in TASKS:
        raise InputError(f"{os.fspath(model)} is of an unknown task, {name!r}. Upgrade scotopic.")
    return outline_named(name)


def with_task(data: Data, given: Options) -> Options:
    """Add to `given` the data's task, and the defaults of any run that `--weights` names."""
    weights = given.get("weights")
    if not isinstance(weights, str | os.PathLike) or not names_run(weights := os.fspath(weights)):
        return _with_recognised(data, given)
    with suppress(InputError):  # Where the data may be of either task, the run decides.
        given = _with_recognised(data, given)
    return with_start(data, {**given, "weights": weights})


def _with_recognised(data: Data, given: Options) -> Options:
    """Add to `given` the task that the data plainly calls for, unless it names one."""
    for task in () if given.get("task") else TASKS.values():
        if reason := task.recognise(data, LoadContext(data_options(given))):
            log.info("%s, so the task is to %s.", reason, task.name)
            return {**given, "task": task.name}
    return dict(given)


def task_to_inspect(data: Data, given: Options) -> Outline:
    """`inspect` has no --task, so an option that only one task takes names it too."""
    usual, context = outline_named(None), LoadContext(data_options(given))
    for task in TASKS.values():
        named = any(name in task.options and name not in usual.options for name in given)
        try:
            if task.inspect and (named or task.recognise(data, context)):
                return task
        except InputError as doubt:  # Looking at the data does no harm.
            log.warning("train would stop: %s", doubt)
    return usual


def check_own(task: Outline, given: Options, model: str | os.PathLike[str] | None = None) -> None:
    """Refuse the options of other tasks, unless they are turned off. `model` decided the task."""
    for name, value in given.items():
        takers = [other.name for other in TASKS.values() if name in other.options]
        if takers and task.name not in takers and value not in (0, NONE):
            if model is not None:
                raise InputError(
                    f"{flag(name)} is for a run that was trained to {' or '.join(takers)}, and "
                    f"{os.fspath(model)} is not one. Drop it, or check that path."
                )
            raise InputError(
                f"{flag(name)} is for --task {' or '.join(takers)}, and this task is to "
                f"{task.name}. Drop it, or use that task."
            )


def checked_task(given: Options) -> Task[Any]:
    """The task of `train`'s options, if nothing is wrong with them whatever the data."""
    from scotopic.devices.device import choose_device

    check_options(given)
    choose_device(given.get("device", "auto"))
    return task_named(given.get("task"))


def check_options(given: Options) -> None:
    """As `checked_task`, less the device, which only torch knows."""
    task = outline_named(given.get("task"))
    check(given)
    any_task = () if names_plain_file(given.get("weights")) else ("weights",)
    check_own(task, {name: value for name, value in given.items() if name not in any_task})
    task.recipe.check(given)
