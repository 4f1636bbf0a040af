"""Derive the config of a model that is about to be trained."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from scotopic.data.conditions.darkness import grey_share
from scotopic.data.datasets.dataset import ImageDataset, chunk_size
from scotopic.data.pixels.resizing import shrunk_size
from scotopic.models import backbones, dinov2, patch_grid
from scotopic.models.config import ModelConfig
from scotopic.models.exposure import exposure_for
from scotopic.options.data import NONE
from scotopic.options.models import FAST, has_published_weights, is_dinov2
from scotopic.options.train import TrainOptions

_VALUES_FOR_MOMENTS = 2**23
_IMAGES_FOR_MOMENTS = 256


def config_for(
    options: TrainOptions,
    train: ImageDataset,
    images: Callable[[Tensor], Tensor],
    classes: Sequence[str],
) -> ModelConfig:
    """Derive a new model's config from its options and its training images.

    `images` maps indices into `train` to the images as training sees them. `classes` lists the
    class names in the dataset's original order.
    """
    model, config = options.model, None
    if backbones.is_timm_model(model):
        model = backbones.full_name(model)
    if has_published_weights(model) and options.weights != NONE:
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
        size = patch_grid.input_size(*train.shape[1:], options.network_size)
    elif backbones.is_timm_model(model):
        size = backbones.input_size(model, len(mean), *size)
    given_classes = None if tuple(classes) == train.classes else tuple(classes)
    network_size = size if has_published_weights(model) or size != train.shape[1:] else None
    return ModelConfig(
        model,
        train.classes,
        train.shape,
        mean,
        std,
        network_size,
        train.levels.white,
        given_classes,
        options.exposure,
        train.levels.bits,
        None if train.levels.bits is None else train.levels.peak,
        train.store.proportions,
        train.levels.deep,
        options.width,
        options.model == FAST and options.flip,
        mask_overlays=bool(options.robust_light),
        grey_share=grey_share(train),
        attention=bool(options.attention),
    )


def _even_sample(ids: Tensor, shape: Sequence[int]) -> Tensor:
    """Return evenly spaced `ids`, enough to estimate the statistics of images of `shape`."""
    enough = max(_IMAGES_FOR_MOMENTS, _VALUES_FOR_MOMENTS // math.prod(shape))
    return ids[:: max(1, len(ids) // enough)]


def _moments(
    train: ImageDataset, images: Callable[[Tensor], Tensor]
) -> tuple[list[float], list[float]]:
    """Return each channel's mean and standard deviation, over an evenly spaced sample of `train`.

    `images` maps indices into `train` to the images to measure. A constant channel gets a standard
    deviation of 1.
    """
    sample = _even_sample(torch.arange(len(train)), train.shape)
    moments = torch.zeros(2, train.shape[0], dtype=torch.float64)
    for ids in sample.split(chunk_size(train.shape)):
        part = images(ids).double()
        moments += torch.stack([part.mean((2, 3)), part.square().mean((2, 3))]).sum(1) / len(sample)
    mean, std = moments[0], (moments[1] - moments[0] ** 2).clamp(min=0).sqrt()
    return mean.tolist(), std.where(std > 1e-6, 1).tolist()  # A constant channel has no scale.
