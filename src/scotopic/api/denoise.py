"""The public function `scotopic.denoise`."""

import os
from pathlib import Path
from typing import Literal, TypeVar, overload

import numpy as np
from torch import Tensor

from scotopic.data.context import LoadContext
from scotopic.data.inputs.in_memory import is_pixels
from scotopic.errors import InputError
from scotopic.options.checks import validate_options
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

    Args:
        data: A NumPy array or a tensor, or the path of a file or a folder.
        out: For a path, the file or folder to write, as in `scotopic denoise`. A report is written
            beside it. Leave it out for an array.
        axes: The order of the axes, such as "TYX" for a movie or "ZYX" for a stack. An array needs
            it unless it is a single picture.
        budget: Roughly how many seconds to spend on each file or array. More time gives a better
            result.
        uncertainty: Also compute each pixel's uncertainty, as half the width of its 90% interval.
        report: For an array, an HTML file in which to report how much signal the denoising keeps.
        keep_dtype: For a path, round the result to the input's integer type, which loses precision.
        hdf5_dataset: The array to read from HDF5 or NWB files that hold several.
        seed: The random seed.
        overwrite: Replace existing output files.

    Returns:
        For an array or a tensor, a float32 one with the same shape and units; with `uncertainty`,
            the pair (values, uncertainties). For a path, the report's figures as a dictionary.
    """
    given = {"axes": axes, "budget": budget, "hdf5_dataset": hdf5_dataset, "seed": seed}
    options = validate_options(given, DENOISE_OPTIONS)
    context = LoadContext(data_options(options))
    job = Job(context, options.get("budget"), options.get("seed", 0), uncertainty, overwrite)
    if is_pixels(data):
        if out is not None or keep_dtype:
            raise InputError(
                "An array is returned as float32, and is not written to a file. Give neither "
                "out nor keep_dtype."
            )
        return denoise_array(data, job, None if report is None else Path(report).expanduser())
    if not isinstance(data, str | os.PathLike):
        raise InputError(f"Cannot denoise a {type(data).__name__}. Give one array, tensor or path.")
    if out is None or report is not None:
        raise InputError(
            "A path is denoised into out, with its report beside it. Give out, and leave out "
            "report."
        )
    return denoise_files(
        Path(data).expanduser(), Path(out).expanduser(), job, keep_dtype=keep_dtype
    )
