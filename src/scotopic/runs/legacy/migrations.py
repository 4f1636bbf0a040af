"""Convert options, checkpoints and models from older file formats to the current one."""

import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from scotopic.data.pixels.resizing import shrunk_size
from scotopic.models.patch_grid import side_in_default_range
from scotopic.options.checks import Options
from scotopic.runs.folder import CONFIG

T = TypeVar("T")

# For each format number, the options that it introduced, with the values that reproduce the
# behaviour of older runs.
_ADDED = {2: {"exposure": "none", "keep_together": False}}
_ADDED_TO_CLASSIFIERS = {"keep_proportions": False, "calibrate": False}
_ADDED_TO_RESTORERS = {"noisy": False, "neighbours": 0, "brightness": "fixed", "epoch_patches": 0}
# Format 1 read any column named severity as the images' level of corruption. The only record that
# a run did so is this note.
_DARKNESS_NOTE = "The column severity says how dark each image is already"
_DARKNESS = {"severity_column": "severity"}


def migrated_options(options: Options, stored_format: int, notes: Iterable[object] = ()) -> Options:
    """Return the `options` of a run saved in `stored_format`, converted to the current format.

    Options that did not exist then get the values that reproduce the run, instead of the current
    defaults. `notes` are the run's stored notes, which show whether format 1 used a severity
    column.
    """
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
    migrated.pop("robust_levels", None)  # Obsolete: hot pixels are always ignored.
    if stored_format < 3 and options.get("model") == "dinov2" and "network_size" in options:
        return _with_effective_network_size(migrated)
    return migrated


def _with_effective_network_size(options: Options) -> Options:
    """Return an old `dinov2` run's options, with the `network_size` that it actually used.

    Before format 3, that option never enlarged images, and was clamped to the default range. It is
    removed if it had no effect.
    """
    if not (sides := _image_sides(options)):
        return options
    if options["network_size"] >= max(sides):
        return {name: value for name, value in options.items() if name != "network_size"}
    effective = side_in_default_range(*sides, options["network_size"])
    return {**options, "network_size": effective}


def _image_sides(options: Options) -> tuple[int, int] | None:
    """Return the (H, W) of a run's `image_size`, or None if it has none."""
    numbers = [int(side) for side in re.findall(r"\d+", str(options.get("image_size")))]
    return (numbers[-1], numbers[0]) if numbers else None


def _format_2_input_size(sides: tuple[int, int], longest: int | None) -> tuple[int, int]:
    """Return the (H, W) at which format 2 gave images to `dinov2`, with exactly its rounding."""
    height, width = shrunk_size(sides, longest)
    side = math.sqrt(height * width)
    patches = min(max(side, 98), 224) / side / 14
    return max(1, round(height * patches)) * 14, max(1, round(width * patches)) * 14


def migrated_checkpoint(state: dict[str, Any], stored_format: int, path: Path) -> dict[str, Any]:
    """Return the checkpoint `state`, read from `path`, with its options in the current format.

    A checkpoint without options, such as a study's, is returned unchanged.
    """
    if "options" not in state:
        return state
    options, notes = state["options"], _config_beside(path) if stored_format == 1 else []
    migrated = state | {"options": migrated_options(options, stored_format, notes)}
    if stored_format < 3 and options.get("model") == "dinov2" and (sides := _image_sides(options)):
        # The weights fit one input size only, which no option can state exactly.
        size = _format_2_input_size(sides, options.get("network_size"))
        migrated["workload"] = {"network_size": size, **state.get("workload", {})}
    return migrated


def migrated_reading(options: Options, document: Mapping[str, Any], path: Path) -> Options:
    """Return a model's `options` for reading data, converted to the current format.

    Only format 1 needs a change: `severity_column` is added if the run used such a column. That
    shows in the notes of the config beside the model file `path`, or in the training groups that
    its metadata `document` lists.
    """
    if document.get("format") != 1:
        return dict(options)
    counts = document.get("counts")
    by = counts.get("by") if isinstance(counts, dict) else None
    graded = isinstance(by, list) and "severity" in by
    noted = any(_DARKNESS_NOTE in line for line in _config_beside(path))
    return (_DARKNESS if noted or graded else {}) | dict(options)


def migrated_model(document: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return a model file's metadata `document`, with the fields that format 1 lacks added.

    A restorer's config gets `source`: "clean" if its inputs and targets have the same scale, and
    otherwise "pairs". A classifier's config gets `bits`, the bit depth of its training files, if a
    stored white level implies it. Later formats are returned unchanged.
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
    """Return the state dict `weights` with format 2's prefix `doubter.` renamed `calibrator.`."""
    return {re.sub(r"^doubter\.", "calibrator.", name): value for name, value in weights.items()}


def _config_beside(path: Path) -> list[str]:
    """Return the lines of the `config.toml` beside the file `path`, or [] if it is unreadable."""
    with suppress(OSError):
        return path.with_name(CONFIG).read_text("utf-8", "replace").splitlines()
    return []
