"""Look up tasks by name, and infer the task of a saved model or a data set."""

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
from scotopic.pipeline.outline import TaskOutline
from scotopic.planning.inherited import with_inherited_options
from scotopic.planning.recipes import FIELD_DEFAULTS
from scotopic.planning.user_options import check_option_conflicts
from scotopic.reports.metrics import METRICS
from scotopic.runs.models import stored_task
from scotopic.runs.weights import is_plain_weights_file, is_run_path
from scotopic.tasks.classify import outline as classify
from scotopic.tasks.restore import outline as restore

if TYPE_CHECKING:
    from scotopic.pipeline.task import Task

log = logging.getLogger(__name__)

TASKS: dict[str, TaskOutline] = {}


def register(task: TaskOutline) -> None:
    """Make a task and its metric available by name."""
    TASKS[task.name], METRICS[task.metric.key] = task, task.metric


register(classify.OUTLINE)
register(restore.OUTLINE)


def outline_named(name: str | None) -> TaskOutline:
    """Return the torch-free description of the task `name`, or of the default task for None."""
    if name is not None and (not isinstance(name, str) or name not in TASKS):
        raise InputError(f"--task cannot be {name!r}. {suggest(str(name), TASKS)}")
    return TASKS[name or FIELD_DEFAULTS["task"]]


def task_named(name: str | None) -> Task[Any]:
    """Return the full task `name`, or the default task for None. This imports torch."""
    outline = outline_named(name)
    return cast("Task[Any]", resolve_name(outline.task_path) if outline.task_path else outline)


def task_of(model: str | os.PathLike[str]) -> Task[Any]:
    """Return the task of a run or a model file. A model not trained by scotopic is a classifier."""
    return task_stored_as(stored_task(model), model)


def task_stored_as(name: str | None, model: str | os.PathLike[str]) -> Task[Any]:
    """Return the task called `name`, as recorded in the file `model`, or the default for None.

    An unknown name raises an `InputError` that names the file and advises upgrading scotopic.
    """
    return task_named(_outline_stored_as(name, model).name)


def serving_of_export(
    name: str | None, file: str | os.PathLike[str]
) -> tuple[TaskOutline, Serving]:
    """Return the task `name` of an exported ONNX `file`, and the backend that can run the file.

    torch is not imported if the task can run its exports without it.
    """
    if (outline := _outline_stored_as(name, file)).serving:
        return outline, resolve_name(outline.serving)
    if not (task := task_named(name)).runs_onnx:
        raise InputError(
            f"Only a classifier's ONNX file can be run here. Give the run of {os.fspath(file)}."
        )
    return task, Serving(task.config, task.backend)


def _outline_stored_as(name: str | None, model: str | os.PathLike[str]) -> TaskOutline:
    """Return the torch-free description of the task `name` that the file `model` records.

    An unknown name raises an `InputError` that advises upgrading scotopic.
    """
    if name is not None and str(name) not in TASKS:
        raise InputError(f"{os.fspath(model)} is of an unknown task, {name!r}. Upgrade scotopic.")
    return outline_named(name)


def with_task(data: Data, given: Options) -> Options:
    """Return the options `given`, with the task added if it can be inferred.

    If `--weights` names an earlier run, the defaults that are inherited from it are added too.
    """
    weights = given.get("weights")
    if not isinstance(weights, str | os.PathLike) or not is_run_path(weights := os.fspath(weights)):
        return _with_inferred_task(data, given)
    # If the data could suit either task, the earlier run's task is used.
    with suppress(InputError):
        given = _with_inferred_task(data, given)
    return with_inherited_options(data, {**given, "weights": weights})


def _with_inferred_task(data: Data, given: Options) -> Options:
    """Return `given` with the task that the data clearly suits, unless it names a task already."""
    for task in () if given.get("task") else TASKS.values():
        if reason := task.recognise(data, LoadContext(data_options(given))):
            log.info("%s, so the task is to %s.", reason, task.name)
            return {**given, "task": task.name}
    return dict(given)


def task_to_inspect(data: Data, given: Options) -> TaskOutline:
    """Choose the task as which `inspect` reads the data.

    `inspect` has no `--task`. A task is chosen if it recognises the data, or if `given` has an
    option that it takes and the default task does not.
    """
    default_task, context = outline_named(None), LoadContext(data_options(given))
    for task in TASKS.values():
        has_task_option = any(
            name in task.options and name not in default_task.options for name in given
        )
        try:
            if task.inspect and (has_task_option or task.recognise(data, context)):
                return task
        except InputError as error:  # Inspecting is harmless, so a warning is enough.
            log.warning("train would stop: %s", error)
    return default_task


def check_task_options(
    task: TaskOutline, given: Options, model: str | os.PathLike[str] | None = None
) -> None:
    """Raise an `InputError` if `given` has an option that belongs only to other tasks.

    An option that is turned off (0, False or "none") is allowed. If the task came from a saved
    model, pass its path as `model`, so that the message can name it.
    """
    for name, value in given.items():
        tasks_with_option = [other.name for other in TASKS.values() if name in other.options]
        if tasks_with_option and task.name not in tasks_with_option and value not in (0, NONE):
            if model is not None:
                raise InputError(
                    f"{flag(name)} is for a run that was trained to "
                    f"{' or '.join(tasks_with_option)}, and {os.fspath(model)} is not one. "
                    "Drop it, or check that path."
                )
            raise InputError(
                f"{flag(name)} is for --task {' or '.join(tasks_with_option)}, and this task is to "
                f"{task.name}. Drop it, or use that task."
            )


def checked_task(given: Options) -> Task[Any]:
    """Validate the options of `train` without reading the data, and return their task."""
    from scotopic.devices.device import choose_device

    check_options(given)
    choose_device(given.get("device", "auto"))
    return task_named(given.get("task"))


def check_options(given: Options) -> None:
    """Validate the options of `train` without reading the data.

    Unlike `checked_task`, this does not check the device, which would need torch. It raises an
    `InputError` if options conflict or do not suit the task.
    """
    task = outline_named(given.get("task"))
    check_option_conflicts(given)
    valid_for_any_task = () if is_plain_weights_file(given.get("weights")) else ("weights",)
    check_task_options(
        task, {name: value for name, value in given.items() if name not in valid_for_any_task}
    )
    task.recipe.check(given)
