"""`scotopic.inspect`."""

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
from scotopic.options.checks import Options, all_checked
from scotopic.options.data import DATA_OPTIONS, data_options
from scotopic.options.keywords import InspectKeywords
from scotopic.options.noise import NOISE_OPTIONS
from scotopic.pipeline.inspect_results import DataProblem, Inspection, NoiseFit
from scotopic.runs.files import FORMAT
from scotopic.tasks.registry import task_to_inspect

_OF_THE_CAMERA = ("encoding", "black_level")
INSPECT_OPTIONS = DATA_OPTIONS | {name: NOISE_OPTIONS[name] for name in _OF_THE_CAMERA}


def inspect(
    data: Data,
    *,
    pairs: str | os.PathLike[str] | None = None,
    figure: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    **options: Unpack[InspectKeywords],
) -> Inspection:
    """Report what `data` holds and what is wrong with it, as `scotopic inspect --json` does.

    `options` are those of `scotopic inspect --help`. Every image is decoded, into the cache that
    `train` will use. It raises `InputError` only if the data cannot be listed. For the estimate of
    the noise, `pairs` is a folder of second exposures, and `figure` a file to draw the fit in.
    """
    given = all_checked(options, INSPECT_OPTIONS)
    if figure is not None:
        from scotopic.reports.noise_figure import check_figure_path  # It imports matplotlib.

        _check_figure(check_figure_path(Path(figure).expanduser(), overwrite), [data, pairs])
    context = LoadContext(data_options(given), progress=True)
    noise_of = partial(_noise, figure=figure, given=given)
    task = task_to_inspect(data, given)
    assert task.inspect is not None
    found = task.inspect(
        data, context, None if pairs is None else Path(pairs).expanduser(), noise_of
    )
    return {
        "format": FORMAT,
        "path": source_of(data),
        "task": task.name,
        **found,
        "notes": list(dict.fromkeys(context.choices)),
        "problems": [_problem_entry(problem) for problem in dict.fromkeys(context.problems)],
    }


def _problem_entry(problem: Problem) -> DataProblem:
    return {
        "kind": problem.kind,
        "message": problem.message,
        "remedy": problem.remedy,
        "files": list(problem.files),
        "harmless": problem.harmless,
    }


def _check_figure(figure: Path, inputs: list[Any]) -> None:
    for path in filter(None, map(path_of, inputs)):
        if is_image(str(figure)) and figure.resolve().is_relative_to(path.resolve()):
            raise InputError(f"{figure} would lie among the images. Put --figure beside {path}.")


def _noise(
    frames: Frames,
    second: Frames | None = None,
    *,
    movies: Sequence[Array] = (),
    figure: str | os.PathLike[str] | None,
    given: Options,
) -> NoiseFit:
    """Fit the noise: over time if the `movies` show a gain, and otherwise within the `frames`."""
    known = {name: given.get(name) for name in _OF_THE_CAMERA}
    estimate = estimate_noise_over_time(movies, **known)
    if estimate is None:
        estimate = estimate_noise(frames, second, figure=figure, overwrite=True, **known)
    elif figure is not None:
        from scotopic.reports.noise_figure import save_noise_line  # It imports matplotlib.

        save_noise_line(estimate.to_dict(), Path(figure).expanduser())
    return {**estimate.to_dict(), "summary": str(estimate)}
