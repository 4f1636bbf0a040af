"""Check the corruption options against the data, and resolve those of the simulated sensor."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from scotopic.corruptions.registry import CORRUPTIONS
from scotopic.corruptions.sensor.frames import Frames
from scotopic.corruptions.suite import Suite, corrupter_for, expand_corruption_names
from scotopic.data.conditions.original_frames import original_frames, pixels_averaged
from scotopic.data.context import LoadContext
from scotopic.data.datasets.dataset import ImageDataset
from scotopic.data.datasets.groups import CORRUPTION, find_column, severities
from scotopic.data.datasets.layouts.listing import Listing
from scotopic.data.datasets.provenance import constant_value, is_corrupted_copy, numbers_in
from scotopic.errors import InputError, abbreviated_list
from scotopic.options.checks import Options, flag, validate_options
from scotopic.options.corruptions import SINGLE_NAMES
from scotopic.options.noise import (
    NOISE_OPTIONS,
    SENSOR,
    SENSOR_FLAGS,
    corruption_names,
    has_gain,
    sensor_fields,
    sensor_flags,
)
from scotopic.options.noise_conflicts import CAMERA_OPTIONS, SENSOR_SEVERITY_OPTIONS, superseded_by
from scotopic.options.sensor import Sensor
from scotopic.planning.camera import estimate_for, is_same_gain, pixels_meant, usual_encoding

_CHANGED_BY_RESIZING = ("gain", "read_noise")


def check_shape(given: Options, shape: Sequence[int]) -> None:
    """Raise an `InputError` if a requested corruption cannot be applied to images of `shape`."""
    for name in corruption_names(given["corruption"]):
        if name in CORRUPTIONS:
            corrupter_for(name, given["ladder"]).check(shape)


def inherited_noise_options(training: Options, given: Options) -> dict[str, Any]:
    """Return the corruption options from a run's `training` that `given` does not override."""
    kept = [name for name in NOISE_OPTIONS if name not in superseded_by(given)]
    if has_gain(given) and is_same_gain(given["gain"], training.get("gain")):
        kept += CAMERA_OPTIONS
    # --stops needs a nonzero gain, so drop the stored one and let it be estimated.
    if "stops" in given and not training.get("gain"):
        kept = [name for name in kept if name != "gain"]
    return {name: training[name] for name in kept if name in training}


def noise_options_from_manifest(
    listing: Listing, given: Options, context: LoadContext
) -> dict[str, Any]:
    """Return the corruption options recorded in a manifest that `scotopic corrupt` wrote.

    Options that `given` sets or overrides are left out. The result is empty for any other data.
    """
    names = find_column(listing.columns, CORRUPTION)
    if names is None or not is_corrupted_copy(listing):
        return {}
    recorded: dict[str, Any] = {"ladder": constant_value(listing, "ladder")}
    if set(names.tolist()) <= set(SINGLE_NAMES):
        recorded["corruption"] = np.unique(names).tolist()
    for name in SENSOR_FLAGS if SENSOR in recorded.get("corruption", ()) else ():
        if (cell := constant_value(listing, name)) is None or name == "encoding":
            recorded[name] = cell
        elif name in SENSOR_SEVERITY_OPTIONS:
            recorded[name] = numbers_in(cell, name)
        else:
            recorded[name] = (int if name == "sensor_bits" else float)(numbers_in(cell, name)[0])
    recorded = {k: v for k, v in recorded.items() if k not in (*given, *superseded_by(given))}
    if recorded := validate_options(recorded, NOISE_OPTIONS):
        context.choices.append(
            f"The manifest's columns set {abbreviated_list(map(flag, recorded), 12)}."
        )
    return recorded


def sensor_of(split: ImageDataset, given: Options, context: LoadContext) -> dict[str, Any]:
    """Return the options of the simulated sensor, or {} if `sensor` is not a corruption.

    Values that `given` does not set are estimated from the images of `split`, with notes in
    `context`.
    """
    if SENSOR not in corruption_names(given["corruption"]):
        return {}
    averaged = pixels_averaged(split)
    return resolve_sensor_options(
        given, lambda: original_frames(split), averaged, context.choices.append
    )


def note_suite(suite: Suite | None, given: Options, context: LoadContext) -> None:
    """Add a note to `context` if some requested corruptions do not suit the images.

    Those are the corruptions that the options `given` name and that `suite` has left out.
    """
    if suite and (
        omitted := [
            name
            for name in expand_corruption_names(given["corruption"])
            if name not in suite.corrupters
        ]
    ):
        context.choices.append(
            f"{abbreviated_list(omitted)} cannot take these images, and is left out."
        )


def note_own_darkness(train: ImageDataset, suite: Suite, context: LoadContext) -> None:
    """Warn in `context` if some training images are corrupted already, in an unknown way.

    `--degrade` continues from an image's existing severity, so it must know which of the
    corruptions in `suite` that severity belongs to.
    """
    dark, names = severities(train).numpy() > 0, find_column(train.columns, CORRUPTION)
    first = next(iter(suite.corrupters))
    if names is None:
        unsure = dark.any() and len(suite.corrupters) > 1
    else:
        unsure = not set(names[dark].tolist()) <= set(suite.corrupters)
    if unsure:
        context.note(
            "corruption",
            f"Images that are dark already are degraded as if their severity were {first}'s, "
            "because their own corruption is unknown or not in use.",
            "If they have another corruption, name it in --corruption and in a manifest "
            "column called corruption.",
        )


def resolve_sensor_options(
    given: Options,
    frames: Callable[[], Frames],
    averaged: float,
    add_note: Callable[[str], None],
) -> dict[str, Any]:
    """Return every sensor option, estimating from the images those that `given` does not set.

    Args:
        given: The user's options.
        frames: A function that reads a sample of the images. It is called only if needed.
        averaged: The number of camera pixels that one resized pixel averages. The returned options
            describe the resized pixels, as the model sees them.
        add_note: A function that records a note for the user.
    """
    fields = sensor_fields(given)
    if has_gain(given) and all(name in given for name in (*CAMERA_OPTIONS, "sensor_bits")):
        # Nothing is left to estimate, as with a run's stored options or a `Sensor`.
        return sensor_flags(Sensor(**fields))
    sample = frames()
    estimate = estimate_for(sample, fields, averaged)
    if estimate.problem and not has_gain(given):
        if "stops" in fields:
            raise InputError(
                f"--stops count down from the images' own exposure, and that is unknown. "
                f"{estimate.problem} Or give --gain, or --photons in place of --stops."
            )
        add_note(
            f"The sensor takes the images as free of noise. {estimate.problem} Or give --gain."
        )
    meant = pixels_meant(fields["gain"], estimate, averaged) if "gain" in fields else None
    if estimate.problem or (has_gain(given) and not meant):
        if "encoding" not in fields:
            fields["encoding"] = _resolve_encoding(
                estimate.encoding or usual_encoding(sample), fields, add_note
            )
        return sensor_flags(Sensor(**fields))
    add_note(f"The sensor is estimated from the images. {estimate}")
    pooled = _after_averaging(estimate.sensor().to_dict(), averaged)
    if abs(averaged - 1) > 0.01 and meant in (None, 1):
        add_note(f"It allows for resizing: a pixel then averages {averaged:.3g} of the camera's.")
        if meant:
            add_note(_conversion_note(given))
            fields |= _after_averaging(fields, averaged)
    return sensor_flags(estimate.sensor(**{**pooled, **fields}))


def _conversion_note(given: Options) -> str:
    """Return the note that says which given values were converted for resized pixels."""
    flags = (f"{flag(name)} {given[name]}" for name in _CHANGED_BY_RESIZING if name in given)
    return f"Converted from the camera's pixels to resized ones: {' '.join(flags)}."


def without_converted(given: Options, notes: Sequence[str]) -> Options:
    """Return `given` without the gain and read noise, if the run being resumed rescaled them.

    A run converts these two options from the camera's pixels to resized pixels, stores the result,
    and says so in its `notes`. The user's original values would then look like changed options.
    """
    converted = _CHANGED_BY_RESIZING if _conversion_note(given) in notes else ()
    return {name: value for name, value in given.items() if name not in converted}


def _after_averaging(camera: Options, averaged: float) -> dict[str, float]:
    """Return the gain and read noise of pixels that each average `averaged` camera pixels."""
    factors = {"gain": 1 / averaged, "read_noise": math.sqrt(averaged)}
    return {name: camera[name] * factor for name, factor in factors.items() if name in camera}


def _resolve_encoding(
    detected: str | None, fields: Options, add_note: Callable[[str], None]
) -> str:
    """Return the `detected` encoding, or else "srgb", and add a note that says so.

    If it is unknown and the user gave a gain, raise an `InputError` instead of guessing.
    """
    if detected is None and "gain" in fields:
        raise InputError(
            "--gain is a share of linear light, and these deep colour images do not show whether "
            "their values are linear or sRGB. Add --encoding linear or --encoding srgb."
        )
    add_note(f"The sensor takes the values as {detected or 'srgb'} (--encoding).")
    return detected or "srgb"
