"""Fit the simulated night to a camera's own night frames."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from scotopic.corruptions.base import Corrupter
from scotopic.corruptions.night import FITTED, less_light
from scotopic.corruptions.overlays import without_overlays
from scotopic.corruptions.streams import Streams
from scotopic.data.conditions.darkness import grey_share, infrared_frames
from scotopic.data.conditions.measured import is_monochrome
from scotopic.data.datasets.dataset import ImageDataset
from scotopic.models.calibrator import light_of, structure_of

Camera = tuple[float, float, float]

_DARKER = 0.6  # Of the training images' median brightness. Severity 1 leaves as much.
_FEWEST, _MOST = 10, 128  # Frames.
_LEAST_LIGHT, _MOST_LIGHT = 0.02, 0.95  # A flash can make a night frame brighter than the day's.
_NOISES = np.geomspace(0.0005, 0.064, 15).tolist()


def fitted_camera(
    train: ImageDataset, frames: ImageDataset, *, robust: bool = True
) -> tuple[Camera, int] | None:
    """Fit the values of --night-camera to the night frames among the unlabelled `frames`.

    Night frames are those much darker than the training images. With `robust` (--robust-light),
    infrared frames count too, and information bars and timestamps are ignored.

    Return the values and the number of night frames, or None if there are too few.
    """

    def scenes(split: ImageDataset, ids: Tensor) -> Tensor:
        return without_overlays(split.images(ids)) if robust else split.images(ids)

    def measured(split: ImageDataset, measure: Callable[[Tensor], Tensor]) -> Tensor:
        return torch.cat([measure(scenes(split, ids)) for ids in split.chunks()])

    day = scenes(train, _even_sample(torch.arange(len(train))))
    day_levels, levels = measured(train, light_of), measured(frames, light_of)
    lit, least = float(day_levels.median()), float(structure_of(day).min()) / 2
    not_blank = measured(frames, structure_of) > least
    chosen = not_blank & (levels < _DARKER * lit)
    by_chance = float((day_levels < _DARKER * lit).float().mean()) * int(not_blank.sum())
    enough_dark = int(chosen.sum()) >= max(_FEWEST, 1.5 * by_chance)  # Some day scenes are dim too.
    flashed = not_blank & infrared_frames(frames, grey_share(train))
    if robust and int(flashed.sum()) >= _FEWEST:
        chosen = chosen | flashed if enough_dark else flashed
    elif not enough_dark:
        return None
    night = scenes(frames, _even_sample(chosen.nonzero()[:, 0]))
    light = min(_MOST_LIGHT, max(_LEAST_LIGHT, float(levels[chosen].median()) / max(lit, 1e-6)))
    grey = float(is_monochrome(night).float().mean()) if train.shape[0] == 3 else 0
    wanted, ids = _grain(night), torch.arange(len(day))

    def misfit(noise: float) -> float:
        darken = Corrupter(less_light((light, noise, grey)), "cifar")
        made = darken(day, torch.full_like(ids, FITTED), Streams.of(ids, 0, "camera"))
        return abs(_grain(made) - wanted)

    noise = min(_NOISES, key=misfit)
    return (round(light, 3), round(noise, 4), round(grey, 2)), int(chosen.sum())


def describe_fit(train: ImageDataset, camera: Camera, count: int) -> str:
    """Describe, for the run's notes, the `camera` that was fitted to `count` frames."""
    light, noise, grey = camera
    kind = "infrared" if grey >= 0.5 and grey_share(train) < grey else "dark"
    return (
        f"Simulated severity {FITTED} is fitted to {count:,} {kind} unlabelled frames: "
        f"{light:.0%} of the light, noise of {noise:.2%}, and {grey:.0%} grey (--night-camera)."
    )


def _even_sample(ids: Tensor) -> Tensor:
    return ids[torch.linspace(0, len(ids) - 1, min(_MOST, len(ids))).long()]


def _grain(images: Tensor) -> float:
    """Measure noise as the median image's mean second difference, which a scene hardly raises."""
    for axis in (2, 3):
        images = images.diff(2, axis) if images.shape[axis] > 2 else images
    return float(images.abs().mean((1, 2, 3)).median())
