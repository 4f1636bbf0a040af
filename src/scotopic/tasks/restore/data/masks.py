"""Remember which pixels of a split's planes hold no measurement, and fill them in crops."""

from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray

from scotopic.data.pixels.arrays import Pixels, to_unit
from scotopic.tasks.restore.data.pairs import Pairs
from scotopic.tasks.restore.unmeasured import Mask, fill_unmeasured, find_unmeasured


def with_masks(images: Pairs) -> Pairs:
    """Return a copy of `images` whose unmeasured pixels are filled whenever they are read.

    Such pixels are NaN, masked, hot or dead, for example. `images` must have no separate targets.
    """
    planes = replace(images.inputs, masks=PlaneMasks())
    return replace(images, inputs=planes, targets=planes)


class PlaneMasks:
    """A cache of each plane's mask of unmeasured pixels, keyed by the plane's index.

    A mask is computed on first use, and is stored with one bit per pixel.
    """

    def __init__(self) -> None:
        self._packed: dict[int, NDArray[np.uint8] | None] = {}

    def crop(self, row: int, plane: Pixels, rows: slice, columns: slice) -> Mask:
        """Return the mask of the unmeasured pixels in the `rows` and `columns` of `plane`.

        `plane` is [C, H, W], and `row` is its index in `Planes`, under which its mask is cached.
        """
        if row not in self._packed:
            mask = find_unmeasured(to_unit(plane)[None])[0].numpy()
            self._packed[row] = np.packbits(mask, 2) if mask.any() else None
        if (packed := self._packed[row]) is None:
            return np.zeros(plane[:, rows, columns].shape, bool)
        return np.unpackbits(packed[:, rows], 2, plane.shape[2])[:, :, columns].view(bool)

    @staticmethod
    def filled(crop: Pixels, mask: Mask) -> Pixels:
        """Return `crop` [C, H, W] with the pixels under `mask` filled from measured ones nearby.

        The result has the same type, and `crop` itself is not changed.
        """
        if not mask.any():
            return crop
        values = torch.from_numpy(crop.astype(np.float32))
        filled = fill_unmeasured(values[None], torch.from_numpy(mask)[None])
        return filled[0].numpy().astype(crop.dtype)
