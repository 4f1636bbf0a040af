"""Denoise a stack's time series, and describe what was done for the report."""

import math
from collections.abc import Callable, Iterator

from torch import Tensor

from scotopic.data.io.formats.stacks import Stack
from scotopic.tasks.denoise.job import Job
from scotopic.tasks.restore.checks.movie_sample import movie_sample
from scotopic.tasks.restore.movie.series import SeriesOptions, choose_effort
from scotopic.tasks.restore.movie.stacks import denoise_time_series
from scotopic.tasks.restore.movie.survey import Survey
from scotopic.tasks.restore.windows import planes_in_line


def denoise_movies(
    stack: Stack, read: Callable[[int], Tensor], axis: str, job: Job
) -> Iterator[Tensor]:
    """Denoise `stack` as time series along `axis`, and yield each result [layers, C, H, W].

    `read` returns the plane with a given index. The series in the middle of the stack gives `job`
    its samples for the report.
    """
    middle, _ = planes_in_line(stack.layout, _middle_plane(stack), axis)
    effort = choose_effort(len(stack) * math.prod(stack.plane_shape), len(middle), job.budget)
    options = SeriesOptions(*effort, job.seed, job.uncertainty, job.scratch)
    has_noise = False

    def keep_sample(line: range, channel: int, survey: Survey, output: Tensor) -> None:
        nonlocal has_noise
        has_noise = True
        if line == middle:
            several = stack.plane_shape[0] > 1
            name = f"{stack.name}, channel {channel + 1}" if several else stack.name
            job.add_sample(movie_sample(name, survey, output))

    yield from denoise_time_series(stack, read, axis, options, keep_sample, job.on_progress)
    if not has_noise:
        job.note(f"{stack.name} is unchanged, because no noise can be measured between its frames.")


def _middle_plane(stack: Stack) -> int:
    """Return the index of the plane in the middle of every axis.

    The middle is used because the ends of a depth stack are often empty.
    """
    index = 0
    for _, size in stack.leading:
        index = index * size + size // 2
    return min(index, len(stack) - 1)
