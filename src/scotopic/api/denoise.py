"""`scotopic.denoise`."""

import os
from pathlib import Path
from typing import Literal, TypeVar, overload

import numpy as np
from torch import Tensor

from scotopic.data.context import LoadContext
from scotopic.data.inputs.in_memory import is_pixels
from scotopic.errors import InputError
from scotopic.options.checks import all_checked
from scotopic.options.data import data_options
from scotopic.options.denoise import DENOISE_OPTIONS
from scotopic.tasks.denoise.arrays import denoise_array
from scotopic.tasks.denoise.files import denoise_files
from scotopic.tasks.denoise.job import Job
from scotopic.tasks.denoise.results import DenoiseResults

AnyPath = str | os.PathLike[str]
Array = np.ndarray[tuple[int, ...], np.dtype[np.generic]]
Image = TypeVar("Image", Array, Tensor)


@overload
def denoise(
    data: Image,
    *,
    uncertainty: Literal[False] = False,
    report: AnyPath | None = None,
    axes: str | None = None,
    budget: float | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> Image: ...
@overload
def denoise(
    data: Image,
    *,
    uncertainty: Literal[True],
    report: AnyPath | None = None,
    axes: str | None = None,
    budget: float | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> tuple[Image, Image]: ...
@overload
def denoise(
    data: AnyPath,
    out: AnyPath,
    *,
    uncertainty: bool = False,
    keep_dtype: bool = False,
    hdf5_dataset: str | None = None,
    axes: str | None = None,
    budget: float | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> DenoiseResults: ...
def denoise(
    data: AnyPath | Array | Tensor,
    out: AnyPath | None = None,
    *,
    axes: str | None = None,
    budget: float | None = None,
    uncertainty: bool = False,
    report: AnyPath | None = None,
    keep_dtype: bool = False,
    hdf5_dataset: str | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> object:
    """Denoise a picture, a stack or a movie. It needs no clean images and no trained model.

    An array or a tensor gives one of the same shape, as float32 in the same units. Unless it is one
    picture, name its `axes`, such as "TYX" for a movie. With `uncertainty`, the result is a pair:
    the values, and half the width of each one's 90% interval. `report` names an HTML file in which
    to report how much of a signal survives.

    A path to a file or a folder is denoised into `out`, as by `scotopic denoise`, with the report
    beside it. The report's figures are returned as a dictionary.

    `budget` is about how many seconds to spend on each file or array, for a better result.
    """
    given = {"axes": axes, "budget": budget, "hdf5_dataset": hdf5_dataset, "seed": seed}
    options = all_checked(given, DENOISE_OPTIONS)
    context = LoadContext(data_options(options))
    job = Job(context, options.get("budget"), options.get("seed", 0), uncertainty, overwrite)
    if is_pixels(data):
        if out is not None or keep_dtype:
            raise InputError("An array is returned as float32. Give neither out nor keep_dtype.")
        return denoise_array(data, job, None if report is None else Path(report).expanduser())
    if not isinstance(data, str | os.PathLike):
        raise InputError(f"Cannot denoise a {type(data).__name__}. Give one array, tensor or path.")
    if out is None or report is not None:
        raise InputError("A path is denoised into out, with its report beside it. Give out alone.")
    return denoise_files(
        Path(data).expanduser(), Path(out).expanduser(), job, keep_dtype=keep_dtype
    )
