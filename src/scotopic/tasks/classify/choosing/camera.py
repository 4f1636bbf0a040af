"""Fit the simulated night to a camera's own dark frames."""

import numpy as np
import torch
from torch import Tensor

from scotopic.corruptions.base import Corrupter
from scotopic.corruptions.night import FITTED, less_light
from scotopic.corruptions.streams import Streams
from scotopic.data.darkness import brightness
from scotopic.data.measured import is_monochrome
from scotopic.data.split import Split
from scotopic.tasks.classify.doubter import structure_of

Camera = tuple[float, float, float]

_DARKER = 0.6  # Of the training images' median brightness. Severity 1 leaves as much.
_FEWEST, _MOST = 10, 128  # Frames.
_LEAST_LIGHT = 0.02
_NOISES = np.geomspace(0.0005, 0.064, 15).tolist()


def fitted_camera(train: Split, frames: Split) -> tuple[Camera, int] | None:
    """The values of --night-camera, and the count of dark frames. None if there are too few."""
    day = _sample(train)
    lit, least = float(brightness(train).median()), float(structure_of(day).min()) / 2
    shows = torch.cat([structure_of(frames.images(ids)) > least for ids in frames.chunks()])
    dark = frames.subset(shows & (brightness(frames) < _DARKER * lit))
    by_chance = float((brightness(train) < _DARKER * lit).float().mean()) * int(shows.sum())
    if len(dark) < max(_FEWEST, 1.5 * by_chance):  # Some day scenes are dim too.
        return None
    night = _sample(dark)
    light = max(_LEAST_LIGHT, float(brightness(dark).median()) / lit)
    grey = float(is_monochrome(night).float().mean()) if train.shape[0] == 3 else 0
    wanted, ids = _grain(night), torch.arange(len(day))

    def misfit(noise: float) -> float:
        darken = Corrupter(less_light((light, noise, grey)), "cifar")
        made = darken(day, torch.full_like(ids, FITTED), Streams.of(ids, 0, "camera"))
        return abs(_grain(made) - wanted)

    return (round(light, 3), round(min(_NOISES, key=misfit), 4), round(grey, 2)), len(dark)


def _sample(split: Split) -> Tensor:
    return split.images(torch.linspace(0, len(split) - 1, min(_MOST, len(split))).long())


def _grain(images: Tensor) -> float:
    """The median image's mean second difference, which noise raises far more than a scene does."""
    for axis in (2, 3):
        images = images.diff(2, axis) if images.shape[axis] > 2 else images
    return float(images.abs().mean((1, 2, 3)).median())
