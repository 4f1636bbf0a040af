"""Denoise an array that is in memory."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from scotopic.data.datasets.layouts.arrays import as_array
from scotopic.data.io.formats.stacks import array_stack
from scotopic.data.pixels.axes import axes_mismatch_error, letters_of_shape
from scotopic.errors import InputError
from scotopic.runs.files import check_writable
from scotopic.tasks.denoise.job import Job
from scotopic.tasks.denoise.stacks import check_stack, denoise_stack


def denoise_array(data: Any, job: Job, report: Path | None) -> Any:
    """Denoise an array or tensor, and return float32 values of the same shape and kind.

    With `job.uncertainty`, return a tuple of the values and the half-widths of their 90% intervals.
    If `report` is a path, the HTML report is written there.
    """
    array, axes = as_array(data, "the array"), job.context.options.axes
    try:
        if array.dtype.kind not in "buif" or not array.size:
            raise InputError(f"it holds {array.size} {array.dtype} values. Give real numbers.")
        if axes and len(axes) != array.ndim:
            raise axes_mismatch_error(array.shape, axes)
        stack = array_stack(array, "The array", letters_of_shape(array.shape, axes))
    except InputError as error:
        raise InputError(f"Cannot denoise the array: {error}") from None
    check_stack(stack)
    if report:
        if report.suffix.lower() != ".html":
            raise InputError(f"The report is a web page, so {report} must end in .html.")
        for path in (report, report.with_suffix(".json")):
            check_writable(path, overwrite=job.overwrite)

    layers = np.empty((1 + job.uncertainty, *array.shape), np.float32)
    for index, result in enumerate(denoise_stack(stack, job)):
        for layer, plane in zip(layers, result, strict=True):
            stack.as_plane(layer[stack.key(index)])[:] = plane.numpy()
    job.show_notes()
    if report:
        from scotopic.tasks.denoise.report import write_report  # It imports matplotlib.

        write_report(report, job, [])
    results = [
        torch.from_numpy(layer).to(data.device) if torch.is_tensor(data) else layer
        for layer in layers
    ]
    return tuple(results) if job.uncertainty else results[0]
