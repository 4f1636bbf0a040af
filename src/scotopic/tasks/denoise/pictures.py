"""Denoise a stack's planes as pictures, and describe what was done for the report."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from scotopic.data.io.formats.stacks import Stack
from scotopic.errors import InputError
from scotopic.tasks.denoise.job import Job
from scotopic.tasks.restore.checks.sample import Sample
from scotopic.tasks.restore.masked import wide_regions
from scotopic.tasks.restore.movie.frames import brightest_window
from scotopic.tasks.restore.noisy.synthesis import coloured
from scotopic.tasks.restore.picture.denoiser import PictureDenoiser, fit_pictures
from scotopic.tasks.restore.picture.depth import Guide, guide_for
from scotopic.tasks.restore.picture.tiles import TILE, max_tile_height
from scotopic.tasks.restore.unmeasured import UnchangedPixels, fill_unmeasured, find_unmeasured
from scotopic.tasks.restore.windows import planes_in_line

_FITTED_PIXELS, _MOST_FITTED = 2**22, 16  # Limits on the planes that the denoiser is fitted to.
# The most neighbours on each side of a plane, and the most values that they may hold in memory.
_REACH, _NEIGHBOURS_VALUES = 16, 2**26
_SAMPLE_SIDE = 192


class _Plane(NamedTuple):
    """The channels [C, H, W] of a plane that are denoised together.

    `filled` is `original` with the pixels that `unmeasured` marks filled in.
    """

    original: Tensor
    filled: Tensor
    unmeasured: Tensor


class _Result(NamedTuple):
    """A denoised plane, and the denoiser that produced it."""

    layers: Tensor  # [L, C, H, W]
    denoiser: PictureDenoiser  # With its blending weights fixed to those used for this plane.


def denoise_pictures(stack: Stack, read: Callable[[int], Tensor], job: Job) -> Iterator[Tensor]:
    """Denoise the planes of `stack` as still pictures, and yield each result [layers, C, H, W].

    `read` returns the plane with a given index.

    Three channels are denoised together, as colours. Any other number is denoised one by one.
    In a depth stack, each plane is guided by its neighbours.
    """
    channels, height, width = stack.plane_shape
    reach = min(_REACH, max(1, _NEIGHBOURS_VALUES // (2 * channels * height * width)))
    together = max(1, max_tile_height(TILE, width) // height)

    @lru_cache(2 * reach + together)
    def parts(index: int) -> list[_Plane]:
        return [_prepared(part) for part in read(index).split(3 if channels == 3 else 1)]

    denoisers, unchanged = _fit(stack, parts, job), UnchangedPixels()
    for slab in _slabs(stack, together):
        results = []
        for number, denoiser in enumerate(denoisers):
            planes, guides = [parts(index)[number] for index in slab], []
            for index, plane in zip(slab, planes, strict=True):
                unchanged.add(plane.original, plane.unmeasured)
                others = [parts(other)[number].filled for other in _nearest(stack, index, reach)]
                guides.append(guide_for(plane.filled, others))
            results.append(_denoise(denoiser, planes, guides, uncertainty=job.uncertainty))
            if len(stack) // 2 in slab:
                name = f"{stack.name}, channel {number + 1}" if denoisers[1:] else stack.name
                place = slab.index(len(stack) // 2)
                _keep_sample(name, planes[place], guides[place], results[-1][place], job)
        if slab.stop == len(stack) and unchanged.total:
            job.note(f"{stack.name}: {unchanged.note()}")
        job.on_progress(len(slab))
        for by_channel in zip(*results, strict=True):
            yield torch.cat([result.layers for result in by_channel], 1)


def _prepared(plane: Tensor) -> _Plane:
    """Find the unmeasured pixels of `plane` [C, H, W], and fill them."""
    mask = find_unmeasured(plane[None])
    return _Plane(plane, fill_unmeasured(plane[None], mask)[0], mask[0])


def _fit(stack: Stack, parts: Callable[[int], list[_Plane]], job: Job) -> list[PictureDenoiser]:
    """Fit denoisers to planes sampled evenly from `stack`, one for each group of channels.

    Three channels form one group, and otherwise each channel is a group of its own. `parts(index)`
    returns the groups of one plane.
    """
    _, height, width = stack.plane_shape
    count = min(len(stack), _MOST_FITTED, max(1, _FITTED_PIXELS // (height * width)))
    chosen = ((np.arange(count) + 0.5) * len(stack) / count).astype(int).tolist()
    groups = list(zip(*map(parts, chosen), strict=True))
    try:
        return [
            fit_pictures(
                [plane.filled for plane in group],
                masks=[_wide_mask(plane.unmeasured) for plane in group],
                budget=job.budget and job.budget / len(groups),
                seed=job.seed,
                pixels=len(stack) * height * width,
            )
            for group in groups
        ]
    except InputError as error:
        raise InputError(f"{stack.name} cannot be denoised. {error}") from None


def _wide_mask(unmeasured: Tensor) -> Tensor:
    """Return a mask [H, W] of the wide regions, such as borders, in `unmeasured` [C, H, W].

    A region in any channel counts, except in channels that are wholly unmeasured. Single hot pixels
    and dead lines are left out.
    """
    return wide_regions(unmeasured[None])[0, ~unmeasured.flatten(1).all(1)].any(0)


def _slabs(stack: Stack, most: int) -> Iterator[range]:
    """Yield ranges of plane indices that are denoised together, in the stack's order.

    Each holds at most `most` planes at consecutive depths, and they are of about equal length.
    """
    start = 0
    while start < len(stack):
        line, place = planes_in_line(stack.layout, start, "Z")
        left = len(line) - place if line.step == 1 else 1
        length = left // -(-left // most)
        yield range(start, start + length)
        start += length


def _nearest(stack: Stack, index: int, reach: int) -> list[int]:
    """Return the indices of the planes within `reach` depths of plane `index`, nearest first."""
    line, place = planes_in_line(stack.layout, index, "Z")
    around = line[max(0, place - reach) : place + reach + 1]
    return sorted(around, key=lambda other: abs(other - index))[1:]


def _denoise(
    denoiser: PictureDenoiser,
    planes: Sequence[_Plane],
    guides: Sequence[Guide | None],
    *,
    uncertainty: bool = False,
) -> list[_Result]:
    """Denoise consecutive `planes`, and return each result with the denoiser as tuned for it.

    `guides` holds each plane's weighted mean of its neighbours, or None. Pixels without a
    measurement keep their values, and their uncertainty is NaN.
    """
    results = []
    for _, group in groupby(zip(planes, guides, strict=True), lambda pair: pair[1] is None):
        run = list(group)
        filled, run_guides = (
            [plane.filled for plane, _ in run],
            [guide for _, guide in run if guide],
        )
        tuned = denoiser.tuned_to(filled, run_guides)
        outputs = tuned.denoise(filled, run_guides, uncertainty=uncertainty)
        results += [_Result(layers, tuned) for layers in outputs]
    for plane, (layers, _) in zip(planes, results, strict=True):
        layers[0] = plane.original.where(plane.unmeasured, layers[0])
        layers[1:].masked_fill_(plane.unmeasured, torch.nan)
    return results


def _keep_sample(name: str, plane: _Plane, guide: Guide | None, result: _Result, job: Job) -> None:
    """Give `job` the brightest part of a denoised plane as a sample for the report's checks.

    If the plane had no noise, add a note that says so instead.
    """
    layers, denoiser = result
    if not denoiser.found_noise:
        job.note(f"{name}: no noise was found, so it is unchanged.")
        return
    if plane.unmeasured.all():
        return
    noisy, shown = (
        part.masked_fill(plane.unmeasured, torch.nan) for part in (plane.original, layers[0])
    )
    rows, columns = brightest_window(shown.nanmean(0), _SAMPLE_SIDE)
    facts = [
        f"The checks use rows {rows.start} to {rows.stop - 1}, and columns {columns.start} to "
        f"{columns.stop - 1}.",
        f"The noise has a standard deviation of about {denoiser.noise.std:.3g}.",
        denoiser.description,
    ]
    if guide:
        guide = Guide(*(part[:, rows, columns].clone() for part in guide))
        facts.append(
            "Each plane is guided by its neighbours. The checks change only the middle plane, so "
            "they describe structures that are one plane thick."
        )
    sample = Sample(
        name,
        is_movie=False,
        noisy=noisy[:, rows, columns].clone(),
        output=shown[:, rows, columns].clone(),
        denoise=lambda picture: _denoise(denoiser, [_prepared(picture)], [guide])[0].layers[0],
        variance=lambda level: torch.from_numpy(denoiser.noise.deviations(level.numpy())).square(),
        facts=lambda: facts,
        correlate=lambda white: coloured(white, denoiser.noise),
    )
    job.add_sample(sample)
