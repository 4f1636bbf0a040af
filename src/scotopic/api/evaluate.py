"""The public function `scotopic.evaluate`."""

import os
from typing import Unpack

from scotopic.data.datasets.layouts import Data
from scotopic.devices.memory import explain_out_of_memory
from scotopic.models.float32 import without_tf32
from scotopic.options.checks import validate_options
from scotopic.options.evaluate import EVALUATE_OPTIONS, FOREIGN_OPTIONS, THRESHOLD_OPTIONS
from scotopic.options.keywords import EvaluateKeywords
from scotopic.options.noise import expand_sensor_options
from scotopic.pipeline.task import EvaluationRequest
from scotopic.runs.folder import Run
from scotopic.runs.output import evaluation_output
from scotopic.runs.results import Results
from scotopic.tasks.registry import check_task_options, task_of


@without_tf32()
@explain_out_of_memory()
def evaluate(
    model: str | os.PathLike[str],
    data: Data,
    out: str | os.PathLike[str],
    *,
    overwrite: bool = False,
    allow_code: bool = False,
    **options: Unpack[EvaluateKeywords],
) -> Results:
    """Score a model in each group and slice of the data, and write a report and its predictions.

    If `data` has a test split, that is scored. Otherwise, if `data` is what the run trained on, the
    images that the run held out are scored. Failing that, the validation split is used, or else all
    of `data`.

    Args:
        model: A run folder or its model file, an ONNX file, `timm:NAME`, or
            `package.module:factory`.
        data: The labelled images, in any form that `train` accepts.
        out: The folder for `results.json`, `predictions.csv` and `report.html`.
        overwrite: Replace existing results in `out`.
        allow_code: Allow a run to import the `package.module:factory` model that it names.
        **options: The options of `scotopic evaluate --help-all`, with underscores for hyphens. They
            default to the values that the run was trained with.

    Returns:
        The contents of `results.json`, as a dictionary.
    """
    known = EVALUATE_OPTIONS | FOREIGN_OPTIONS | THRESHOLD_OPTIONS
    given, task = validate_options(expand_sensor_options(options), known), task_of(model)
    check_task_options(task, given, model)
    task.check_apart(data, out)
    with evaluation_output(out, overwrite=overwrite) as output:
        task.evaluate(EvaluationRequest(os.fspath(model), data, output, given, allow_code))
        return Run(output.path).results
