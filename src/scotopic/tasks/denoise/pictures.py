"""Denoise a stack's planes as pictures, and describe what was done for the report."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from scotopic.data.io.formats.stacks import Stack
from scotopic.errors import InputError
from scotopic.tasks.denoise.job import Job
from scotopic.tasks.denoise.sample import Sample
from scotopic.tasks.restore.movie.frames import brightest_window
from scotopic.tasks.restore.picture.denoiser import PictureDenoiser, fit_pictures
from scotopic.tasks.restore.unmeasured import fill_unmeasured, find_unmeasured

_FITTED_PIXELS, _MOST_FITTED = 2**22, 16  # Limits on the planes that the denoiser is fitted to.
_SAMPLE_SIDE = 192


def denoise_pictures(stack: Stack, read: Callable[[int], Tensor], job: Job) -> Iterator[Tensor]:
    """Yield each plane's result [layers, C, H, W].

    Three channels are denoised together, as colours. Any other number is denoised one by one.
    """
    channels, height, width = stack.plane_shape
    size = channels if channels == 3 else 1
    count = min(len(stack), _MOST_FITTED, max(1, _FITTED_PIXELS // (height * width)))
    chosen = ((np.arange(count) + 0.5) * len(stack) / count).astype(int).tolist()
    groups = list(zip(*(_filled(read(index))[0].split(size) for index in chosen), strict=True))
    budget = job.budget and job.budget / len(groups)
    try:
        denoisers = [fit_pictures(group, budget=budget, seed=job.seed) for group in groups]
    except InputError as error:
        raise InputError(f"Cannot denoise {stack.name}. {error}") from None
    for index in range(len(stack)):
        parts = []
        for number, plane in enumerate(read(index).split(size)):
            parts.append(_denoise(denoisers[number], plane, uncertainty=job.uncertainty))
            if index == len(stack) // 2:
                name = f"{stack.name}, channel {number + 1}" if groups[1:] else stack.name
                _keep_sample(name, denoisers[number], plane, parts[-1][0], job)
        job.on_progress(1)
        yield torch.cat(parts, 1)


def _filled(plane: Tensor) -> tuple[Tensor, Tensor]:
    mask = find_unmeasured(plane[None])
    return fill_unmeasured(plane[None], mask)[0], mask[0]


def _denoise(denoiser: PictureDenoiser, plane: Tensor, *, uncertainty: bool = False) -> Tensor:
    """Return the layers for `plane`. Pixels without a measurement keep their values."""
    filled, mask = _filled(plane)
    output = denoiser(filled)
    layers = [plane.where(mask, output)]
    if uncertainty:
        layers.append(denoiser.half_width(filled, output).masked_fill(mask, torch.nan))
    return torch.stack(layers)


def _keep_sample(
    name: str, denoiser: PictureDenoiser, plane: Tensor, output: Tensor, job: Job
) -> None:
    if (plane == output).logical_or(plane.isnan()).all():
        job.note(f"No noise was found in {name}, so it is unchanged.")
        return
    rows, columns = brightest_window(output.mean(0), _SAMPLE_SIDE)
    unmeasured = find_unmeasured(plane[None])[0]
    noisy, shown = (part.masked_fill(unmeasured, torch.nan) for part in (plane, output))
    facts = [
        f"The checks use rows {rows.start} to {rows.stop - 1}, and columns {columns.start} to "
        f"{columns.stop - 1}.",
        f"The noise has a standard deviation of about {denoiser.noise.std:.3g}.",
        denoiser.description,
    ]
    sample = Sample(
        name,
        is_movie=False,
        noisy=noisy[:, rows, columns].clone(),
        output=shown[:, rows, columns].clone(),
        denoise=lambda picture: _denoise(denoiser, picture)[0],
        variance=lambda level: torch.from_numpy(denoiser.noise.deviations(level.numpy())).square(),
        facts=lambda: facts,
    )
    job.add_sample(sample)
