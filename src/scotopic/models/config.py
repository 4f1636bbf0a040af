"""All that defines an `ImageModel` besides its weights. The model file stores it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from scotopic.data.pixels.white_level import Levels
from scotopic.data.pixels.windows import Proportions
from scotopic.models.trust import Trust
from scotopic.options.train import Exposure


@dataclass(frozen=True)
class ModelConfig:
    """An image is resized to `shape`, divided by `white` and clipped to 0..1.

    Corruptions act on that. It is then exposed, standardised, and stretched to `network_size`.
    """

    model: str
    classes: Sequence[str]  # The names of the network's outputs, in their order.
    shape: Sequence[int]  # (C, H, W)
    mean: Sequence[float]  # One for each of the network's channels: grey may become colour.
    std: Sequence[float]
    network_size: Sequence[int] | None = None
    white: float = 1  # As a share of the largest value of `bits`.
    given_classes: Sequence[str] | None = None  # The data's own order, if that is another.
    exposure: Exposure = "none"
    bits: int | None = None  # Of the training files.
    peak: float | None = None  # Their brightest value.
    proportions: Proportions | None = None  # None stretches every frame.
    deep: float | None = None  # As in `Levels`.
    width: int | None = None  # Of `fast`.
    mirror: bool = False  # Outside training, the logits are averaged with the mirror image's.
    trust: Trust | None = None
    mask_overlays: bool = False  # Whether information bars and timestamps are removed first.
    grey_share: float | None = None  # Of the training images. It tells whether grey means infrared.

    @property
    def levels(self) -> Levels:
        peak = math.inf if self.peak is None else self.peak
        return Levels(self.white, self.bits, peak, self.exposure != "none", self.deep)

    @property
    def network_shape(self) -> tuple[int, ...]:
        return len(self.mean), *(self.network_size or self.shape[1:])
