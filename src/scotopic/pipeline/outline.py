"""What is known of a task without importing torch: enough to check options and to inspect data."""

import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from scotopic.data.context import LoadContext
from scotopic.data.datasets.layouts import Data, check_apart
from scotopic.pipeline.inspect_results import Contents, NoiseFit
from scotopic.planning.recipes import Recipe
from scotopic.reports.metrics import Metric

NoiseOf = Callable[..., NoiseFit]  # From frames, and perhaps second exposures or `movies`.


@dataclass(frozen=True, kw_only=True)
class Outline:
    recipe: Recipe
    metric: Metric
    options: Collection[str]  # Those of any verb that it takes, and some other task does not.
    whole: str = ""  # Its `Task`, as module:NAME, unless this is one.
    serving: str = ""  # Its `Serving`, as module:NAME, if its exported files run without torch.
    check_exists: Callable[[Data], None] = lambda data: None
    check_apart: Callable[[Data, str | os.PathLike[str]], None] = check_apart  # Output from data.
    chosen_once: Sequence[str] = ()  # Defaults that shape the test, so that all arms share them.
    # From data to the reason why it is plainly this task's, or to "".
    recognise: Callable[[Data, LoadContext], str] = lambda data, context: ""
    inspect: Callable[[Data, LoadContext, Path | None, NoiseOf], Contents] | None = None
    print_contents: Callable[[Contents], None] = print

    @property
    def name(self) -> str:
        return self.recipe.task


# The options that every task with one answer for each image takes.
IMAGE_OPTIONS = (
    *("image_size", "shift", "freeze", "network_size", "exposure", "width", "label_smoothing"),
    *("spare", "night_camera", "robust_light", "every", "keep_proportions", "label_column"),
    *("severity_column", "box_columns", "empty_class"),
)
