"""The types that describe how much of a test signal survives denoising, as stored in JSON."""

from typing import Literal, TypedDict


class Survival(TypedDict):
    """The measured fraction of one kind of added test signal that remains after denoising."""

    size: int  # The signal's diameter in pixels, at half its height.
    strength: float  # A transient's ΔF/F, or a spot's height in standard deviations of the noise.
    decay: int  # The number of frames in which a transient falls to 1/e, or 0 for a spot.
    over_noise: float  # The signal's height, in standard deviations of one pixel's noise.
    kept: float  # The fraction of that height that remains in the output.
    standard_error: float | None
    count: int


class SignalCheck(TypedDict):
    """The results of the signal tests on a part of one movie or picture."""

    name: str
    kind: Literal["movie", "picture"]
    survival: list[Survival]  # The first entry is the one in the report's headline.
    # The fraction of a removed structure's contrast that still appears in the output.
    ghosts: float | None
    facts: list[str]
