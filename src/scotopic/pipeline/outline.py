"""The part of a task that needs no torch, which is enough to check options and inspect data."""

import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from scotopic.data.context import LoadContext
from scotopic.data.datasets.layouts import Data, check_output_outside_data
from scotopic.pipeline.inspect_results import Contents, NoiseFit
from scotopic.planning.recipes import Recipe
from scotopic.reports.metrics import Metric

# A function that estimates the noise from frames, and optionally second exposures or `movies`.
NoiseOf = Callable[..., NoiseFit]


@dataclass(frozen=True, kw_only=True)
class TaskOutline:
    """A description of a task that can be imported without torch.

    Attributes:
        recipe: The task's name and its table of default options.
        metric: The score that it reports, such as accuracy.
        options: The options, of any command, that this task takes and some other task does not.
        task_path: The import path of the full `Task`, as module:NAME. Empty if this object is that
            task.
        serving: The import path of its `Serving`, if its exported files can run without torch.
        check_exists: Raises an `InputError` if the data does not exist.
        check_apart: Raises an `InputError` if the output folder overlaps the data.
        chosen_once: The options whose defaults affect the test set. A comparison chooses them once
            for all its runs.
        recognise: Returns the reason why the data clearly belongs to this task, or "" if it does
            not.
        inspect: Summarises the data for `scotopic inspect`.
        print_contents: Prints that summary.
    """

    recipe: Recipe
    metric: Metric
    options: Collection[str]
    task_path: str = ""
    serving: str = ""
    check_exists: Callable[[Data], None] = lambda data: None
    check_apart: Callable[[Data, str | os.PathLike[str]], None] = check_output_outside_data
    chosen_once: Sequence[str] = ()
    recognise: Callable[[Data, LoadContext], str] = lambda data, context: ""
    inspect: Callable[[Data, LoadContext, Path | None, NoiseOf], Contents] | None = None
    print_contents: Callable[[Contents], None] = print

    @property
    def name(self) -> str:
        """Return the task's name as `--task` takes it, such as "classify"."""
        return self.recipe.task


# The options that every task with one target per image takes.
IMAGE_OPTIONS = (
    *("image_size", "shift", "freeze", "network_size", "exposure", "width", "label_smoothing"),
    *("spare", "night_camera", "robust_light", "every", "keep_proportions", "label_column"),
    *("severity_column", "box_columns", "empty_class"),
)
