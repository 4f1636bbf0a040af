"""Give labelled images their white, to which corruptions are relative."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from scotopic.data.context import LoadContext
from scotopic.data.datasets.dataset import ImageDataset
from scotopic.data.io.images import FileImages
from scotopic.data.pixels.arrays import largest_of
from scotopic.data.pixels.white_level import (
    ROUNDING,
    SPREAD,
    Levels,
    brightest,
    in_own_set,
    of_a_set,
    training_white,
    untold,
    whites_of,
)
from scotopic.errors import InputError, some

_DEEPEST_NOISE = 0.25  # Of white. Values further below zero are not noise around a black level.
_DIM = 0.25
_OF_A_TYPE = 15  # Bits. Fewer are a depth that the file declares.


def levels_of(train: ImageDataset, context: LoadContext) -> Levels:
    """With the white that was given, or the one that the training images suggest."""
    values, given = train.values, context.options.white_level
    bits, peak = brightest(values)
    largest = largest_of(bits)
    if given is not None:
        _check_given(train, given, bits, peak)
        return of_a_set(values, given, bits, min(peak, given))
    if not bits and peak > ROUNDING and not isinstance(train.store.images, FileImages):
        raise InputError(
            f"The training images reach {peak:g}, but floating-point images must lie "
            "in 0..1. Divide them by the value of white, or give that as --white-level."
        )
    level = training_white(values, bits, peak, any_range=False)
    if level != largest:
        context.choices.append(
            f"The training images reach {peak:,.6g}, so white is taken as {level:,.10g}; "
            "--white-level sets another."
        )
    return of_a_set(values, level, bits, min(peak, level))


def _check_given(train: ImageDataset, given: float, bits: int, peak: float) -> None:
    if 1 < (largest := largest_of(bits)) < given:
        files = some(train.names(np.ones(len(train), bool)), 1)
        raise InputError(
            f"--white-level is {given:g}, but these files hold {largest:,} at most: {files}. "
            "Lower it."
        )
    if np.median(train.facts["mean"][train.values["bits"] == bits]) * largest > given:
        raise InputError(
            f"--white-level {given:g} would turn most of the training images white: their "
            f"values reach {peak:,.0f}. Raise it, or leave it out."
        )


def apply_white_level(split: ImageDataset, levels: Levels) -> ImageDataset:
    return split.with_whites(in_own_set(split.values, levels), levels)


def for_model(
    split: ImageDataset, levels: Levels, context: LoadContext
) -> tuple[ImageDataset, list[str]]:
    """The images that suit a model with these `levels`, and why each of the others does not."""
    values = split.values
    whites = whites_of(values, levels, context.options.white_level)
    split = split.with_whites(whites, levels)
    unknown, low = np.isnan(whites), _is_standardised(split)
    shallow, reasons = _may_be_shallow(split, levels, context), list[str]()
    if (refused := unknown | low | shallow).any():
        reasons += [untold(split.name(n), values[n], levels) for n in _places(unknown)]
        reasons += [_standardised(split, np.arange(len(split)) == n) for n in _places(low)]
        shallow &= ~unknown & ~low
        reasons += [_depth_untold(split.name(n), values[n]) for n in _places(shallow)]
        split = split.where(~refused)
    check_range(split, "given", context)
    return split, reasons


def _places(mask: NDArray[np.bool_]) -> list[int]:
    return [int(place) for place in np.flatnonzero(mask)]


def _may_be_shallow(split: ImageDataset, levels: Levels, context: LoadContext) -> NDArray[np.bool_]:
    """A mask of deep files that are all dim, for a model that does not know its own files' depth.

    They may be dark frames, or bright ones from a sensor of fewer bits.
    """
    told = levels.bits is not None or levels.white != 1 or context.options.white_level is not None
    if told or levels.forgiving:
        return np.zeros(len(split), bool)
    values = split.values
    deep = (values["bits"] >= _OF_A_TYPE) & (values["step"] != SPREAD) & (values["high"] > 0)
    bright = values["high"][deep] >= _DIM * (2.0 ** values["bits"][deep] - 1)
    return np.asarray(deep & (not bright.any()))


def _depth_untold(name: str, values: Any) -> str:
    return (
        f"The white of {name} cannot be told: its values reach only {values['high']:,.0f}, and the "
        "model does not record its own depth. Give --white-level, such as 4095 for a 12-bit "
        f"camera, or {largest_of(int(values['bits']))} for dark frames of the whole range."
    )


def _is_standardised(split: ImageDataset) -> NDArray[np.bool_]:
    return split.share("low") < -_DEEPEST_NOISE


def _standardised(split: ImageDataset, chosen: NDArray[np.bool_]) -> str:
    return (
        f"Values go down to {split.facts['low'][chosen].min():g} in {some(split.names(chosen))}, "
        "but floating-point images must lie in 0..1, or between 0 and --white-level. "
        "Do not normalise them."
    )


def check_range(
    split: ImageDataset, title: str, context: LoadContext, *, keeps_negatives: bool = False
) -> None:
    """Say which images lose values to the clip at black and white. Refuse standardised ones."""
    if (low := _is_standardised(split)).any():
        raise InputError(_standardised(split, low))
    for clipped, where, remedy in (
        (split.share("peak") > ROUNDING, "above the white level", "See --white-level."),
        (
            (split.share("low") < -0.01) & (not keeps_negatives),
            "below zero",
            "Add the black level back to keep them.",
        ),
    ):
        if clipped.any():
            names = split.names(clipped)
            count = f"{len(names):,} of the {title} images"
            message = f"Values {where} are clipped in {count}: {some(names, 3)}."
            context.note("clipped", message, remedy, names)


def check_brightness(train: ImageDataset, context: LoadContext) -> None:
    if (peak := train.share("peak").max()) < _DIM:
        message = f"The brightest training pixel is at {peak:.1%} of white."
        remedy = "Corruptions are relative to white: if that is lower, give it as --white-level."
        context.note("dim", message, remedy)
