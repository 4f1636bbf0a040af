"""Bring what an earlier format stored up to this one."""

import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from scotopic.models.patch_grid import side_in_default_range
from scotopic.options.checks import Options
from scotopic.runs.folder import CONFIG

T = TypeVar("T")

# By format: the options that it added, with the values that earlier runs had in effect.
_ADDED = {2: {"exposure": "none", "keep_together": False}}
_ADDED_TO_CLASSIFIERS = {"keep_proportions": False, "calibrate": False}
_ADDED_TO_RESTORERS = {"noisy": False, "neighbours": 0, "brightness": "fixed", "epoch_patches": 0}
# Format 1 took any column named severity for darkness, and recorded that only in this note.
_DARKNESS_NOTE = "The column severity says how dark each image is already"
_DARKNESS = {"severity_column": "severity"}


def migrated_options(options: Options, stored_format: int, notes: Iterable[object] = ()) -> Options:
    """Complete an earlier run's options, so that today's defaults do not fill what it lacked."""
    later = (values for number, values in _ADDED.items() if number > stored_format)
    added = {name: value for values in later for name, value in values.items()}
    if stored_format == 1 and any(_DARKNESS_NOTE in str(note) for note in notes):
        added |= _DARKNESS
    if stored_format == 1 and "image_size" in options:
        added |= _ADDED_TO_CLASSIFIERS
    if stored_format == 1 and "patch_size" in options:
        added |= _ADDED_TO_RESTORERS
    if stored_format < 3 and "image_size" in options:
        added["robust_light"] = False
    migrated = added | dict(options)
    migrated.pop("robust_levels", None)  # Hot pixels are now always passed over.
    if stored_format < 3 and options.get("model") == "dinov2" and "network_size" in options:
        return _with_effective_network_size(migrated)
    return migrated


def _with_effective_network_size(options: Options) -> Options:
    """Replace the `network_size` of an earlier `dinov2` run with the one that it had in effect.

    Before format 3, that option never enlarged images, and was held within the default range.
    """
    sides = [int(side) for side in re.findall(r"\d+", str(options.get("image_size")))]
    if not sides:
        return options
    if options["network_size"] >= max(sides):
        return {name: value for name, value in options.items() if name != "network_size"}
    effective = side_in_default_range(sides[-1], sides[0], options["network_size"])
    return {**options, "network_size": effective}


def migrated_checkpoint(state: dict[str, Any], stored_format: int, path: Path) -> dict[str, Any]:
    """A study's checkpoint has no options."""
    if "options" not in state:
        return state
    notes = _config_beside(path) if stored_format == 1 else []
    return state | {"options": migrated_options(state["options"], stored_format, notes)}


def migrated_reading(options: Options, document: Mapping[str, Any], path: Path) -> Options:
    """Complete the options by which the model at `path` read its data.

    Away from its run folder, only its groups tell whether a column held severities.
    """
    if document.get("format") != 1:
        return dict(options)
    counts = document.get("counts")
    by = counts.get("by") if isinstance(counts, dict) else None
    graded = isinstance(by, list) and "severity" in by
    noted = any(_DARKNESS_NOTE in line for line in _config_beside(path))
    return (_DARKNESS if noted or graded else {}) | dict(options)


def migrated_model(document: Mapping[str, Any]) -> Mapping[str, Any]:
    """A classifier of format 1 does not name its files' depth, but a recorded white implies it.

    A restorer of format 1 does not name what it learned from. Clean images have one scale.
    """
    with suppress(KeyError, TypeError):
        config = document["blueprint"]
        if document["format"] == 1:
            source = "clean" if config["inputs"] == config["targets"] else "pairs"
            return {**document, "blueprint": config | {"source": source}}
    with suppress(KeyError, TypeError, ValueError, ZeroDivisionError):
        config, level = document["blueprint"], document["reading"]["white_level"]
        if document["format"] == 1:
            bits = round(math.log2(level / config["white"] + 1))
            return {**document, "blueprint": config | {"bits": bits * (bits > 1)}}
    return document


def migrated_weights(weights: Mapping[str, T]) -> dict[str, T]:
    """Rename the tensors that format 2 stored under other names."""
    return {re.sub(r"^doubter\.", "calibrator.", name): value for name, value in weights.items()}


def _config_beside(path: Path) -> list[str]:
    """Its lines, which include the run's notes."""
    with suppress(OSError):
        return path.with_name(CONFIG).read_text("utf-8", "replace").splitlines()
    return []
