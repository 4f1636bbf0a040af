"""The options of `corrupt`."""

from typing import Annotated

from pydantic import AfterValidator

from scotopic.options.noise import NOISE_OPTIONS
from scotopic.options.train import COMMON_OPTIONS

_READING = ("axes", "skip_unreadable", "path_column", "label_column", "split_column", "split_names")


def _only_deeper(depth: int) -> int:
    if depth != 16:
        raise ValueError("It can only deepen images to 16; leave it out to keep their own depth")
    return depth


CORRUPT_OPTIONS = {
    name: COMMON_OPTIONS[name]
    for name in (*NOISE_OPTIONS, "mix", "seed", "white_level", *_READING)
    if name != "night_camera"
} | {"depth": Annotated[int, AfterValidator(_only_deeper)]}
