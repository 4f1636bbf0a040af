"""The headings of `--help-all`, by purpose. An option under none stands at the top."""

from collections.abc import Collection, Iterable

from scotopic.options.data import DATA_OPTIONS
from scotopic.options.evaluate import FOREIGN_OPTIONS, THRESHOLD_OPTIONS
from scotopic.options.methods import METHOD_OPTIONS
from scotopic.options.noise import NOISE_OPTIONS, SENSOR_FLAGS

# An option goes under the last heading that has it.
_SECTIONS = {
    "data": (*DATA_OPTIONS, "keep_together", "per_class", "data_seed", "report_by"),
    "network": (
        *("model", "width", "network_size", "exposure", "freeze", "probe", "teacher"),
        "calibrate",
    ),
    "noise": (*NOISE_OPTIONS, "mix", "degrade", "tilt", "spare", "flip", "shift", "robust_light"),
    "sensor": SENSOR_FLAGS,
    "restoring": (
        *("patch_size", "epoch_patches", "noisy", "repeats", "neighbours", "brightness"),
        *("movie_filter", "noisy_targets", "target_column"),
    ),
    "training": (
        *("epochs", "loss", "label_smoothing", "batch_size", "optimizer", "lr", "momentum"),
        *("weight_decay", "schedule", "clip", "tail_index", "average", "select", "min_group_size"),
    ),
    "method": ("method", *METHOD_OPTIONS),
    "threshold": THRESHOLD_OPTIONS,
    "foreign_model": [name for name in FOREIGN_OPTIONS if name not in ("weights", "image_size")],
    "machine": ("device", "accumulate", "precision", "compile", "tensorboard", "allow_code"),
}
_FEWEST = 16  # Options. A shorter list needs no headings.


def sections_of(names: Iterable[str], first: Collection[str]) -> dict[str, list[str]]:
    """Return the `names` under each heading. Those in `first` stay at the top."""
    names = list(names)
    homes = {name: title for title, some in _SECTIONS.items() for name in some}
    found = {
        title: [name for name in names if homes.get(name) == title and name not in first]
        for title in _SECTIONS
    }
    return {title: some for title, some in found.items() if some and len(names) >= _FEWEST}
