"""The options of `corrupt`."""

from typing import Annotated

from pydantic import AfterValidator

from scotopic.options.noise import NOISE_OPTIONS
from scotopic.options.train import COMMON_OPTIONS

_DATA_READING_OPTIONS = (
    "axes",
    "skip_unreadable",
    "path_column",
    "label_column",
    "split_column",
    "split_names",
)


def _check_depth(depth: int) -> int:
    """Return `depth` if it is 16, the only value of `--depth`, and otherwise raise `ValueError`."""
    if depth != 16:
        raise ValueError("It can only deepen images to 16; leave it out to keep their own depth")
    return depth


CORRUPT_OPTIONS = {
    name: COMMON_OPTIONS[name]
    for name in (*NOISE_OPTIONS, "mix", "seed", "white_level", *_DATA_READING_OPTIONS)
    if name != "night_camera"
} | {"depth": Annotated[int, AfterValidator(_check_depth)]}
