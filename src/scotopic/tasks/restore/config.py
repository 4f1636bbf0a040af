"""Build the config of a new restoration model from the training options and images."""

import torch
from torch import Tensor

from scotopic.models.unet import width_for
from scotopic.options.train import TrainOptions
from scotopic.tasks.restore.brightness import Relation
from scotopic.tasks.restore.data.neighbours import spacing_of
from scotopic.tasks.restore.data.pairs import Pairs
from scotopic.tasks.restore.model import RestorerConfig, Scale

_SAMPLED_IMAGES, _CROP_SIDE = 256, 1024


def config_for(options: TrainOptions, train: Pairs) -> RestorerConfig:
    """Build the config of a new model, with the normalisation measured on the `train` split."""
    brightness, channels = options.brightness or "fixed", train.shape[0]
    # These examples are already normalised one by one, so no further normalisation is needed.
    if options.noisy or brightness == "estimate":
        means, stds = torch.zeros(2, channels), torch.ones(2, channels)
    else:
        means, stds = _channel_statistics(train)
    # The targets are the inputs times one gain plus one offset, so their statistics follow from
    # those of the inputs.
    if brightness == "follow" and train.paired:
        relation = Relation.of(train)
        gain, offset = (1, 0) if options.noisy_targets else (relation.gain, relation.offset)
        means[1], stds[1] = gain * means[0] + offset, gain * stds[0]
    inputs, targets = (
        Scale.of(means[n].tolist(), stds[n].tolist(), train.levels[n], train.black)
        for n in range(2)
    )
    return RestorerConfig(
        options.model,
        inputs,
        targets,
        "pairs" if train.paired else "noisy" if options.noisy else "clean",
        brightness,
        Relation.of(train).tone if brightness == "estimate" else None,
        width_for(1 if brightness == "fixed" else channels),
        train.depth,
        train.axis if train.depth > 1 else "",
        spacing_of(train),
        bool(options.noisy) and not options.repeats and options.movie_filter is not False,
        gated=brightness == "estimate",
    )


def _channel_statistics(train: Pairs) -> tuple[Tensor, Tensor]:
    """Measure each channel's mean and standard deviation on an evenly spaced sample of images.

    Both results are [2, C], with the inputs in the first row and the targets in the second.
    """
    moments = []
    for ids in torch.arange(0, len(train), max(1, len(train) // _SAMPLED_IMAGES)).split(1):
        both = torch.cat(train.images(ids, _CROP_SIDE)).double()
        moments.append(torch.stack([both.mean((2, 3)), both.square().mean((2, 3))]))
    means, squares = torch.stack(moments).mean(0)
    stds = (squares - means**2).clamp(min=0).sqrt()
    return means, stds.where(stds > 1e-9, 1)  # A constant channel has no scale.
