"""The noise of each file of a split, and what it says of the data as a whole."""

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
    blocks_of,
    measure,
)

LEVEL = "noise"  # The column of measured noise levels.

_FILES, _PLANES, _SMALL_FILES, _LARGE = 48, 8, 256, 128
_FEWEST_POOLED = 16  # Blocks.
_LEVEL_WIDTH = 6  # dB
_FAINTEST, _LARGEST = 1e-11, 1e14  # Sums of their squares must fit in float32.
_BLANK = "These images are blank: each has one value. Check how they were saved."


class NoiseProfiles:
    """A file is measured when it is first asked for. Those too small for that are pooled."""

    def __init__(self, pairs: Pairs) -> None:
        self._pairs, self._known = pairs, dict[int, Noise]()

    def __getitem__(self, index: int) -> Noise:
        """Of the split's image `index`, with white at 1."""
        owner = int(self._pairs.inputs.owners[self._pairs.rows[index]])
        if owner not in self._known:
            blocks = self._blocks(owner)
            self._known[owner] = (
                measure(blocks) if blocks.shape[1] >= FEWEST_BLOCKS else self._pooled
            )
        return self._known[owner]

    def _blocks(self, owner: int) -> Array:
        first, end = np.searchsorted(self._pairs.inputs.owners, [owner, owner + 1])
        most = max(_PLANES, 2**19 // int(self._pairs.inputs.shapes[first, 1:].prod()))
        return self._measured_blocks(range(first, end, -(-(end - first) // most)))

    def _measured_blocks(self, rows: Sequence[int]) -> Array:
        """Cut blocks from the planes in `rows`, and drop those that touch a mask or a border.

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
        blocks = blocks_of(marked)
        return blocks[:, np.isfinite(blocks[:, :, 0, 0]).all(0)]

    def _plane(self, row: int) -> Tensor:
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
        small = max(self._pairs.shape[1:]) < _LARGE
        rows = self._pairs.rows[self._pairs.sample(_SMALL_FILES if small else _FILES).numpy()]
        return self._measured_blocks(rows.tolist())

    @cached_property
    def _pooled(self) -> Noise:
        blocks = self._pooled_blocks
        if blocks.shape[1] < _FEWEST_POOLED:
            facts = self._pairs.facts
            if (facts["low"] == facts["peak"]).all():
                raise InputError(_BLANK)
            _, height, width = self._pairs.shape
            raise InputError(
                f"{len(self._pairs):,} image{'s' * (len(self._pairs) > 1)} of {width}×{height} "
                "pixels cannot show what their noise is like. Give one of at least 64×64, or more "
                f"that have at least {SIDE}×{SIDE}; masks and constant areas do not count. "
                "If they are clean, give --no-noisy."
            )
        return measure(blocks)

    @cached_property
    def sample(self) -> list[Noise]:
        """Of the files that show anything."""
        found = [self[index] for index in self._pairs.sample(_FILES).tolist()]
        if not (shown := [one for one in found if one.contrast > 0]):
            raise InputError(_BLANK)
        if max(one.contrast for one in shown) < _FAINTEST:
            raise InputError(
                f"These images vary by less than {_FAINTEST:.0e}, so their noise cannot be "
                "measured. Multiply them by a constant."
            )
        return shown

    @cached_property
    def usual_std(self) -> float:
        return median(one.std for one in self.sample)

    def description(self) -> str:
        share = median(one.std / one.contrast for one in self.sample)
        correlated = [one.correlation for one in self.sample if one.correlated]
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


def with_levels(pairs: Pairs) -> Pairs:
    """With the column `LEVEL`: each file's contrast over its noise."""
    book = NoiseProfiles(pairs)
    ratios = np.array([book[n].contrast / book[n].std for n in range(len(pairs))])
    lows = (20 * np.log10(ratios.clip(1)) // _LEVEL_WIDTH * _LEVEL_WIDTH).astype(int)
    names: NDArray[np.str_] = np.array([f"{low}-{low + _LEVEL_WIDTH} dB" for low in lows])
    return replace(pairs, columns={**pairs.columns, LEVEL: names})
