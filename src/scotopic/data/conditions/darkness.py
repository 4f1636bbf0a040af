"""Find the real night frames among a split's images: dark ones, and infrared ones."""

from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from scotopic.corruptions.overlays import highlights, without_overlays
from scotopic.data.conditions.measured import monochrome_frames
from scotopic.data.datasets.dataset import UNGROUPED_FOLDER, ImageDataset
from scotopic.data.io.images import FileImages
from scotopic.data.names import split_named_in, words_of
from scotopic.options.data import FOLDER

# Thresholds for a dark frame, as fractions of white. The second applies to the highlights, so that
# a bright cell on a black background does not count as dark.
DARK_MEAN, DARK_HIGHLIGHTS = 0.15, 0.35

_NIGHT_WORDS = {"night", "nights", "nighttime", "infrared"}
_DAY_WORDS = {"day", "daytime", "daylight"}

_GREY_SAMPLE = 500  # Images.
_SUBSTANTIAL = 0.1  # A fraction of grey or of colour images that is more than a few outliers.


def night_frames(split: ImageDataset, trained_grey: float | None = None) -> Tensor:
    """Return a mask [N] of the frames that were taken at night.

    If a folder is named for day or night, such as `test_night`, its name decides. Any other frame
    is a night frame if it is dark or infrared.

    Args:
        split: The images to judge.
        trained_grey: The `grey_share` of the training images, if that is known.
    """
    named_night, named_day = _named_frames(split)
    if (named_night | named_day).all():
        return named_night
    return named_night | (~named_day & (dark_frames(split) | infrared_frames(split, trained_grey)))


def dark_frames(split: ImageDataset) -> Tensor:
    """Return a mask [N] of the underexposed frames, ignoring information bars and timestamps."""

    def is_dark(ids: Tensor) -> Tensor:
        scenes = without_overlays(split.images(ids))
        return (scenes.mean((1, 2, 3)) < DARK_MEAN) & (highlights(scenes) <= DARK_HIGHLIGHTS)

    return torch.cat([is_dark(ids) for ids in split.chunks()])


def infrared_frames(split: ImageDataset, trained_grey: float | None = None) -> Tensor:
    """Return a mask [N] of the infrared frames: grey frames from a camera that has colour by day.

    `trained_grey` is the fraction of the training images that are grey (see `grey_share`). Without
    it, the split's own images must show that the camera has colour. Data that is all grey has no
    infrared frames, and neither does a collection with a few black-and-white photographs in every
    split.
    """
    none = torch.zeros(len(split), dtype=torch.bool)
    if split.shape[0] != 3:
        return none
    grey = monochrome_frames(split)
    share = float(grey.float().mean())
    usual = share if trained_grey is None else trained_grey
    in_colour = usual <= 1 - _SUBSTANTIAL
    more_than_strays = share >= min(_SUBSTANTIAL, 3 * usual + 0.02)
    return grey if in_colour and more_than_strays else none


def grey_share(split: ImageDataset) -> float:
    """Estimate the fraction of the images that have no colour, from an evenly spaced sample."""
    ids = torch.linspace(0, len(split) - 1, min(_GREY_SAMPLE, len(split))).long()
    return round(float(monochrome_frames(split.subset(ids)).float().mean()), 4)


def split_folders(split: ImageDataset) -> NDArray[np.str_]:
    """Return the name [N] of each image's split folder, such as `test_night`, or "" if it has none.

    A table that is named for its split, such as `test_night.csv`, counts as such a folder.
    """
    if (folders := split.columns.get(FOLDER, split.columns.get(UNGROUPED_FOLDER))) is not None:
        return folders
    images = split.store.images
    source = Path(images.source or "") if isinstance(images, FileImages) else Path()
    # A manifest's source is its path, followed by a space and the split.
    name = source.name if source.is_dir() else source.name.rpartition(" ")[0]
    # Only a split's folder counts: a whole data set may be called `night_survey`.
    return np.broadcast_to(np.array(name if split_named_in(name) else ""), len(split))


def mentions_day_or_night(folder: str) -> bool:
    """Return whether the name of a split `folder` has a word for day or for night."""
    return not (_NIGHT_WORDS | _DAY_WORDS).isdisjoint(words_of(folder))


def _named_frames(split: ImageDataset) -> tuple[Tensor, Tensor]:
    """Return masks [N] of the frames in folders that are named for night, and for day."""
    folders = split_folders(split)
    words = {name: set(words_of(name)) for name in np.unique(folders).tolist()}
    # A name such as `test_day_2` may only number the days of a survey.
    numbered = {name for name in words if any(word.isdigit() for word in words[name])}
    says_night = {name for name in words if words[name] & _NIGHT_WORDS}
    says_day = {name for name in words if words[name] & _DAY_WORDS}
    night = np.isin(folders, list(says_night - says_day))
    day = np.isin(folders, list(says_day - says_night - numbered))
    return torch.from_numpy(night), torch.from_numpy(day)
