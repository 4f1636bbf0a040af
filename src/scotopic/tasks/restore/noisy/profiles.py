"""Measure the noise of each file in a split, and summarise it for the data as a whole."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from statistics import median

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from scotopic.data.pixels.arrays import to_unit
from scotopic.errors import InputError
from scotopic.tasks.restore.data.pairs import Pairs
from scotopic.tasks.restore.masked import wide_regions
from scotopic.tasks.restore.noisy.noise import (
    FEWEST_BLOCKS,
    SIDE,
    Array,
    Noise,
    dct_blocks,
    fit_noise_model,
)

NOISE_LEVEL_COLUMN = "noise"  # The name of the column of measured noise levels.

# Sample sizes: images of a split, planes of a stack (at least), and images of a split whose sides
# are shorter than `_LARGE` pixels.
_FILES, _PLANES, _SMALL_FILES, _LARGE = 48, 8, 256, 128
_FEWEST_POOLED = 16  # The fewest blocks, from all files together, in which noise can be measured.
_LEVEL_WIDTH = 6  # The width of a group of noise levels, in dB.
_FAINTEST, _LARGEST = 1e-11, 1e14  # The range of values whose sums of squares fit in float32.
_BLANK = "These images are blank: all pixels of each are equal. Check how they were saved."


class NoiseProfiles:
    """The measured noise of each image in a split, looked up by the image's index.

    A file is measured on first use, and its planes share the result. Files that are too small to
    measure get an estimate pooled over the split.
    """

    def __init__(self, pairs: Pairs) -> None:
        self._pairs, self._known = pairs, dict[int, Noise]()

    def __getitem__(self, index: int) -> Noise:
        """Return the noise of the split's image `index`, in units where white is 1."""
        owner = int(self._pairs.inputs.owners[self._pairs.rows[index]])
        if owner not in self._known:
            blocks = self._blocks(owner)
            self._known[owner] = (
                fit_noise_model(blocks) if blocks.shape[1] >= FEWEST_BLOCKS else self._pooled
            )
        return self._known[owner]

    def _blocks(self, owner: int) -> Array:
        """Return the DCT blocks of an evenly spaced sample of the planes of stack `owner`."""
        first, end = np.searchsorted(self._pairs.inputs.owners, [owner, owner + 1])
        most = max(_PLANES, 2**19 // int(self._pairs.inputs.shapes[first, 1:].prod()))
        return self._measured_blocks(range(first, end, -(-(end - first) // most)))

    def _measured_blocks(self, rows: Sequence[int]) -> Array:
        """Return the DCT blocks of the planes `rows`, without those that touch a mask or a border.

        Hot pixels and dead lines may touch nearly every block, so they are filled instead.
        """
        planes = [self._plane(row) for row in rows]
        masks = [torch.from_numpy(self._pairs.inputs.unmeasured(row))[None] for row in rows]
        marked = []
        for plane, mask in zip(planes, masks, strict=True):
            # A blank channel must not take the blocks of the other channels with it.
            in_use = ~mask[0].flatten(1).all(1)
            if in_use.any():
                marked.append(plane.masked_fill(wide_regions(mask)[0, in_use].any(0), torch.nan))
        if not marked:
            return np.empty((len(planes[0]), 0, SIDE, SIDE), np.float32)
        blocks = dct_blocks(marked)
        return blocks[:, np.isfinite(blocks[:, :, 0, 0]).all(0)]

    def _plane(self, row: int) -> Tensor:
        """Return plane `row` scaled so that white is 1. Reject values too large to be squared."""
        plane = to_unit(self._pairs.inputs[row]) / self._pairs.levels[0].white
        if (largest := float(plane.abs().max())) > _LARGEST:
            raise InputError(
                f"{self._pairs.inputs.names[row]} has values as large as {largest:.0e}, so its "
                "noise cannot be measured. If they mark missing pixels, replace them; otherwise "
                "divide the images by a constant."
            )
        return plane

    @cached_property
    def _pooled_blocks(self) -> Array:
        """Return the DCT blocks of a sample of images from the whole split."""
        small = max(self._pairs.shape[1:]) < _LARGE
        rows = self._pairs.rows[self._pairs.sample(_SMALL_FILES if small else _FILES).numpy()]
        return self._measured_blocks(rows.tolist())

    @cached_property
    def _pooled(self) -> Noise:
        """Return the noise measured over the whole split, for files too small to measure alone."""
        blocks = self._pooled_blocks
        if blocks.shape[1] < _FEWEST_POOLED:
            facts = self._pairs.facts
            if (facts["low"] == facts["peak"]).all():
                raise InputError(_BLANK)
            _, height, width = self._pairs.shape
            noun = "images" if len(self._pairs) > 1 else "image"
            raise InputError(
                f"The noise cannot be measured in {len(self._pairs):,} {noun} of {width}×{height} "
                "pixels, because that is too few pixels. Give one image of at least 64×64, or more "
                f"images of at least {SIDE}×{SIDE}. Masks and constant areas do not count. "
                "If the images are clean, give --no-noisy."
            )
        return fit_noise_model(blocks)

    @cached_property
    def sample(self) -> list[Noise]:
        """Return the noise of an evenly spaced sample of the images, without the blank ones.

        Raise an `InputError` if the images are all blank, too faint or too small to measure.
        """
        noises = [self[index] for index in self._pairs.sample(_FILES).tolist()]
        if not (not_blank := [noise for noise in noises if noise.contrast > 0]):
            raise InputError(_BLANK)
        if max(noise.contrast for noise in not_blank) < _FAINTEST:
            raise InputError(
                f"These images vary by less than {_FAINTEST:.0e}, so their noise cannot be "
                "measured. Multiply them by a constant."
            )
        return not_blank

    @cached_property
    def usual_std(self) -> float:
        """Return the median standard deviation of the sampled images' noise."""
        return median(noise.std for noise in self.sample)

    def description(self) -> str:
        """Describe the strength and the spatial correlation of the noise in a sentence or two."""
        share = median(noise.std / noise.contrast for noise in self.sample)
        correlated = [noise.correlation for noise in self.sample if noise.correlated]
        text = f"Their noise is {share:.0%} of their contrast"
        if not correlated:
            return f"{text}, and independent from pixel to pixel."
        across, down = np.median(correlated, 0)
        where = (
            f"In {len(correlated) / len(self.sample):.0%} of them it"
            if len(correlated) < len(self.sample)
            else "It"
        )
        return (
            f"{text}. {where} correlates by {across:z.2f} along rows and {down:z.2f} along columns."
        )


def with_noise_levels(pairs: Pairs) -> Pairs:
    """Add a column that groups the images by their file's contrast-to-noise ratio.

    It is named `NOISE_LEVEL_COLUMN`, and its values are ranges such as "6-12 dB".
    """
    profiles = NoiseProfiles(pairs)
    ratios = np.array([profiles[n].contrast / profiles[n].std for n in range(len(pairs))])
    lows = (20 * np.log10(ratios.clip(1)) // _LEVEL_WIDTH * _LEVEL_WIDTH).astype(int)
    names: NDArray[np.str_] = np.array([f"{low}-{low + _LEVEL_WIDTH} dB" for low in lows])
    return replace(pairs, columns={**pairs.columns, NOISE_LEVEL_COLUMN: names})
