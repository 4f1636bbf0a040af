"""What a stored value means: the white of a training set, and of each file that a model is given.

Cameras write 10 to 14 bits into 16-bit files, and programs save the same counts as signed, 32-bit
or floating-point numbers. So a file's type is no guide to its white, and its values must be.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scotopic.data.pixels.arrays import NO_COUNT, Pixels, finite_values, largest_of, read_divisor

# Of an image as it is stored, in its own numbers. `top` is its largest value. `high` passes over
# a few hot pixels, `bulk` over the brightest twentieth, and `floor` over a few dead ones. All
# values are multiples of `step`, which is 0 for fractions.
_EXTREMES = [(name, "f8") for name in ("top", "high", "bulk", "floor")]
VALUES = np.dtype([("bits", "i1"), *_EXTREMES, ("step", "u2")])

ROUNDING = 1.01  # Floats that were resized or filtered overshoot a little.
SPREAD = 257  # Bytes that were converted to 16 bits are multiples of it.

_LEAST_BITS = 10  # Dark frames from a deep sensor must not pass for bright ones from a shallow one.
BYTE, WORD = 255, 65535
_HOT_PIXELS, _HOT_SHARE, _BRIGHT_SHARE = 3, 2e-5, 0.05
_ODD_FILES = 0.02
_BRIGHTER = 4  # One camera's frames may be so much brighter than those of training.
_OVERSHOOT = 4  # Fractions up to it are no counts.
_GAP = 0.1
_SAMPLE = 4096


@dataclass(frozen=True)
class Levels:
    """Of training's files."""

    white: float = 1  # As a share of the largest value of `bits`.
    bits: int | None = None  # 0 for floats. If unknown, `white` holds for every depth.
    peak: float = math.inf  # The brightest value, in their own numbers.
    forgiving: bool = False  # The model corrects the exposure, so a wrong white does no harm.
    deep: float | None = None  # The white of a few files of counts, where most hold bytes.

    @property
    def level(self) -> float:
        """White in the files' own numbers."""
        return self.white * largest_of(self.bits or 0)

    @property
    def as_read(self) -> float:
        """White in the units of `read_image`."""
        return self.level / read_divisor(self.bits, self.level) if self.bits else self.white

    @property
    def ceiling(self) -> float:
        """An offset can put training's own values above the white, which is then their span."""
        return self.level if math.isinf(self.peak) else max(self.level, self.peak)

    @property
    def counted(self) -> bool:
        """Whether the values were counts: neither bytes nor shares of white."""
        return bool(self.bits and self.bits > 8) or (self.bits == 0 and self.ceiling > ROUNDING)


def values_of(image: Pixels, bits: int) -> tuple[int, float, float, float, float, int]:
    """A row of `VALUES`, for an image that is held as `decode` gives it.

    NaN and infinity are left out.
    """
    flat = finite_values(image)
    scale = largest_of(bits) / (1 if flat.dtype.kind == "f" else np.iinfo(flat.dtype).max)
    if 0 < bits <= 8:
        top = float(flat.max()) * scale
        return bits, top, top, top, 0, 1
    hot = min(len(flat) // 32, max(_HOT_PIXELS, int(_HOT_SHARE * len(flat))))
    bright = max(hot, int(_BRIGHT_SHARE * len(flat)))
    top, high, bulk, floor = (float(value) * scale for value in _extremes(flat, hot, bright))
    some = flat if floor > 0 and flat.min() > 0 else flat[flat != 0]
    some = some[:: max(1, len(some) // _SAMPLE)]
    if bits:
        spread = bits == 16 and not ((some * scale).round() % SPREAD).any()
        return bits, top, high, bulk, floor, SPREAD if spread else 1
    return bits, top, high, bulk, floor, int((some == some.round()).all())


def _extremes(flat: Pixels, hot: int, bright: int) -> tuple[Any, Any, Any, Any]:
    """Return the largest value, those `hot` and `bright` ranks below it, and rank `hot` from below.

    NumPy partitions several times as fast at one place as at a list of them.
    """
    ordered = np.partition(flat, -1 - bright)
    upper = np.sort(ordered[-1 - bright :])
    ordered.partition(hot)
    return upper[-1], upper[-1 - hot], upper[0], ordered[hot]


def stack_values(images: Iterable[Pixels], bits: int) -> NDArray[Any]:
    """The `VALUES` [1] of a stack, from its planes."""
    planes = np.array([values_of(one, bits) for one in images], VALUES)
    highs = (planes[name].max() for name in ("top", "high", "bulk"))
    row = (bits, *highs, planes["floor"].min(), planes["step"].min())
    return np.array([row], VALUES)


def of_a_set(values: NDArray[Any], level: float, bits: int, peak: float) -> Levels:
    """The model takes the units of bytes, if that is what most of the files hold."""
    if bits != 8 and (values["bits"] == 8).mean() > 0.5:
        return Levels(1, 8, BYTE, deep=level)
    return Levels(level / largest_of(bits), bits, peak)


def in_own_set(values: NDArray[Any], levels: Levels) -> NDArray[Any]:
    """As `whites_of`, for the data that decided the `levels`. Files of one type share a white."""
    whites, high = whites_of(values, replace(levels, forgiving=True)), values["high"]
    alike = values["bits"] == levels.bits
    spread = (values["step"] == SPREAD) & (high > levels.ceiling)
    # Dark frames fade into the others. Shares of white among counts stand far apart from them.
    apart = not (alike & (high > ROUNDING) & (high < _GAP * levels.level)).any()
    shares = (values["step"] == 0) & (high > _GAP) & (high <= ROUNDING) & apart
    return np.where(alike & ~spread & ~shares, levels.white, whites)


def even_depth(peak: float) -> int:
    bits = max(_LEAST_BITS, max(0, round(peak)).bit_length())
    return int(4 ** math.ceil(bits / 2)) - 1


def brightest(values: NDArray[Any]) -> tuple[int, float]:
    """The depth of the files that hold counts, and their peak; if none do, of the deepest files."""
    bits, high = values["bits"], values["high"]
    deep = (bits > 8) | ((bits == 0) & (high[bits == 0].max(initial=0) > ROUNDING))
    spanning = (values["step"] == SPREAD) | ((bits > 0) & (high >= NO_COUNT))
    chosen = next(one for one in (deep & ~spanning, deep, bits == bits.max()) if one.any())
    values = values[chosen]
    usual = np.quantile(values["high"], 1 - _ODD_FILES, method="higher")
    peak = max(usual, values["bulk"].max())
    return int(values["bits"].max()), round(float(peak), 9 * (not values["bits"].all()))


def darkest(values: NDArray[Any]) -> float:
    """The lowest value of files of one type, less those of a few pixels or a few files."""
    return float(np.quantile(values["floor"], _ODD_FILES, method="lower"))


def training_white(values: NDArray[Any], bits: int, peak: float, *, any_range: bool) -> float:
    """Choose the white of a training set that reaches `peak`, in the files' own numbers.

    With `any_range`, floats are measurements in units of their own, and their peak is white.
    Otherwise, floats well above 1 are taken for bytes or counts that were saved as floats.
    """
    if not bits:
        if peak <= ROUNDING:
            return 1
        if any_range or (peak <= _OVERSHOOT and not values["step"].all()):
            return peak
        if peak <= BYTE * ROUNDING:
            return BYTE
    if peak <= BYTE and (values["bits"] == 8).any():  # Counts that fit the bytes beside them.
        return BYTE
    return min(largest_of(bits) if bits else math.inf, even_depth(peak))


def whites_of(values: NDArray[Any], levels: Levels, given: float | None = None) -> NDArray[Any]:
    """Each file's white [N], as a share of its type's largest value. NaN if it cannot be told."""
    rows = values.tolist()
    whites = {
        (bits, top, high, bulk, floor, step): (
            _given_white_level(bits, high, step, given)
            if given
            else infer_white_level(bits, high, bulk, step, levels)
        )
        / largest_of(bits)
        for bits, top, high, bulk, floor, step in set(rows)
    }
    return np.array([whites[row] for row in rows])


def _given_white_level(bits: int, high: float, step: int, given: float) -> float:
    """A file that is plainly in other units keeps its own."""
    if bits:
        return min(given, largest_of(bits))
    return 1 if not step and high <= ROUNDING and given >= BYTE else given


def infer_white_level(bits: int, high: float, bulk: float, step: int, levels: Levels) -> float:
    """White in the file's own numbers."""
    own, level = largest_of(bits), levels.level
    if levels.bits is None:
        return levels.white * own if bits or bulk <= levels.white * _BRIGHTER else math.nan
    if 0 < bits <= 8:
        if not levels.counted:
            return levels.white * own
        return level if levels.peak <= own and high <= 2 * levels.peak else own
    spanning = step == SPREAD or (bits > 0 and high >= NO_COUNT)
    declared = bits % 8 not in (0, 7)
    if declared and level > own:
        return own
    if (
        levels.deep
        and not spanning
        and (bits or high > ROUNDING)
        and high <= levels.deep * ROUNDING
    ):
        return levels.deep
    if levels.counted:
        if not bits and not step and 0 < high <= ROUNDING and level >= BYTE:
            return 1 if levels.bits or levels.forgiving else math.nan
        if high <= levels.ceiling * ROUNDING:
            return level
        if spanning:
            return own
        if bulk <= levels.ceiling or (high <= _BRIGHTER * levels.ceiling and not levels.forgiving):
            return level
        if bits == levels.bits and not levels.forgiving:
            return math.nan
    elif spanning or (not bits and (high if step else min(bulk, high / _BRIGHTER)) <= ROUNDING):
        return levels.white * own
    elif high <= BYTE * ROUNDING and (levels.bits or not bits):
        return levels.white * BYTE
    if bits and (declared or high > own / 4):  # It declares a depth, or fills one.
        return own
    return even_depth(high) if levels.forgiving or WORD / 4 < high <= WORD else math.nan


def untold(name: str, values: Any, levels: Levels) -> str:
    """Why a file is refused."""
    kind = f"{values['bits'] + (values['bits'] % 8 == 7)}-bit" if values["bits"] else "float"
    return (
        f"The white of {name} cannot be told: its {kind} values reach {values['high']:,.6g}, and "
        f"the model's white is {levels.level:,.6g}. Give these files' own as --white-level."
    )
