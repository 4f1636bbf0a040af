"""The description of the classification task that can be loaded without importing torch."""

from scotopic.data.datasets.layouts import check_exists
from scotopic.options.evaluate import FOREIGN_OPTIONS, THRESHOLD_OPTIONS
from scotopic.pipeline.inspect import inspect, print_contents
from scotopic.pipeline.outline import IMAGE_OPTIONS, TaskOutline
from scotopic.pipeline.recipe import recipe_for
from scotopic.reports.metrics import ACCURACY

RECIPE = recipe_for("classify")
OUTLINE = TaskOutline(
    recipe=RECIPE,
    metric=ACCURACY,
    options=(
        *IMAGE_OPTIONS,
        *("per_class", "probe", "attention", "budget", "unlabelled", "teacher", "calibrate"),
        *("top", "min_precision", "int8", "int4", "probabilities", "ood_score"),
        *("min_detection", "detector_classes", "bursts", "burst_column", "sort", "link"),
        *FOREIGN_OPTIONS,
        *THRESHOLD_OPTIONS,
    ),
    task_path="scotopic.tasks.classify.task:CLASSIFY",
    serving="scotopic.tasks.classify.backend:SERVING",
    check_exists=check_exists,
    chosen_once=("corruption", "keep_together"),
    inspect=inspect,
    print_contents=print_contents,
)
