"""Choose the format and the data type of a restored file, and convert its planes to that type.

Rounding to whole counts adds an error of 0.29 counts, which at a few photons is more than a
denoiser leaves. So files are written as float32, and 8-bit pictures as 16-bit PNG, which viewers
show as they showed the input.
"""

import math
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from scotopic.data.io.formats.encode import quantised, written_bits
from scotopic.data.io.formats.stacks import Stack, lowest_of
from scotopic.data.io.formats.suffixes import FITS_SUFFIXES, MRC_SUFFIXES, is_microscope_file
from scotopic.data.pixels.arrays import Pixels, max_value_of

_MEAN_TOLERANCE = 1e-3  # Clipping and rounding may move a plane's mean by this fraction.
_HALVINGS = 16  # The most steps of the bisection in `_mean_shift`.


def output_suffix(stack: Stack, bits: int, *, keep_dtype: bool = False) -> str:
    """Choose the file suffix for the restored `stack`, whose values have `bits` (0 for floats).

    TIFF, NumPy, MRC and FITS files keep their format, and microscope files become OME-TIFF. A
    single grey or colour picture, such as a JPEG, becomes PNG if it has 8 bits, or with
    `keep_dtype` also 16. Anything else becomes TIFF.
    """
    suffix = Path(stack.path).suffix
    if suffix.lower() in (".tif", ".tiff", ".npy", *MRC_SUFFIXES, *FITS_SUFFIXES):
        return suffix
    if is_microscope_file(stack.path):
        return ".tif" if Path(stack.path).stem.lower().endswith(".ome") else ".ome.tif"
    if stack.as_stored and stack.ome:
        return ".ome.tif"
    is_picture = len(stack) == 1 and stack.plane_shape[0] in (1, 3)
    if not is_picture or written_bits(bits) not in ((8, 16) if keep_dtype else (8,)):
        return ".tif"
    return suffix if suffix.lower() == ".png" else ".png"


def output_dtype(suffix: str, bits: int, *, keep_dtype: bool = False) -> np.dtype[np.generic]:
    """Choose the most precise type of the format `suffix`: uint16 for PNG, and otherwise float32.

    With `keep_dtype`, choose the type that holds whole numbers of `bits` instead.
    """
    if keep_dtype:
        return quantised(torch.zeros(1), written_bits(bits)).dtype
    return np.dtype(np.uint16 if suffix.lower() == ".png" else np.float32)


def in_dtype(plane: Tensor, bits: int, dtype: np.dtype[np.generic], *, keep_means: bool) -> Pixels:
    """Convert `plane` [C, H, W] to `dtype`. Its values are on the scale of a file of `bits` bits.

    Floats keep their values. Integers are clipped and rounded, and 8-bit values fill the range of
    uint16, so that 255 becomes 65535. With `keep_means`, that does not move any channel's mean.
    """
    if dtype.kind == "f":
        return np.asarray(plane.numpy(), dtype)
    written = 8 * dtype.itemsize - (dtype.kind == "i")
    step = max_value_of(written) / max_value_of(bits) if bits <= 8 < written else 1
    highest = step * max_value_of(bits)
    plane, limits = step * plane.nan_to_num(), (lowest_of(bits) * highest, highest)
    if keep_means:
        plane = torch.stack([channel + _mean_shift(channel, limits, step) for channel in plane])
    return quantised(plane.clamp(*limits).div_(max_value_of(written)), written)


def _mean_shift(values: Tensor, limits: tuple[float, float], step: float) -> float:
    """Find the offset to add to `values` so that clipping and rounding keep their mean.

    Rounding alone would turn a smooth 1.3 counts into 1 everywhere. `limits` is the range to clip
    to, and `step` is the size of one count of the input.
    """
    target_mean, shift = float(values.mean(dtype=torch.float64).clamp(*limits)), 0.0
    for halvings in range(_HALVINGS):
        excess = (
            float((values + shift).clamp_(*limits).round_().mean(dtype=torch.float64)) - target_mean
        )
        if abs(excess) <= max(_MEAN_TOLERANCE * abs(target_mean), 0.5 / values.numel()):
            return shift
        shift -= math.copysign(step * 0.5**halvings, excess)
    return shift
