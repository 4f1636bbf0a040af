"""The frame times and format of a video or an animation, known before its frames are read."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from scotopic.data.pixels.arrays import Shape


@dataclass(frozen=True, eq=False)
class Timeline:
    """The times, shape and format of the frames of a video or an animation.

    Attributes:
        times: When each frame is shown, in seconds from the first.
        shape: The shape of a frame with square pixels, before `orientation` is applied.
        bits: The depth of the decoded frames.
        orientation: As in EXIF, 1 to 8.
    """

    times: NDArray[np.float64]
    shape: Shape
    bits: int = 8
    orientation: int = 1
