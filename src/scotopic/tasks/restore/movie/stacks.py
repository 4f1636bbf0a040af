"""Denoise the time series in a stack: one for each channel, depth and position."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor

from scotopic.data.io.formats.stacks import Layout, Stack
from scotopic.data.pixels.arrays import Pixels, max_value_of, to_unit
from scotopic.tasks.restore.movie.lowrank import blur_frames
from scotopic.tasks.restore.movie.series import (
    IN_MEMORY,
    SMALLEST_SIDE,
    SeriesOptions,
    choose_effort,
    denoise_series,
)
from scotopic.tasks.restore.movie.survey import Survey
from scotopic.tasks.restore.windows import planes_in_line

# Called with the indices of a series' planes, its channel, its survey and its denoised sample.
OnSample = Callable[[range, int, Survey, Tensor], None]

# Planes along an unnamed axis count as a time series if there are at least this many and they are
# alike. A trained network does well on short stacks, so the filter replaces it only on long ones.
_FEWEST_UNNAMED, _FEWEST_UNNAMED_IF_TRAINED = 16, 100
_COMPARED_PAIRS, _MIN_SIMILARITY = 16, 0.15


def time_axis(stack: Stack, read: Callable[[int], Tensor]) -> str | None:
    """Return the letter of the axis along which `stack` is a movie, or None if it is not one.

    This is "T" if the stack has a time axis. It is "Q", an unnamed axis, if that has many planes
    and consecutive ones look alike. `read` returns the plane with a given index.
    """
    sizes = dict(stack.leading)
    if sizes.get("T", 0) > 1:
        return "T"
    if sizes.get("Q", 0) < _FEWEST_UNNAMED:
        return None
    line, _ = planes_in_line(stack.layout, len(stack) // 2, "Q")
    pairs = list(pairwise(line))[:: len(line) // _COMPARED_PAIRS or 1]
    details = [[_coarse_detail(read(index)) for index in pair] for pair in pairs]
    likeness = [torch.cosine_similarity(first, second, dim=0) for first, second in details]
    return "Q" if likeness and torch.stack(likeness).median() > _MIN_SIMILARITY else None


def _coarse_detail(plane: Tensor) -> Tensor:
    """Return the detail of a plane [C, H, W] that is coarser than noise and finer than shading."""
    plane = (plane - plane.nanmedian()).nan_to_num(0, 0, 0)
    return (blur_frames(plane, 2) - blur_frames(plane, 6)).flatten()


def filtered_axis(layout: Layout, plane_shape: Sequence[int], alike_along: str) -> str | None:
    """Return the axis along which a trained model applies the movie filter to a stack.

    Return None if the model's network is used instead. `alike_along` is the axis along which the
    model's training planes were alike, or "" if there was none.
    """
    sizes = dict(layout.leading)
    if min(plane_shape[1:]) < SMALLEST_SIDE:
        return None
    if sizes.get("T", 0) > 1:
        return "T"
    return "Q" if alike_along and sizes.get("Q", 0) >= _FEWEST_UNNAMED_IF_TRAINED else None


def raw_value_reader(read: Callable[[int], Pixels], bits: int) -> Callable[[int], Tensor]:
    """Wrap the plane reader `read` so that it returns a file's raw pixel values as float32.

    `bits` is the file's bit depth, or 0 for floats.
    """

    def read_numbers(index: int) -> Tensor:
        values = to_unit(read(index))
        return values.mul_(max_value_of(bits)).round_() if bits else values

    return read_numbers


def apply_movie_filter(stack: Stack, read: Callable[[int], Pixels], axis: str) -> Iterator[Tensor]:
    """Apply the movie filter along `axis` with default effort, and yield each plane [C, H, W].

    `read` returns the plane with a given index. The results are in the file's raw pixel values.
    """
    pixels = len(stack) * math.prod(stack.plane_shape)
    options = SeriesOptions(*choose_effort(pixels, dict(stack.leading)[axis], None))
    results = denoise_time_series(stack, raw_value_reader(read, stack.bits), axis, options)
    return (layers[0] for layers in results)


def denoise_time_series(
    stack: Stack,
    read: Callable[[int], Tensor],
    axis: str,
    options: SeriesOptions,
    on_sample: OnSample | None = None,
    on_progress: Callable[[float], None] = lambda planes: None,
) -> Iterator[Tensor]:
    """Denoise each time series along `axis`, and yield each plane's result in the stack's order.

    Each channel, depth and position is a series of its own. `read` returns a plane [C, H, W], and
    each result is [layers, C, H, W], with the layers of `denoise_series`. `on_progress` is called
    with the work just done, in planes.
    """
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
        line, place = planes_in_line(stack.layout, index, axis)
        if line not in running:
            running[line] = [start(line, channel) for channel in range(channels)]
        yield torch.stack([next(series) for series in running[line]], 1)
        if place == len(line) - 1:
            del running[line]
