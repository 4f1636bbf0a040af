"""Denoise the time series in a stack: one for each channel, depth and position."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from scotopic.data.io.formats.stacks import Layout, Stack
from scotopic.tasks.restore.movie.series import IN_MEMORY, SeriesOptions, denoise_series
from scotopic.tasks.restore.movie.survey import Survey
from scotopic.tasks.restore.windows import line_of

# Gets the numbers of a series' planes and its channel, and then what `denoise_series` passes on.
OnSample = Callable[[range, int, Survey, Tensor], None]

_FEWEST_UNNAMED = 16  # So many planes without a named axis are taken for a time series.


def time_axis(layout: Layout) -> str | None:
    """Return the letter of the axis along which a stack is a movie, if it is one."""
    sizes = dict(layout.leading)
    if sizes.get("T", 0) > 1:
        return "T"
    return "Q" if sizes.get("Q", 0) >= _FEWEST_UNNAMED else None


def denoise_time_series(
    stack: Stack,
    read: Callable[[int], Tensor],
    axis: str,
    options: SeriesOptions,
    on_sample: OnSample | None = None,
    on_progress: Callable[[float], None] = lambda planes: None,
) -> Iterator[Tensor]:
    """Yield each plane's result [layers, C, H, W] in order. `read` gives a plane [C, H, W]."""
    channels = stack.plane_shape[0]

    def start(line: range, channel: int) -> Iterator[Tensor]:
        return denoise_series(
            lambda number: read(line[number])[channel],
            len(line),
            replace(options, in_memory=max(1, IN_MEMORY // (line.step * channels))),
            partial(on_sample, line, channel) if on_sample else None,
            lambda frames: on_progress(frames / channels),
        )

    running: dict[range, list[Iterator[Tensor]]] = {}
    for index in range(len(stack)):
        line, place = line_of(stack.layout, index, axis)
        if line not in running:
            running[line] = [start(line, channel) for channel in range(channels)]
        yield torch.stack([next(series) for series in running[line]], 1)
        if place == len(line) - 1:
            del running[line]
