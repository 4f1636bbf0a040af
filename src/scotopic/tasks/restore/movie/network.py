"""Refine the low-rank filter's result with a small network.

A linear filter blunts a fast rise and smears what moves. The network sees the filter's result and
what it removed, in units of the noise, and gives back what belongs to the signal. Its weights come
from `scripts/train_movie_network.py`, which shows it only simulated movies. It is never trained on
the user's movie, so it cannot memorise a scene.
"""

from functools import cache
from pathlib import Path
from typing import Literal

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from scotopic.tasks.restore.movie.lowrank import Filtered, blur_frames

NetworkSize = Literal["small", "large"]

FEATURES, SUMMARIES = 5, 4

# The width, and each block's dilation in space and in time.
_SIZES = {
    "small": (16, ((1, 1), (1, 2), (1, 4))),
    "large": (32, ((1, 1), (1, 2), (2, 4), (1, 1), (2, 2), (1, 1))),
}


class MovieNetwork(nn.Module):
    """A small network that corrects the low-rank filter's result and predicts the remaining error.

    It folds cubes of 2×2×2 pixels into channels, and then convolves over space and over time in
    turn.
    """

    def __init__(self, size: NetworkSize) -> None:
        super().__init__()
        width, dilations = _SIZES[size]
        self.stem = nn.Linear(8 * FEATURES, width)
        self.summary_stem = nn.Conv2d(SUMMARIES, width, 4, stride=2, padding=1)
        self.spatial = nn.ModuleList(
            nn.Conv2d(width, width, 3, padding=step, dilation=step) for step, _ in dilations
        )
        self.temporal = nn.ModuleList(
            nn.Conv2d(width, width, (3, 1), padding=(step, 0), dilation=(step, 1))
            for _, step in dilations
        )
        self.head = nn.Linear(width, 16)

    def forward(self, features: Tensor, summaries: Tensor) -> tuple[Tensor, Tensor]:
        """Return the correction [N, T, H, W], and the log of the squared error that it expects.

        `features` are [N, FEATURES, T, H, W] and `summaries` [N, SUMMARIES, H, W], of even sizes.
        """
        count, _, length, height, width = features.shape
        cubes = features.view(count, FEATURES, length // 2, 2, height // 2, 2, width // 2, 2)
        # Copying whole rows and then transposing is several times faster than one permutation.
        folded = cubes.permute(1, 3, 5, 7, 0, 2, 4, 6).flatten(0, 3)
        hidden: Tensor = self.stem(folded.flatten(1).T).view(*folded.shape[1:], -1)
        hidden = hidden + self.summary_stem(summaries).movedim(1, 3)[:, None]
        # With the channels last, both kinds of convolution read the same memory without a copy.
        for spatial, temporal in zip(self.spatial, self.temporal, strict=True):
            step = spatial(hidden.flatten(0, 1).movedim(3, 1)).relu_().movedim(1, 3)
            step = temporal(step.view_as(hidden).flatten(2, 3).movedim(3, 1)).movedim(1, 3)
            hidden = hidden + step.view_as(hidden)
        cubes = torch.unflatten(self.head(hidden), 4, (2, 2, 2, 2)).permute(4, 0, 1, 5, 2, 6, 3, 7)
        correction, log_error = cubes.reshape(2, count, length, height, width).float()
        return correction / 4, 2 * log_error - 3  # An untrained network starts at usual values.


def make_features(changes: Tensor, filtered: Filtered, picture: Tensor, ratio: Tensor) -> Tensor:
    """Stack the network's inputs [FEATURES, T, H, W].

    Args:
        changes: The movie less its background, in units of the background's noise.
        filtered: The low-rank filter's result for `changes`.
        picture: That result with the background, in the same units.
        ratio: The noise's variance in `picture`, over that in the background.
    """
    features = changes.new_empty(FEATURES, *changes.shape)
    torch.sub(changes, filtered.estimate, out=features[0])
    torch.mul(filtered.estimate, 3, out=features[1])
    torch.mul(filtered.smoothed_away, 3, out=features[2])
    torch.sub(picture, blur_frames(picture, 2), out=features[3]).mul_(2)
    torch.log(ratio, out=features[4]).mul_(2)
    for feature in features:  # One at a time stays in the processor's cache.
        _compress(feature)
    return features


def make_summaries(changes: Tensor, filtered: Filtered) -> Tensor:
    """Compute maps [SUMMARIES, H, W] that summarise each pixel over the whole movie.

    The network needs them because it sees only a few frames at a time. They give the pixel's
    activity, the mean of what the filter removed, how similar that is in neighbouring pixels (which
    noise is not), and how short the movie is.
    """
    removed = changes - filtered.estimate
    neighbour_products = (removed[:, 1:] * removed[:, :-1]).mean(0)
    maps = [
        5 * filtered.estimate.square().mean(0).sqrt(),
        10 * removed.mean(0),
        30 * blur_frames(torch.cat([neighbour_products, neighbour_products[-1:]]), 6),
        torch.full(changes.shape[1:], 4 / len(changes) ** 0.5),
    ]
    return _compress(torch.stack(maps))


def _compress(values: Tensor) -> Tensor:
    """Compress large `values` in place to grow as their square root, and return them.

    This makes bright movies resemble faint ones.
    """
    return values.mul_(values.abs().div_(4).add_(1).rsqrt_())


def weights_file(size: NetworkSize) -> Path:
    """Return the path of the packaged weights of the network of this `size`."""
    return Path(__file__).with_name(f"{size}.safetensors")


@cache
def trained_network(size: NetworkSize) -> MovieNetwork:
    """Load the pretrained network of this `size` for inference. The result is cached."""
    network = MovieNetwork(size)
    network.load_state_dict(load_file(weights_file(size)))
    return network.eval().requires_grad_(requires_grad=False)
