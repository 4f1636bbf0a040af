"""Denoise a stack as a movie or as separate pictures, according to its axes."""

from collections.abc import Iterator

from torch import Tensor

from scotopic.data.io.formats.stacks import Stack
from scotopic.errors import InputError
from scotopic.tasks.denoise.job import Job
from scotopic.tasks.denoise.movies import denoise_movies
from scotopic.tasks.denoise.pictures import denoise_pictures
from scotopic.tasks.restore.movie.series import SMALLEST_SIDE
from scotopic.tasks.restore.movie.stacks import raw_value_reader, time_axis


def check_stack(stack: Stack) -> None:
    """Raise an `InputError` if the planes of `stack` are too small to denoise."""
    _, height, width = stack.plane_shape
    if min(height, width) < SMALLEST_SIDE:
        raise InputError(
            f"{stack.name} has planes of {width}×{height} pixels, which is too small to denoise. "
            f"Each side needs at least {SMALLEST_SIDE} pixels. If the axes were misread, name "
            "them with --axes."
        )


def denoise_stack(stack: Stack, job: Job) -> Iterator[Tensor]:
    """Denoise `stack`, and yield each plane's result [layers, C, H, W] in the stack's own units.

    A time series gets the movie filter, and any other stack the picture filters.

    The first layer holds the values. With `job.uncertainty`, a second holds half the width of their
    90% intervals.
    """
    with stack.reader() as read_pixels:
        read = raw_value_reader(read_pixels, stack.bits)
        if (axis := time_axis(stack, read)) is None:
            yield from denoise_pictures(stack, read, job)
            return
        if axis != "T":
            job.note(
                f"{stack.name} does not name its axes, and its planes are alike, so they were "
                "taken for a time series. If they are depths, give --axes ZYX."
            )
        yield from denoise_movies(stack, read, axis, job)
