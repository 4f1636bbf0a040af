"""Denoise a stack as a movie or as separate pictures, according to its axes."""

from collections.abc import Iterator

from torch import Tensor

from scotopic.data.io.formats.stacks import Stack
from scotopic.errors import InputError
from scotopic.tasks.denoise.job import Job
from scotopic.tasks.denoise.movies import denoise_movies
from scotopic.tasks.denoise.pictures import denoise_pictures
from scotopic.tasks.restore.movie.series import SMALLEST_SIDE
from scotopic.tasks.restore.movie.stacks import in_own_units, time_axis


def check_stack(stack: Stack) -> None:
    _, height, width = stack.plane_shape
    if min(height, width) < SMALLEST_SIDE:
        raise InputError(
            f"{stack.name} has planes of {width}×{height} pixels, which is too small to denoise. "
            f"Give at least {SMALLEST_SIDE} on each side, or check --axes."
        )


def denoise_stack(stack: Stack, job: Job) -> Iterator[Tensor]:
    """Yield each plane's result [layers, C, H, W], in the stack's own units.

    The first layer holds the values. With `job.uncertainty`, a second holds half the width of their
    90% intervals.
    """
    with stack.reader() as read_pixels:
        read = in_own_units(read_pixels, stack.bits)
        if (axis := time_axis(stack, read)) is None:
            yield from denoise_pictures(stack, read, job)
            return
        if axis != "T":
            job.note(
                f"{stack.name} does not name its axes, and its planes are alike, so they were "
                "taken for a time series. If they are depths, give --axes ZYX."
            )
        yield from denoise_movies(stack, read, axis, job)
