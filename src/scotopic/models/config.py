"""All that defines an `ImageModel` besides its weights. The model file stores it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from scotopic.data.conditions.darkness import grey_share
from scotopic.data.datasets.dataset import ImageDataset, chunk_size
from scotopic.data.pixels.resizing import shrunk_size
from scotopic.data.pixels.white_level import Levels
from scotopic.data.pixels.windows import Proportions
from scotopic.models import backbones, dinov2
from scotopic.models.calibrator import Trust
from scotopic.models.exposure import exposure_for
from scotopic.options.data import NONE
from scotopic.options.models import FAST, is_dinov2, is_published
from scotopic.options.train import Exposure, TrainOptions

_VALUES_FOR_MOMENTS = 2**23
_IMAGES_FOR_MOMENTS = 256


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


def config_for(
    options: TrainOptions,
    train: ImageDataset,
    images: Callable[[Tensor], Tensor],
    classes: Sequence[str],
) -> ModelConfig:
    """Derive a new model's config from its options and its training images.

    `images` gives those of `train` as training sees them. `classes` is the data's own order.
    """
    model, config = options.model, None
    if backbones.is_backbone(model):
        model = backbones.full_name(model)
    if is_published(model) and options.weights != NONE:
        config = backbones.config_of(
            dinov2.BACKBONES[model].timm_name if is_dinov2(model) else model
        )
    size = shrunk_size(train.shape[1:], options.network_size)
    is_photograph = options.exposure not in ("local", "log")
    if config and train.shape[0] in (1, len(config.mean)) and is_photograph:
        mean, std = list(config.mean), list(config.std)
    else:
        exposed = exposure_for(options.exposure, size)
        mean, std = _moments(train, lambda ids: exposed(images(ids)))
    if is_dinov2(model):
        size = dinov2.input_size(*train.shape[1:], options.network_size)
    elif backbones.is_backbone(model):
        size = backbones.input_size(model, len(mean), *size)
    given = None if tuple(classes) == train.classes else tuple(classes)
    own = size if is_published(model) or size != train.shape[1:] else None
    return ModelConfig(
        model,
        train.classes,
        train.shape,
        mean,
        std,
        own,
        train.levels.white,
        given,
        options.exposure,
        train.levels.bits,
        None if train.levels.bits is None else train.levels.peak,
        train.store.proportions,
        train.levels.deep,
        options.width,
        options.model == FAST and options.flip,
        mask_overlays=bool(options.robust_light),
        grey_share=grey_share(train),
    )


def _even_sample(ids: Tensor, shape: Sequence[int]) -> Tensor:
    enough = max(_IMAGES_FOR_MOMENTS, _VALUES_FOR_MOMENTS // math.prod(shape))
    return ids[:: max(1, len(ids) // enough)]


def _moments(
    train: ImageDataset, images: Callable[[Tensor], Tensor]
) -> tuple[list[float], list[float]]:
    """Each channel's mean and deviation, over an even sample of the images."""
    sample = _even_sample(torch.arange(len(train)), train.shape)
    moments = torch.zeros(2, train.shape[0], dtype=torch.float64)
    for ids in sample.split(chunk_size(train.shape)):
        part = images(ids).double()
        moments += torch.stack([part.mean((2, 3)), part.square().mean((2, 3))]).sum(1) / len(sample)
    mean, std = moments[0], (moments[1] - moments[0] ** 2).clamp(min=0).sqrt()
    return mean.tolist(), std.where(std > 1e-6, 1).tolist()  # A constant channel has no scale.
