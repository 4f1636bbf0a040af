"""What survives denoising, as the JSON files of reports hold it."""

from typing import Literal, TypedDict


class Survival(TypedDict):
    """How much of one kind of added signal the output has."""

    size: int  # Its diameter in pixels, at half its height.
    strength: float  # A transient's ΔF/F, or a spot's height in deviations of the noise.
    decay: int  # The frames in which a transient falls to 1/e, or 0 for a spot.
    over_noise: float  # Its height, in deviations of one pixel's noise.
    kept: float  # The share of that height which the output has.
    standard_error: float | None
    count: int


class Check(TypedDict):
    """What was measured on a part of one movie or picture."""

    name: str
    kind: Literal["movie", "picture"]
    survival: list[Survival]  # The first is the one that the headline gives.
    ghosts: float | None  # The share of a removed structure's contrast that the output has.
    facts: list[str]
