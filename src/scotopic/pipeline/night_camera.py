"""Fit the simulated `night` corruption to a camera's real night frames."""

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
from scotopic.models.calibrator import large_scale_structure, mean_brightness

# The values of --night-camera: the fraction of light left, the noise, the fraction of grey frames.
Camera = tuple[float, float, float]

# A frame counts as night below this fraction of the training images' median brightness. Severity 1
# leaves the same fraction of the light.
_NIGHT_BRIGHTNESS = 0.6
_MIN_FRAMES, _MAX_FRAMES = 10, 128
_MIN_LIGHT, _MAX_LIGHT = 0.02, 0.95  # A flash can make a night frame brighter than the day's.
_CANDIDATE_NOISE_LEVELS = np.geomspace(0.0005, 0.064, 15).tolist()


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
    day_levels, levels = measured(train, mean_brightness), measured(frames, mean_brightness)
    day_brightness, min_structure = (
        float(day_levels.median()),
        float(large_scale_structure(day).min()) / 2,
    )
    not_blank = measured(frames, large_scale_structure) > min_structure
    is_night = not_blank & (levels < _NIGHT_BRIGHTNESS * day_brightness)
    by_chance = float((day_levels < _NIGHT_BRIGHTNESS * day_brightness).float().mean()) * int(
        not_blank.sum()
    )
    # Some day scenes are dim too, so the dark frames must clearly outnumber those expected by
    # chance.
    enough_dark = int(is_night.sum()) >= max(_MIN_FRAMES, 1.5 * by_chance)
    is_infrared = not_blank & infrared_frames(frames, grey_share(train))
    if robust and int(is_infrared.sum()) >= _MIN_FRAMES:
        is_night = is_night | is_infrared if enough_dark else is_infrared
    elif not enough_dark:
        return None
    night = scenes(frames, _even_sample(is_night.nonzero()[:, 0]))
    light = min(
        _MAX_LIGHT, max(_MIN_LIGHT, float(levels[is_night].median()) / max(day_brightness, 1e-6))
    )
    grey = float(is_monochrome(night).float().mean()) if train.shape[0] == 3 else 0
    real_noise, ids = _noise_level(night), torch.arange(len(day))

    def misfit(noise: float) -> float:
        darken = Corrupter(less_light((light, noise, grey)), "cifar")
        simulated = darken(day, torch.full_like(ids, FITTED), Streams.of(ids, 0, "camera"))
        return abs(_noise_level(simulated) - real_noise)

    noise = min(_CANDIDATE_NOISE_LEVELS, key=misfit)
    return (round(light, 3), round(noise, 4), round(grey, 2)), int(is_night.sum())


def describe_fit(train: ImageDataset, camera: Camera, count: int) -> str:
    """Return the note that reports the `camera` values that were fitted to `count` frames."""
    light, noise, grey = camera
    kind = "infrared" if grey >= 0.5 and grey_share(train) < grey else "dark"
    return (
        f"Simulated severity {FITTED} is fitted to {count:,} {kind} unlabelled frames: "
        f"{light:.0%} of the light, noise of {noise:.2%}, and {grey:.0%} grey (--night-camera)."
    )


def _even_sample(ids: Tensor) -> Tensor:
    """Return at most `_MAX_FRAMES` of `ids`, evenly spaced."""
    return ids[torch.linspace(0, len(ids) - 1, min(_MAX_FRAMES, len(ids))).long()]


def _noise_level(images: Tensor) -> float:
    """Estimate the noise of a batch of images, as a single number.

    It is the median over the images of the mean absolute second difference between pixels, to which
    the scene itself contributes little.
    """
    for axis in (2, 3):
        images = images.diff(2, axis) if images.shape[axis] > 2 else images
    return float(images.abs().mean((1, 2, 3)).median())
