"""The public function `scotopic.inspect`."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from scotopic.api.noise import estimate_noise
from scotopic.corruptions.sensor.arrays import Array
from scotopic.corruptions.sensor.fit import estimate_noise_over_time
from scotopic.corruptions.sensor.frames import Frames
from scotopic.data.context import LoadContext, Problem
from scotopic.data.datasets.layouts import Data, path_of, source_of
from scotopic.data.io.walk import is_image
from scotopic.errors import InputError
from scotopic.options.checks import Options, validate_options
from scotopic.options.data import DATA_OPTIONS, data_options
from scotopic.options.keywords import InspectKeywords
from scotopic.options.noise import NOISE_OPTIONS
from scotopic.pipeline.inspect_results import DataProblem, Inspection, NoiseFit
from scotopic.runs.files import FORMAT
from scotopic.tasks.registry import task_to_inspect

_CAMERA_OPTIONS = ("encoding", "black_level")
INSPECT_OPTIONS = DATA_OPTIONS | {name: NOISE_OPTIONS[name] for name in _CAMERA_OPTIONS}


def inspect(
    data: Data,
    *,
    pairs: str | os.PathLike[str] | None = None,
    figure: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    **options: Unpack[InspectKeywords],
) -> Inspection:
    """Summarise a data set and list its problems, as `scotopic inspect --json` does.

    Every image is decoded, and cached for `train` to reuse. Problems with the images are reported
    in the result and do not raise an error.

    Args:
        data: The data, in any form that `train` accepts, or a folder of unlabelled images.
        pairs: A folder with a second exposure of each image, under the same file name. The camera's
            noise is then estimated from the pairs.
        figure: An `.svg`, `.png` or `.pdf` file in which to plot the noise estimate.
        overwrite: Replace `figure` if it exists.
        **options: The other options of `scotopic inspect --help`, with underscores for hyphens.

    Returns:
        A dictionary with the image counts, sizes and brightness, the noise estimate, and
            `problems`.

    Raises:
        InputError: An option is invalid, or the data cannot be listed at all.
    """
    given = validate_options(options, INSPECT_OPTIONS)
    if figure is not None:
        from scotopic.reports.noise_figure import check_figure_path  # It imports matplotlib.

        _check_figure(check_figure_path(Path(figure).expanduser(), overwrite), [data, pairs])
    context = LoadContext(data_options(given), progress=True)
    noise_of = partial(_fit_noise, figure=figure, given=given)
    task = task_to_inspect(data, given)
    assert task.inspect is not None
    contents = task.inspect(
        data, context, None if pairs is None else Path(pairs).expanduser(), noise_of
    )
    return {
        "format": FORMAT,
        "path": source_of(data),
        "task": task.name,
        **contents,
        "notes": list(dict.fromkeys(context.choices)),
        "problems": [_problem_entry(problem) for problem in dict.fromkeys(context.problems)],
    }


def _problem_entry(problem: Problem) -> DataProblem:
    """Convert a `Problem` to the dictionary that `inspect` returns for it."""
    return {
        "kind": problem.kind,
        "message": problem.message,
        "remedy": problem.remedy,
        "files": list(problem.files),
        "harmless": problem.harmless,
    }


def _check_figure(figure: Path, inputs: list[Any]) -> None:
    """Raise an `InputError` if `figure` is an image file inside one of the input folders."""
    for path in filter(None, map(path_of, inputs)):
        if is_image(str(figure)) and figure.resolve().is_relative_to(path.resolve()):
            raise InputError(f"{figure} would lie among the images. Put --figure beside {path}.")


def _fit_noise(
    frames: Frames,
    second: Frames | None = None,
    *,
    movies: Sequence[Array] = (),
    figure: str | os.PathLike[str] | None,
    given: Options,
) -> NoiseFit:
    """Estimate the camera's noise, and plot the fit in `figure` if one is given.

    The estimate comes from the variation over time in `movies` if that reveals a gain. Otherwise it
    comes from `frames`, and from their `second` exposures if there are any.
    """
    camera = {name: given.get(name) for name in _CAMERA_OPTIONS}
    estimate = estimate_noise_over_time(movies, **camera)
    if estimate is None:
        estimate = estimate_noise(frames, second, figure=figure, overwrite=True, **camera)
    elif figure is not None:
        from scotopic.reports.noise_figure import save_noise_line  # It imports matplotlib.

        save_noise_line(estimate.to_dict(), Path(figure).expanduser())
    return {**estimate.to_dict(), "summary": str(estimate)}
