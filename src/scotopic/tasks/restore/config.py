"""A new restorer's config, from its options and its training images."""

import torch
from torch import Tensor

from scotopic.models.unet import width_for
from scotopic.options.train import TrainOptions
from scotopic.tasks.restore.brightness import Relation
from scotopic.tasks.restore.data.neighbours import spacing_of
from scotopic.tasks.restore.data.pairs import Pairs
from scotopic.tasks.restore.model import RestorerConfig, Scale

_IMAGES, _SIDE = 256, 1024


def config_for(options: TrainOptions, train: Pairs) -> RestorerConfig:
    brightness, channels = options.brightness or "fixed", train.shape[0]
    if options.noisy or brightness == "estimate":  # Each example comes in units of its own.
        means, stds = torch.zeros(2, channels), torch.ones(2, channels)
    else:
        means, stds = _moments(train)
    if brightness == "follow" and train.paired:  # One line leads from the inputs to the targets.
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
        train.axis * (train.depth > 1),
        spacing_of(train),
        bool(options.noisy) and not options.repeats and options.movie_filter is not False,
        gated=brightness == "estimate",
    )


def _moments(train: Pairs) -> tuple[Tensor, Tensor]:
    """The means and deviations [2, C] of an even sample of the inputs, and of their targets."""
    moments = []
    for ids in torch.arange(0, len(train), max(1, len(train) // _IMAGES)).split(1):
        both = torch.cat(train.images(ids, _SIDE)).double()
        moments.append(torch.stack([both.mean((2, 3)), both.square().mean((2, 3))]))
    means, squares = torch.stack(moments).mean(0)
    stds = (squares - means**2).clamp(min=0).sqrt()
    return means, stds.where(stds > 1e-9, 1)  # A constant channel has no scale.
