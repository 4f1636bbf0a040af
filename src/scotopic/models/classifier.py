"""A network with its preprocessing and its class names: what is trained, saved and loaded."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from scotopic.data.split import Split
from scotopic.errors import InputError
from scotopic.models import factory_for


@dataclass(frozen=True)
class Blueprint:
    """All that defines a classifier besides its weights."""

    model: str
    classes: Sequence[str]
    shape: Sequence[int]  # One training image's (C, H, W).
    mean: Sequence[float]
    std: Sequence[float]


def blueprint_for(model: str, train: Split) -> Blueprint:
    """The blueprint that standardises each channel of the images in `train`."""
    moments = torch.zeros(2, train.shape[0], dtype=torch.float64)
    for ids in train.chunks():
        images = train.images(ids).double()
        moments += torch.stack([images, images**2]).mean((3, 4)).sum(1) / len(train)
    mean, std = moments[0], (moments[1] - moments[0] ** 2).clamp(min=0).sqrt()
    std = std.where(std > 1e-6, 1)  # A constant channel has no scale.
    return Blueprint(model, train.classes, train.shape, mean.tolist(), std.tolist())


class Classifier(nn.Module):
    """Images [N, C, H, W] in 0..1 to logits [N, len(classes)]."""

    mean: Tensor
    std: Tensor

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self.blueprint = blueprint
        self.classes = list(blueprint.classes)
        self.network = factory_for(blueprint.model)(blueprint.shape, len(self.classes))
        self.network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        for name, values in (("mean", blueprint.mean), ("std", blueprint.std)):
            self.register_buffer(name, torch.tensor(values)[:, None, None], persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        if images.ndim != 4 or not images.is_floating_point():
            raise InputError(
                f"The model takes floating-point images [N, C, H, W] in 0..1, not {images.dtype} "
                f"{list(images.shape)}. For one file, pass scotopic.read_image(path)[None]."
            )
        standard = (images - self.mean) / self.std
        # Unlike `contiguous`, `clone` gives a one-channel batch channels-last strides as well.
        logits: Tensor = self.network(standard.clone(memory_format=torch.channels_last))
        return logits
