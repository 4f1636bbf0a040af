"""The public function `scotopic.review`."""

import os
from typing import Unpack

from scotopic.data.datasets.layouts import Data
from scotopic.devices.device import choose_device
from scotopic.devices.memory import explain_out_of_memory
from scotopic.errors import InputError
from scotopic.options.checks import validate_options
from scotopic.options.keywords import ReviewKeywords
from scotopic.options.predict_and_review import REVIEW_OPTIONS
from scotopic.pipeline.review_results import ReviewResults
from scotopic.pipeline.task import ReviewRequest
from scotopic.runs.models import read_model
from scotopic.runs.output import evaluation_output
from scotopic.tasks.registry import task_of


@explain_out_of_memory()
def review(
    run: str | os.PathLike[str],
    data: Data,
    out: str | os.PathLike[str],
    *,
    device: str | None = None,
    overwrite: bool = False,
    allow_code: bool = False,
    **options: Unpack[ReviewKeywords],
) -> ReviewResults:
    """Find labels that may be wrong, near-duplicate images, and the frames to label next.

    It writes `report.html` and `review.csv` to `out`. You can fill in corrected labels in the page
    or in a spreadsheet, and then pass the table to `train` as its data.

    Args:
        run: A classifier's run folder, or its `model.safetensors`.
        data: The labelled images to review, such as those that the run trained on.
        out: The folder to write.
        device: `cpu`, `cuda`, `cuda:N` or `mps`. By default, a CUDA GPU if there is one, and
            otherwise the CPU.
        overwrite: Replace an existing review in `out`. Labels that you typed there are kept.
        allow_code: Allow importing the `package.module:factory` model that the run names.
        **options: The other options of `scotopic review --help`, such as `unlabelled`.

    Returns:
        A dictionary with the keys `summary`, `wrong_labels`, `near_copies`, `slices` and
            `to_label`.
    """
    given, task = validate_options(options, REVIEW_OPTIONS), task_of(run)
    saved = read_model(run, task.config, allow_code=allow_code)
    if task.review is None:
        raise InputError(f"{run} was trained to {task.name}, and has no labels to review.")
    task.check_apart(data, out)
    with evaluation_output(out, overwrite=overwrite) as output:
        request = ReviewRequest(data, output, given, choose_device(device or "auto"))
        return task.review(saved, request)
