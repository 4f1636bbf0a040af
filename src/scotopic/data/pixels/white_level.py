"""Infer the white level, the stored value that means full brightness, of training and input files.

Cameras write 10 to 14 bits into 16-bit files, and programs save the same counts as signed, 32-bit
or floating-point numbers. A file's data type therefore does not give its white level, which has to
be inferred from its pixel values.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scotopic.data.pixels.arrays import (
    COUNT_LIMIT,
    Pixels,
    finite_values,
    max_value_of,
    read_divisor,
)

# `VALUES` holds the statistics of one image, in the units that its file stores. `top` is the
# largest value. `high` is the largest after ignoring a few hot pixels, and `bulk` after ignoring
# the brightest 5%. `floor` is the smallest after ignoring a few dead pixels. All values are
# multiples of `step`, which is 0 if they are not integers.
_EXTREMES = [(name, "f8") for name in ("top", "high", "bulk", "floor")]
VALUES = np.dtype([("bits", "i1"), *_EXTREMES, ("step", "u2")])

ROUNDING = 1.01  # Floats that were resized or filtered overshoot a little.
SPREAD = 257  # 8-bit values that were scaled to 16 bits are multiples of this.

# The smallest depth that is inferred from counts. Dark frames from a high-depth sensor must not be
# mistaken for bright frames from a low-depth one.
_LEAST_BITS = 10
BYTE, WORD = 255, 65535
_HOT_PIXELS, _HOT_SHARE, _BRIGHT_SHARE = 3, 2e-5, 0.05
# The fraction of files that is ignored as outliers.
_ODD_FILES = 0.02
# Frames from the same camera may be up to this many times as bright as the training frames.
_BRIGHTER = 4
_OVERSHOOT = 4  # Non-integer floats up to this value are not taken for counts.
_GAP = 0.1
_SAMPLE = 4096


@dataclass(frozen=True)
class Levels:
    """The intensity scale of a model's training files: their white level, bit depth and peak."""

    white: float = 1  # The white level, as a fraction of the largest value of `bits`.
    # The bit depth, or 0 for floats. If it is None, `white` applies to every depth.
    bits: int | None = None
    peak: float = math.inf  # The brightest value, in the units that the files store.
    # True if a wrong white level is harmless, as when the model corrects the exposure itself.
    forgiving: bool = False
    # If most files are 8-bit, the white level of the few that hold deeper counts.
    deep: float | None = None

    @property
    def level(self) -> float:
        """Return the white level in the units that the files store, such as 4095."""
        return self.white * max_value_of(self.bits or 0)

    @property
    def as_read(self) -> float:
        """Return the white level in the units of the tensors that `read_image` returns."""
        return self.level / read_divisor(self.bits, self.level) if self.bits else self.white

    @property
    def ceiling(self) -> float:
        """Return the larger of the white level and the training files' peak, in stored units.

        The peak can be the larger if the values have an offset. The white level is then their span.
        """
        return self.level if math.isinf(self.peak) else max(self.level, self.peak)

    @property
    def counted(self) -> bool:
        """Return whether the training values were sensor counts, and not 8-bit or 0..1 values."""
        return bool(self.bits and self.bits > 8) or (self.bits == 0 and self.ceiling > ROUNDING)


def pixel_statistics(image: Pixels, bits: int) -> tuple[int, float, float, float, float, int]:
    """Compute the statistics from which an image's white level is inferred, as a row of `VALUES`.

    `image` is as `decode` returns it, and `bits` is its file's depth. NaN and infinity are ignored.
    """
    flat = finite_values(image)
    scale = max_value_of(bits) / (1 if flat.dtype.kind == "f" else np.iinfo(flat.dtype).max)
    if 0 < bits <= 8:
        top = float(flat.max()) * scale
        return bits, top, top, top, 0, 1
    hot = min(len(flat) // 32, max(_HOT_PIXELS, int(_HOT_SHARE * len(flat))))
    bright = max(hot, int(_BRIGHT_SHARE * len(flat)))
    top, high, bulk, floor = (float(value) * scale for value in _extremes(flat, hot, bright))
    sample = flat if floor > 0 and flat.min() > 0 else flat[flat != 0]
    sample = sample[:: max(1, len(sample) // _SAMPLE)]
    if bits:
        is_scaled_8_bit = bits == 16 and not ((sample * scale).round() % SPREAD).any()
        return bits, top, high, bulk, floor, SPREAD if is_scaled_8_bit else 1
    return bits, top, high, bulk, floor, int((sample == sample.round()).all())


def _extremes(flat: Pixels, hot: int, bright: int) -> tuple[Any, Any, Any, Any]:
    """Return four order statistics of `flat`, for the fields top, high, bulk and floor.

    They are the maximum, the values `hot` and `bright` ranks below the maximum, and the value `hot`
    ranks above the minimum. NumPy partitions several times as fast at one index as at a list of
    them, hence the separate calls.
    """
    ordered = np.partition(flat, -1 - bright)
    upper = np.sort(ordered[-1 - bright :])
    ordered.partition(hot)
    return upper[-1], upper[-1 - hot], upper[0], ordered[hot]


def stack_values(images: Iterable[Pixels], bits: int) -> NDArray[Any]:
    """Combine the `pixel_statistics` of a stack's planes into one record, a `VALUES` array [1]."""
    planes = np.array([pixel_statistics(image, bits) for image in images], VALUES)
    highs = (planes[name].max() for name in ("top", "high", "bulk"))
    row = (bits, *highs, planes["floor"].min(), planes["step"].min())
    return np.array([row], VALUES)


def dataset_levels(values: NDArray[Any], level: float, bits: int, peak: float) -> Levels:
    """Build a training set's `Levels` from its white `level`, bit depth and `peak`.

    `values` holds the `VALUES` of its files. If most of them are 8-bit, the model takes 8-bit
    units, and `level` is kept for the deeper files.
    """
    if bits != 8 and (values["bits"] == 8).mean() > 0.5:
        return Levels(1, 8, BYTE, deep=level)
    return Levels(level / max_value_of(bits), bits, peak)


def training_whites(values: NDArray[Any], levels: Levels) -> NDArray[Any]:
    """Return the white level [N] of each file in the dataset from which `levels` were inferred.

    `values` holds each file's `VALUES`. Each result is a fraction of the largest value of the
    file's bit depth. Files of the dataset's bit depth share one white level, unless they clearly
    hold scaled 8-bit values or values in 0..1.
    """
    whites, high = white_levels_of(values, replace(levels, forgiving=True)), values["high"]
    same_depth = values["bits"] == levels.bits
    is_scaled_8_bit = (values["step"] == SPREAD) & (high > levels.ceiling)
    # Dark frames of counts form a continuum with the brighter frames, whereas files in 0..1 are
    # separated from files of counts by a wide gap.
    has_gap = not (same_depth & (high > ROUNDING) & (high < _GAP * levels.level)).any()
    is_unit_range = (values["step"] == 0) & (high > _GAP) & (high <= ROUNDING) & has_gap
    return np.where(same_depth & ~is_scaled_8_bit & ~is_unit_range, levels.white, whites)


def even_depth(peak: float) -> int:
    """Round `peak` up to the maximum of an even bit depth of 10 or more: 1023, 4095 and so on."""
    bits = max(_LEAST_BITS, max(0, round(peak)).bit_length())
    return int(4 ** math.ceil(bits / 2)) - 1


def brightest(values: NDArray[Any]) -> tuple[int, float]:
    """Return the bit depth and the peak value of the files that hold sensor counts.

    `values` holds each file's `VALUES`. If no file holds counts, the deepest files are used. The
    peak ignores hot pixels and a few outlying files.
    """
    bits, high = values["bits"], values["high"]
    deep = (bits > 8) | ((bits == 0) & (high[bits == 0].max(initial=0) > ROUNDING))
    full_range = (values["step"] == SPREAD) | ((bits > 0) & (high >= COUNT_LIMIT))
    chosen = next(mask for mask in (deep & ~full_range, deep, bits == bits.max()) if mask.any())
    values = values[chosen]
    usual = np.quantile(values["high"], 1 - _ODD_FILES, method="higher")
    peak = max(usual, values["bulk"].max())
    return int(values["bits"].max()), round(float(peak), 0 if values["bits"].all() else 9)


def darkest(values: NDArray[Any]) -> float:
    """Return the lowest value in files of one data type, ignoring a few outlying pixels and files.

    `values` holds each file's `VALUES`.
    """
    return float(np.quantile(values["floor"], _ODD_FILES, method="lower"))


def training_white(values: NDArray[Any], bits: int, peak: float, *, any_range: bool) -> float:
    """Choose the white level, in stored units, of a training set whose brightest value is `peak`.

    With `any_range`, floats are measurements in arbitrary units, and their peak is white.
    Otherwise, floats well above 1 are taken for 8-bit values or counts that were saved as floats.
    `values` holds each file's `VALUES`, and `bits` is the bit depth, or 0 for floats. Counts are
    rounded up to the maximum of a sensor's depth, such as 4095.
    """
    if not bits:
        if peak <= ROUNDING:
            return 1
        if any_range or (peak <= _OVERSHOOT and not values["step"].all()):
            return peak
        if peak <= BYTE * ROUNDING:
            return BYTE
    # The counts are on the same scale as the set's 8-bit files.
    if peak <= BYTE and (values["bits"] == 8).any():
        return BYTE
    return min(max_value_of(bits) if bits else math.inf, even_depth(peak))


def white_levels_of(
    values: NDArray[Any], levels: Levels, given: float | None = None
) -> NDArray[Any]:
    """Return the white level [N] of each file, as a fraction of its bit depth's largest value.

    `values` holds each file's `VALUES`, and `levels` describe the model's training files. `given`
    is the user's `--white-level`, if any. The result is NaN where it cannot be inferred.
    """
    rows = values.tolist()
    whites = {
        (bits, top, high, bulk, floor, step): (
            _given_white_level(bits, high, step, given)
            if given
            else infer_white_level(bits, high, bulk, step, levels)
        )
        / max_value_of(bits)
        for bits, top, high, bulk, floor, step in set(rows)
    }
    return np.array([whites[row] for row in rows])


def _given_white_level(bits: int, high: float, step: int, given: float) -> float:
    """Return a file's white level, in stored units, when the user has `given` one.

    The given level is capped at an integer file's maximum. A float file that is clearly in 0..1
    keeps a white level of 1. `bits`, `high` and `step` are the file's statistics (see `VALUES`).
    """
    if bits:
        return min(given, max_value_of(bits))
    return 1 if not step and high <= ROUNDING and given >= BYTE else given


def infer_white_level(bits: int, high: float, bulk: float, step: int, levels: Levels) -> float:
    """Infer a file's white level in stored units, or return NaN if it is ambiguous.

    `bits`, `high`, `bulk` and `step` are the file's statistics (see `VALUES`), which are compared
    with the `levels` of the model's training files.
    """
    largest, level = max_value_of(bits), levels.level
    if levels.bits is None:
        return levels.white * largest if bits or bulk <= levels.white * _BRIGHTER else math.nan
    if 0 < bits <= 8:
        if not levels.counted:
            return levels.white * largest
        return level if levels.peak <= largest and high <= 2 * levels.peak else largest
    full_range = step == SPREAD or (bits > 0 and high >= COUNT_LIMIT)
    declared = bits % 8 not in (0, 7)
    if declared and level > largest:
        return largest
    if (
        levels.deep
        and not full_range
        and (bits or high > ROUNDING)
        and high <= levels.deep * ROUNDING
    ):
        return levels.deep
    if levels.counted:
        if not bits and not step and 0 < high <= ROUNDING and level >= BYTE:
            return 1 if levels.bits or levels.forgiving else math.nan
        if high <= levels.ceiling * ROUNDING:
            return level
        if full_range:
            return largest
        if bulk <= levels.ceiling or (high <= _BRIGHTER * levels.ceiling and not levels.forgiving):
            return level
        if bits == levels.bits and not levels.forgiving:
            return math.nan
    elif full_range or (not bits and (high if step else min(bulk, high / _BRIGHTER)) <= ROUNDING):
        return levels.white * largest
    elif high <= BYTE * ROUNDING and (levels.bits or not bits):
        return levels.white * BYTE
    # The file declares its depth, or its values use most of that depth's bits.
    if bits and (declared or high > largest / 4):
        return largest
    return even_depth(high) if levels.forgiving or WORD / 4 < high <= WORD else math.nan


def unknown_white_message(name: str, values: Any, levels: Levels) -> str:
    """Build the error message for the file `name`, whose white level cannot be inferred."""
    kind = f"{values['bits'] + (values['bits'] % 8 == 7)}-bit" if values["bits"] else "float"
    return (
        f"Cannot infer the white level of {name} from its pixels: its {kind} values reach "
        f"{values['high']:,.6g}, but the model was trained with white at {levels.level:,.6g}. "
        "Set --white-level to the value that means full brightness in this file."
    )
