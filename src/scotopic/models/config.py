"""The configuration that defines an `ImageModel` apart from its weights, as saved in its file."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from scotopic.data.pixels.white_level import Levels
from scotopic.data.pixels.windows import Proportions
from scotopic.models.trust import Trust
from scotopic.options.train import Exposure


@dataclass(frozen=True)
class ModelConfig:
    """The architecture, preprocessing and class names of an `ImageModel`.

    An image is resized to `shape`, divided by `white` and clipped to 0..1. Corruptions are applied
    at that point. Then its exposure is adjusted, it is standardised by `mean` and `std`, and it is
    resized to `network_size`.
    """

    model: str
    classes: Sequence[str]  # The names of the network's outputs, in their order.
    shape: Sequence[int]  # (C, H, W)
    mean: Sequence[float]  # One for each of the network's channels: grey may become colour.
    std: Sequence[float]
    network_size: Sequence[int] | None = None
    white: float = 1  # The white level, as a fraction of the largest value that `bits` can hold.
    given_classes: Sequence[str] | None = None  # The dataset's order of classes, if it differs.
    exposure: Exposure = "none"
    bits: int | None = None  # The bit depth of the training files.
    peak: float | None = None  # The brightest value in the training files.
    # How to keep a frame's aspect ratio. If it is None, frames are stretched to `shape`.
    proportions: Proportions | None = None
    deep: float | None = None  # If most files are 8-bit, the white level of the deeper ones.
    width: int | None = None  # The channel width, if the network is `fast`.
    mirror: bool = False  # Outside training, the logits are averaged with the mirror image's.
    trust: Trust | None = None  # The calibration, if the model has been calibrated.
    mask_overlays: bool = False  # Whether information bars and timestamps are removed first.
    # The fraction of the training images that are grey. It tells whether grey means infrared.
    grey_share: float | None = None
    attention: bool = False  # Whether DINOv2 pools its patch tokens with learned weights.

    @property
    def levels(self) -> Levels:
        """Return the white level and the bit depth with which image files are to be read."""
        peak = math.inf if self.peak is None else self.peak
        return Levels(self.white, self.bits, peak, self.exposure != "none", self.deep)

    @property
    def network_shape(self) -> tuple[int, ...]:
        """Return the shape (C, H, W) of the network's input, after preprocessing."""
        return len(self.mean), *(self.network_size or self.shape[1:])
