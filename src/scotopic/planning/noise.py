"""Check and settle the options that say what severities mean."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from scotopic.corruptions.registry import CORRUPTIONS
from scotopic.corruptions.sensor.frames import Frames
from scotopic.corruptions.suite import Suite, corrupter_for, expanded
from scotopic.data.conditions.own_frames import own_frames, pixels_averaged
from scotopic.data.context import LoadContext
from scotopic.data.datasets.dataset import ImageDataset
from scotopic.data.datasets.groups import CORRUPTION, find_column, severities
from scotopic.data.datasets.layouts.listing import Listing
from scotopic.data.datasets.provenance import is_corrupted_copy, numbers_in, shared_cell
from scotopic.errors import InputError, some
from scotopic.options.checks import Options, all_checked, flag
from scotopic.options.corruptions import SINGLE_NAMES
from scotopic.options.noise import (
    NOISE_OPTIONS,
    SENSOR,
    SENSOR_FLAGS,
    has_gain,
    named,
    sensor_fields,
    sensor_flags,
)
from scotopic.options.noise_conflicts import OF_THE_CAMERA, SEVERITIES_OF_SENSOR, superseded_by
from scotopic.options.sensor import Sensor
from scotopic.planning.camera import estimate_for, is_same_gain, pixels_meant, usual_encoding

_POOLED = ("gain", "read_noise")  # Resizing changes them.


def check_shape(given: Options, shape: Sequence[int]) -> None:
    """Refuse a named corruption that cannot take `shape`, before any image is decoded."""
    for name in named(given["corruption"]):
        if name in CORRUPTIONS:
            corrupter_for(name, given["ladder"]).check(shape)


def kept_noise(training: Options, given: Options) -> dict[str, Any]:
    """Return those of a run's noise options that the `given` ones do not replace."""
    kept = [name for name in NOISE_OPTIONS if name not in superseded_by(given)]
    if has_gain(given) and is_same_gain(given["gain"], training.get("gain")):
        kept += OF_THE_CAMERA
    if "stops" in given and not training.get("gain"):  # They need one, so it is estimated.
        kept = [name for name in kept if name != "gain"]
    return {name: training[name] for name in kept if name in training}


def marked_noise(listing: Listing, given: Options, context: LoadContext) -> dict[str, Any]:
    """Read the noise options from the manifest of `scotopic corrupt`, except the `given` ones."""
    names = find_column(listing.columns, CORRUPTION)
    if names is None or not is_corrupted_copy(listing):
        return {}
    found: dict[str, Any] = {"ladder": shared_cell(listing, "ladder")}
    if set(names.tolist()) <= set(SINGLE_NAMES):
        found["corruption"] = np.unique(names).tolist()
    for name in SENSOR_FLAGS if SENSOR in found.get("corruption", ()) else ():
        if (cell := shared_cell(listing, name)) is None or name == "encoding":
            found[name] = cell
        elif name in SEVERITIES_OF_SENSOR:
            found[name] = numbers_in(cell, name)
        else:
            found[name] = (int if name == "sensor_bits" else float)(numbers_in(cell, name)[0])
    found = {k: v for k, v in found.items() if k not in (*given, *superseded_by(given))}
    if found := all_checked(found, NOISE_OPTIONS):
        context.choices.append(f"The manifest's columns set {some(map(flag, found), 12)}.")
    return found


def sensor_of(split: ImageDataset, given: Options, context: LoadContext) -> dict[str, Any]:
    """Return the sensor's options for the images of `split`, if `given` names the sensor."""
    if SENSOR not in named(given["corruption"]):
        return {}
    averaged = pixels_averaged(split)
    return settled_sensor(given, lambda: own_frames(split), averaged, context.choices.append)


def note_suite(suite: Suite | None, given: Options, context: LoadContext) -> None:
    if suite and (out := [n for n in expanded(given["corruption"]) if n not in suite.corrupters]):
        context.choices.append(f"{some(out)} cannot take these images, and is left out.")


def note_own_darkness(train: ImageDataset, suite: Suite, context: LoadContext) -> None:
    """Degrading continues from an image's own severity, and must know of what that is."""
    dark, names = severities(train).numpy() > 0, find_column(train.columns, CORRUPTION)
    first = next(iter(suite.corrupters))
    if names is None:
        unsure = dark.any() and len(suite.corrupters) > 1
    else:
        unsure = not set(names[dark].tolist()) <= set(suite.corrupters)
    if unsure:
        context.note(
            "corruption",
            f"Images that are dark already are degraded as if their severity were {first}'s.",
            "If it is another's, name that in --corruption and in a column called corruption.",
        )


def settled_sensor(
    given: Options,
    frames: Callable[[], Frames],
    averaged: float,
    say: Callable[[str], None],
) -> dict[str, Any]:
    """Return every option of the sensor, estimating from `frames` what `given` leaves open.

    The options describe pixels as the model sees them, each worth `averaged` of the camera's.
    """
    fields = sensor_fields(given)
    if has_gain(given) and all(name in given for name in (*OF_THE_CAMERA, "sensor_bits")):
        return sensor_flags(Sensor(**fields))  # A run's own, or a `Sensor`.
    sample = frames()
    estimate = estimate_for(sample, fields, averaged)
    if estimate.problem and not has_gain(given):
        if "stops" in fields:
            raise InputError(
                f"--stops count down from the images' own exposure, and that is unknown. "
                f"{estimate.problem} Or give --gain, or --photons in place of --stops."
            )
        say(f"The sensor takes the images as free of noise. {estimate.problem} Or give --gain.")
    meant = pixels_meant(fields["gain"], estimate, averaged) if "gain" in fields else None
    if estimate.problem or (has_gain(given) and not meant):
        if "encoding" not in fields:
            fields["encoding"] = _encoding(estimate.encoding or usual_encoding(sample), fields, say)
        return sensor_flags(Sensor(**fields))
    say(f"The sensor is estimated from the images. {estimate}")
    pooled = _pooled(estimate.sensor().to_dict(), averaged)
    if abs(averaged - 1) > 0.01 and meant in (None, 1):
        say(f"It allows for resizing: a pixel then averages {averaged:.3g} of the camera's.")
        if meant:
            say(_conversion_note(given))
            fields |= _pooled(fields, averaged)
    return sensor_flags(estimate.sensor(**{**pooled, **fields}))


def _conversion_note(given: Options) -> str:
    flags = (f"{flag(name)} {given[name]}" for name in _POOLED if name in given)
    return f"Converted from the camera's pixels to resized ones: {' '.join(flags)}."


def without_converted(given: Options, notes: Sequence[str]) -> Options:
    """Drop the flags that a run stored in converted form, which would look like a change."""
    converted = _POOLED if _conversion_note(given) in notes else ()
    return {name: value for name, value in given.items() if name not in converted}


def _pooled(camera: Options, averaged: float) -> dict[str, float]:
    """The gain and the read noise of pixels that each average so many of the camera's."""
    factors = {"gain": 1 / averaged, "read_noise": math.sqrt(averaged)}
    return {name: camera[name] * factor for name, factor in factors.items() if name in camera}


def _encoding(found: str | None, fields: Options, say: Callable[[str], None]) -> str:
    if found is None and "gain" in fields:
        raise InputError(
            "--gain is a share of linear light, and these deep colour images do not show whether "
            "their values are linear or sRGB. Add --encoding linear or --encoding srgb."
        )
    say(f"The sensor takes the values as {found or 'srgb'} (--encoding).")
    return found or "srgb"
