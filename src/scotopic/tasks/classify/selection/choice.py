"""The options that trials on the images can choose."""

from typing import TypedDict

from scotopic.options.train import Exposure


class Choice(TypedDict, total=False):
    """Values for the fields of `TrainOptions` that have these names."""

    model: str
    network_size: int
    freeze: bool
    epochs: int
    exposure: Exposure
    corruption: str
    degrade: bool
    flip: bool
