"""`scotopic.inspect` of inputs and their targets."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from torch import Tensor

from scotopic.api.restoration.preparation import frames_for_noise
from scotopic.data import groups
from scotopic.data.layouts import Data
from scotopic.data.pairs.sources import list_pairs, read_pairs
from scotopic.data.pairs.splitting import complete
from scotopic.data.problems import attempted
from scotopic.data.reading import Reading
from scotopic.models.restorer import UNET
from scotopic.options.train import RESTORE

_LEFT_OUT = ("unpaired", "unreadable")
_REMEDY = "train stops at them and says why, unless you add --skip-unreadable."


def inspect_pairs(
    data: Data, reading: Reading, noise_of: Callable[[list[Tensor]], dict[str, Any]]
) -> dict[str, Any]:
    """The splits count the pairs that can be used, and each plane of a stack."""
    reading.options = replace(reading.options, skip_unreadable=True)
    layout, listings = list_pairs(data, reading)
    splits = read_pairs(listings, reading)
    reading.problems = [
        replace(one, remedy=_REMEDY) if one.kind in _LEFT_OUT else one for one in reading.problems
    ]
    first = next(iter(splits.values()))
    if "train" in splits:
        with attempted("splits", reading):
            first = replace(first, whites=complete(splits, 0, reading)["train"].whites)
    by = groups.group_columns(reading.options.group, first, reading)
    found_groups = {}
    for name, split in splits.items() if by else ():
        with attempted("groups", reading):
            found_groups[name] = groups.grouping(split, by).counts()
    shapes = [shape for split in splits.values() for shape in split.shapes.tolist()]
    depths = [
        f"{bits}-bit {title}" if bits else f"float {title}"
        for split in splits.values()
        for title, side in zip(("inputs", "targets"), split.sides, strict=True)
        for bits in side.bits[split.rows].tolist()
    ]
    return {
        "task": RESTORE,
        "layout": layout,
        "classes": [],
        "splits": {name: len(split) for name, split in splits.items()},
        "groups": found_groups,
        "sizes": dict(Counter(f"{width}x{height}" for _, height, width in shapes).most_common()),
        "channels": dict(Counter(str(channels) for channels, *_ in shapes)),
        "depths": dict(Counter(depths)),
        "training": {"model": UNET},
        "noise": noise_of(frames_for_noise(first)),
    }
