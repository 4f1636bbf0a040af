"""Classification, as far as it needs no torch."""

from scotopic.data.layouts import check_exists
from scotopic.options.evaluate import FOREIGN_OPTIONS, THRESHOLD_OPTIONS
from scotopic.reports.metrics import ACCURACY
from scotopic.tasks.classify.inspect import inspect, print_contents
from scotopic.tasks.classify.recipe import RECIPE
from scotopic.tasks.outline import Outline

OUTLINE = Outline(
    recipe=RECIPE,
    metric=ACCURACY,
    options=(
        *("image_size", "per_class", "shift", "freeze", "report_by", "network_size", "exposure"),
        *(
            "width",
            "probe",
            "budget",
            "label_smoothing",
            "spare",
            "unlabelled",
            "teacher",
            "calibrate",
            "night_camera",
            "robust_light",
        ),
        *("top", "min_precision", "every", "int8"),
        *("keep_proportions", "label_column", "severity_column", "box_columns"),
        *(*FOREIGN_OPTIONS, *THRESHOLD_OPTIONS, "probabilities", "ood_score"),
    ),
    whole="scotopic.tasks.classify.task:CLASSIFY",
    check_exists=check_exists,
    chosen_once=("corruption", "keep_together"),
    inspect=inspect,
    print_contents=print_contents,
)
