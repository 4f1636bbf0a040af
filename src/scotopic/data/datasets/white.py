"""Choose, apply and check the white level of a dataset.

The white level is the stored pixel value that counts as full brightness. Images are scaled so that
it becomes 1, and the strength of every corruption is relative to it.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from scotopic.data.context import LoadContext
from scotopic.data.datasets.dataset import ImageDataset
from scotopic.data.io.images import FileImages
from scotopic.data.pixels.arrays import max_value_of
from scotopic.data.pixels.white_level import (
    ROUNDING,
    SPREAD,
    Levels,
    brightest,
    dataset_levels,
    training_white,
    training_whites,
    unknown_white_message,
    white_levels_of,
)
from scotopic.errors import InputError, abbreviated_list

# A fraction of white. Values further below zero than this cannot be noise around a black level.
_DEEPEST_NOISE = 0.25
_DIM = 0.25  # An image is dim if its brightest pixels are below this fraction of white.
# From this many bits on, the depth is only that of the data type. A smaller depth is one that the
# file declares.
_FULL_TYPE_BITS = 15


def training_levels(train: ImageDataset, context: LoadContext) -> Levels:
    """Return the white level and bit depth of the training images.

    The white level is that of `--white-level` if given, and is otherwise inferred from the pixel
    values.
    """
    values, requested = train.values, context.options.white_level
    bits, peak = brightest(values)
    largest = max_value_of(bits)
    if requested is not None:
        _check_requested_level(train, requested, bits, peak)
        return dataset_levels(values, requested, bits, min(peak, requested))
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
    return dataset_levels(values, level, bits, min(peak, level))


def _check_requested_level(train: ImageDataset, white_level: float, bits: int, peak: float) -> None:
    """Raise an error if `--white-level` exceeds the files' range or would saturate most images.

    `bits` is the files' bit depth, and `peak` is their brightest value.
    """
    if 1 < (largest := max_value_of(bits)) < white_level:
        files = abbreviated_list(train.names(np.ones(len(train), bool)), 1)
        raise InputError(
            f"--white-level is {white_level:g}, but these files hold {largest:,} at most: "
            f"{files}. Lower it."
        )
    if np.median(train.facts["mean"][train.values["bits"] == bits]) * largest > white_level:
        raise InputError(
            f"--white-level {white_level:g} would turn most of the training images white: their "
            f"values reach {peak:,.0f}. Raise it, or leave it out."
        )


def apply_white_level(split: ImageDataset, levels: Levels) -> ImageDataset:
    """Return `split` with a white level assigned to each image, by which its pixels are divided.

    `levels` must have been inferred from the training images of the same dataset. For other images,
    use `scale_for_model`.
    """
    return split.with_white_levels(training_whites(split.values, levels), levels)


def scale_for_model(
    split: ImageDataset, levels: Levels, context: LoadContext
) -> tuple[ImageDataset, list[str]]:
    """Scale new images to the white level of a model that was trained with `levels`.

    Return the usable images, and an error message for each of the others. An image is unusable if
    its white level cannot be inferred or if it looks standardised.
    """
    values = split.values
    whites = white_levels_of(values, levels, context.options.white_level)
    split = split.with_white_levels(whites, levels)
    unknown, standardised = np.isnan(whites), _is_standardised(split)
    shallow, reasons = _has_ambiguous_depth(split, levels, context), list[str]()
    if (refused := unknown | standardised | shallow).any():
        reasons += [
            unknown_white_message(split.name(index), values[index], levels)
            for index in _indices(unknown)
        ]
        reasons += [
            _standardised_message(split, np.arange(len(split)) == index)
            for index in _indices(standardised)
        ]
        shallow &= ~unknown & ~standardised
        reasons += [
            _ambiguous_depth_message(split.name(index), values[index])
            for index in _indices(shallow)
        ]
        split = split.where(~refused)
    check_range(split, "given", context)
    return split, reasons


def _indices(mask: NDArray[np.bool_]) -> list[int]:
    """Return the indices at which `mask` is true."""
    return [int(place) for place in np.flatnonzero(mask)]


def _has_ambiguous_depth(
    split: ImageDataset, levels: Levels, context: LoadContext
) -> NDArray[np.bool_]:
    """Return a mask of the files of 15 bits or more, if all are dim and their depth is unclear.

    Such files may be dark frames, or bright frames from a sensor with fewer bits. Nothing is masked
    if the model or `--white-level` states the depth, or if the model corrects the exposure.
    """
    is_stated = (
        levels.bits is not None or levels.white != 1 or context.options.white_level is not None
    )
    if is_stated or levels.forgiving:
        return np.zeros(len(split), bool)
    values = split.values
    deep = (values["bits"] >= _FULL_TYPE_BITS) & (values["step"] != SPREAD) & (values["high"] > 0)
    bright = values["high"][deep] >= _DIM * (2.0 ** values["bits"][deep] - 1)
    return np.asarray(deep & (not bright.any()))


def _ambiguous_depth_message(name: str, values: Any) -> str:
    """Return the error message for a dim file whose sensor's bit depth is unknown."""
    return (
        f"Cannot infer the white level of {name}: its values reach only {values['high']:,.0f}, and "
        "the model does not record the bit depth of its training images. Give the pixel value of "
        "full brightness as --white-level: for example 4095 for a 12-bit camera, or "
        f"{max_value_of(int(values['bits']))} if these are dark frames from a camera that uses the "
        "whole range."
    )


def _is_standardised(split: ImageDataset) -> NDArray[np.bool_]:
    """Return a mask of the images that go so far below zero that they must be mean-centred."""
    return split.relative_statistic("low") < -_DEEPEST_NOISE


def _standardised_message(split: ImageDataset, chosen: NDArray[np.bool_]) -> str:
    """Return the error message for the mean-centred images that the mask `chosen` selects."""
    return (
        f"Values go down to {split.facts['low'][chosen].min():g} in "
        f"{abbreviated_list(split.names(chosen))}, but floating-point images must lie in 0..1, or "
        "between 0 and --white-level. Do not normalise them."
    )


def check_range(
    split: ImageDataset, title: str, context: LoadContext, *, keeps_negatives: bool = False
) -> None:
    """Warn about pixel values outside the range from black to white, which will be clipped.

    Raise `InputError` if values go so far below zero that the images must have been normalised to
    zero mean. `title` describes the images in the warning, as in "training". With
    `keeps_negatives`, values below zero are not clipped, so there is no warning about them.
    """
    if (low := _is_standardised(split)).any():
        raise InputError(_standardised_message(split, low))
    for clipped, where, remedy in (
        (
            split.relative_statistic("peak") > ROUNDING,
            "above the white level",
            "To keep them, give a higher --white-level.",
        ),
        (
            (split.relative_statistic("low") < -0.01) & (not keeps_negatives),
            "below zero",
            "Add the black level back to keep them.",
        ),
    ):
        if clipped.any():
            names = split.names(clipped)
            count = f"{len(names):,} of the {title} images"
            message = f"Values {where} are clipped in {count}: {abbreviated_list(names, 3)}."
            context.note("clipped", message, remedy, names)


def check_brightness(train: ImageDataset, context: LoadContext) -> None:
    """Warn if even the brightest training pixel is far below the white level."""
    if (peak := train.relative_statistic("peak").max()) < _DIM:
        message = f"The brightest training pixel is at {peak:.1%} of white."
        remedy = (
            "The strength of corruptions is relative to the white level. If the camera saturates "
            "at a lower value, give that value as --white-level."
        )
        context.note("dim", message, remedy)
