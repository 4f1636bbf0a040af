"""Denoise the time series in a stack: one for each channel, depth and position."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor

from scotopic.data.io.formats.stacks import Layout, Stack
from scotopic.data.pixels.arrays import Pixels, largest_of, to_unit
from scotopic.tasks.restore.movie.lowrank import blur_frames
from scotopic.tasks.restore.movie.series import (
    IN_MEMORY,
    SMALLEST_SIDE,
    SeriesOptions,
    choose_effort,
    denoise_series,
)
from scotopic.tasks.restore.movie.survey import Survey
from scotopic.tasks.restore.windows import line_of

# Gets the numbers of a series' planes and its channel, and then what `denoise_series` passes on.
OnSample = Callable[[range, int, Survey, Tensor], None]

# Planes along an unnamed axis are a time series if there are so many, and they are alike. A trained
# network does well on a short stack, so there the filter takes over only for a longer one.
_FEWEST_UNNAMED, _FEWEST_UNNAMED_IF_TRAINED = 16, 100
_COMPARED_PAIRS, _ALIKE = 16, 0.15


def time_axis(stack: Stack, read: Callable[[int], Tensor]) -> str | None:
    """Return the letter of the axis along which a stack is a movie, if it is one."""
    sizes = dict(stack.leading)
    if sizes.get("T", 0) > 1:
        return "T"
    if sizes.get("Q", 0) < _FEWEST_UNNAMED:
        return None
    line, _ = line_of(stack.layout, len(stack) // 2, "Q")
    pairs = list(pairwise(line))[:: len(line) // _COMPARED_PAIRS or 1]
    details = [[_coarse_detail(read(index)) for index in pair] for pair in pairs]
    likeness = [torch.cosine_similarity(first, second, dim=0) for first, second in details]
    return "Q" if likeness and torch.stack(likeness).median() > _ALIKE else None


def _coarse_detail(plane: Tensor) -> Tensor:
    """Return the detail of a plane [C, H, W] that is coarser than noise and finer than shading."""
    plane = (plane - plane.nanmedian()).nan_to_num(0, 0, 0)
    return (blur_frames(plane, 2) - blur_frames(plane, 6)).flatten()


def filtered_axis(layout: Layout, plane_shape: Sequence[int], alike_along: str) -> str | None:
    """Return the axis along which a trained denoiser gives a stack to the filter, if it does.

    `alike_along` is the axis along which its training planes were alike, and empty if none was.
    """
    sizes = dict(layout.leading)
    if min(plane_shape[1:]) < SMALLEST_SIDE:
        return None
    if sizes.get("T", 0) > 1:
        return "T"
    return "Q" if alike_along and sizes.get("Q", 0) >= _FEWEST_UNNAMED_IF_TRAINED else None


def in_own_units(read: Callable[[int], Pixels], bits: int) -> Callable[[int], Tensor]:
    """Make a reader of planes give the numbers that a file of `bits` stores, as float32."""

    def read_numbers(index: int) -> Tensor:
        values = to_unit(read(index))
        return values.mul_(largest_of(bits)).round_() if bits else values

    return read_numbers


def filtered(stack: Stack, read: Callable[[int], Pixels], axis: str) -> Iterator[Tensor]:
    """Yield each plane [C, H, W] of a time series, denoised with the default effort."""
    pixels = len(stack) * math.prod(stack.plane_shape)
    options = SeriesOptions(*choose_effort(pixels, dict(stack.leading)[axis], None))
    results = denoise_time_series(stack, in_own_units(read, stack.bits), axis, options)
    return (layers[0] for layers in results)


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
