"""`scotopic.evaluate`."""

import os
from typing import Unpack

from scotopic.data.datasets.layouts import Data
from scotopic.devices.memory import explaining_memory
from scotopic.models.float32 import without_tf32
from scotopic.options.checks import all_checked
from scotopic.options.evaluate import EVALUATE_OPTIONS, FOREIGN_OPTIONS, THRESHOLD_OPTIONS
from scotopic.options.keywords import EvaluateKeywords
from scotopic.options.noise import with_sensor_spelt_out
from scotopic.pipeline.task import EvaluationRequest
from scotopic.runs.folder import Run
from scotopic.runs.output import evaluation_output
from scotopic.runs.results import Results
from scotopic.tasks.registry import check_own, task_of


@without_tf32()
@explaining_memory()
def evaluate(
    model: str | os.PathLike[str],
    data: Data,
    out: str | os.PathLike[str],
    *,
    overwrite: bool = False,
    allow_code: bool = False,
    **options: Unpack[EvaluateKeywords],
) -> Results:
    """Score a model in each group and slice, and write a report and its predictions to `out`.

    `model` is a run folder or its model file, an ONNX file, `timm:NAME`, or
    `package.module:factory`. The images are the test split of `data`. Without one, they are those
    that the run held out if `data` is what it trained on; otherwise the validation split, or else
    all of `data`. `options` are those of `scotopic evaluate --help-all`, and default to the
    run's. Returns the results.
    """
    known = EVALUATE_OPTIONS | FOREIGN_OPTIONS | THRESHOLD_OPTIONS
    given, task = all_checked(with_sensor_spelt_out(options), known), task_of(model)
    check_own(task, given, model)
    task.check_apart(data, out)
    with evaluation_output(out, overwrite=overwrite) as output:
        task.evaluate(EvaluationRequest(os.fspath(model), data, output, given, allow_code))
        return Run(output.path).results
