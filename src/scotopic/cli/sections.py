"""The headings under which `--help-all` groups the options. Unlisted options appear at the top."""

from collections.abc import Collection, Iterable

from scotopic.options.data import DATA_OPTIONS
from scotopic.options.evaluate import FOREIGN_OPTIONS, THRESHOLD_OPTIONS
from scotopic.options.methods import METHOD_OPTIONS
from scotopic.options.noise import NOISE_OPTIONS, SENSOR_FLAGS

# An option that is listed under several headings appears under the last of them.
_SECTIONS = {
    "data": (*DATA_OPTIONS, "keep_together", "per_class", "data_seed", "report_by"),
    "network": (
        *("model", "width", "network_size", "exposure", "freeze", "probe", "teacher"),
        "attention",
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
_MIN_OPTIONS_FOR_HEADINGS = 16


def sections_of(names: Iterable[str], first: Collection[str]) -> dict[str, list[str]]:
    """Group the option `names` by help heading, and return the names under each heading.

    Options in `first` are left out, so that they stay at the top. A short list gets no headings.
    """
    names = list(names)
    heading_of = {name: title for title, members in _SECTIONS.items() for name in members}
    if "mean" not in names:
        # The studies have a --scale too, which is unrelated to a foreign model's normalisation.
        del heading_of["scale"]
    sections = {
        title: [name for name in names if heading_of.get(name) == title and name not in first]
        for title in _SECTIONS
    }
    return {
        title: members
        for title, members in sections.items()
        if members and len(names) >= _MIN_OPTIONS_FOR_HEADINGS
    }
