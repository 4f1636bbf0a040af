"""Fit a denoiser to noisy pictures, and apply it to planes of any size."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from scotopic.errors import InputError
from scotopic.tasks.restore.noisy.noise import FEWEST_BLOCKS, Noise, blocks_of, measure
from scotopic.tasks.restore.picture.mixture import mixture_filter
from scotopic.tasks.restore.picture.non_local import non_local_filter
from scotopic.tasks.restore.picture.observation import Observation
from scotopic.tasks.restore.picture.shrinkage import error_variances

_TILE, _MARGIN = 512, 16
_NOISE_FREE = 1e-4  # Noise below this share of the contrast is rounding error.
_INTERVAL = 1.645


@dataclass(frozen=True)
class PictureDenoiser:
    """A denoiser for planes whose noise is like that of the sample that it was fitted to."""

    noise: Noise
    description: str
    assumed: Noise | None
    seed: int

    def __call__(self, plane: Tensor, neighbours: Sequence[Tensor] = ()) -> Tensor:
        """Denoise `plane` [C, H, W], and keep its mean."""
        if self.assumed is None:
            return plane.clone()
        output = torch.empty_like(plane)
        for inner, outer, kept in _tiles(*plane.shape[1:]):
            observation = Observation.of(_padded(plane[outer]), self.assumed)
            generator = torch.Generator().manual_seed(self.seed)
            pilot = mixture_filter(observation, 16, 2, 12, generator)
            estimate = (pilot + non_local_filter(observation, pilot, 8, 4)) / 2
            output[inner] = observation.to_plane(estimate)[kept]
        return output + (plane - output).mean((1, 2), keepdim=True)

    def half_width(self, plane: Tensor, output: Tensor) -> Tensor:
        """Estimate half the width of a 90% interval for each pixel of `output`."""
        widths = torch.zeros_like(plane)
        if self.assumed is None:
            return widths
        for inner, outer, kept in _tiles(*plane.shape[1:]):
            observation = Observation.of(_padded(plane[outer]), self.assumed)
            centred = _padded(output[outer]) - observation.means
            estimate = torch.tensordot(observation.unmixing.inverse(), centred, 1)
            variances = error_variances(observation, estimate, 16, 4)
            variances = torch.tensordot(observation.unmixing.square(), variances, 1)
            widths[inner] = _INTERVAL * variances.sqrt()[kept]
        return widths


def fit_pictures(
    sample: Sequence[Tensor],
    *,
    budget: float | None = None,
    seed: int = 0,
    on_progress: Callable[[float], None] | None = None,
) -> PictureDenoiser:
    """Measure the noise of the planes [C, H, W] in `sample`, and fit a denoiser to it.

    `on_progress` is called with the share of the work that is done.
    """
    blocks = blocks_of([plane.float() for plane in sample])
    if blocks.shape[1] < FEWEST_BLOCKS:
        raise InputError(
            "The pictures are too small for their noise to be measured. Give one of at least "
            "64×64 pixels, or several of at least 16×16."
        )
    noise = assumed = measure(blocks)
    if on_progress:
        on_progress(1.0)
    if noise.std <= _NOISE_FREE * noise.contrast or noise.contrast == 0:
        return PictureDenoiser(noise, "No noise was found, so nothing was changed.", None, seed)
    if noise.processed:
        channels = len(noise.levels)
        variance = (
            1.5 * noise.std**2 * float(noise.spectrum[1:5, 1:5].mean((0, 1)).sum()) / channels
        )
        assumed = replace(
            noise,
            spectrum=np.broadcast_to(np.eye(channels, dtype=np.float32), noise.spectrum.shape),
            variances=np.full_like(noise.variances, variance),
            std=variance**0.5,
            correlated=False,
        )
    description = "The output is the mean of a mixture model of patches and a non-local filter."
    return PictureDenoiser(noise, description, assumed, seed)


Region = tuple[slice, slice, slice]


def _tiles(height: int, width: int) -> Iterator[tuple[Region, Region, Region]]:
    """Yield each tile's place, its place with a margin, and its place within the latter."""

    def spans(size: int) -> Iterator[tuple[slice, slice, slice]]:
        count = -(-size // _TILE)
        for index in range(count):
            start, stop = index * size // count, (index + 1) * size // count
            first = max(0, start - _MARGIN)
            yield (
                slice(start, stop),
                slice(first, stop + _MARGIN),
                slice(start - first, stop - first),
            )

    for down in spans(height):
        for across in spans(width):
            inner, outer, kept = ((slice(None), *pair) for pair in zip(down, across, strict=True))
            yield inner, outer, kept


def _padded(tile: Tensor) -> Tensor:
    below, right = (max(-size % 8, 16 - size) for size in tile.shape[1:])
    return F.pad(tile.float(), (0, right, 0, below), "replicate")
