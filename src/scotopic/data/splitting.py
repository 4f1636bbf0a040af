"""From the splits as found to the three that a run needs, with one list of classes."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from scotopic.corruptions.streams import Streams
from scotopic.data.pixels import conform, describe_shape, to_unit
from scotopic.data.split import Split
from scotopic.errors import InputError, some

log = logging.getLogger(__name__)

_HELD_OUT = 0.1
_TITLES = {"val": "validation", "test": "test"}


@dataclass(frozen=True)
class Splits:
    train: Split
    val: Split
    test: Split
    notes: tuple[str, ...]  # What a reader of the results must know about the data.


def complete(found: Mapping[str, Split], seed: int) -> Splits:
    """Check the training images, and cut each missing split from them, class by class.

    The classes and the image size come from the training images alone.
    """
    if "train" not in found:
        raise InputError(f"The data has only {some(found)} images. Add a train split.")
    train = found["train"]
    _check_trainable(train)
    ranks, sizes = ranks_in_class(train.labels, seed, "split")
    # Even a rare class is judged on one image, as long as one is left to train on.
    share = torch.where(sizes >= 3, (sizes * _HELD_OUT).round().clamp(min=1), 0)
    cuts = {"val": ranks < share, "test": ranks >= sizes - share}
    keep = torch.ones(len(train), dtype=torch.bool)
    held, notes = {}, []
    for name, title in _TITLES.items():
        if name in found:
            held[name], remarks = matched(found[name], train.classes, train.shape, title)
            notes += remarks
            continue
        if not cuts[name].any():
            raise InputError(
                f"There are too few images to set a {title} split aside. "
                f"Give at least three images for each class, or a {name} split of your own."
            )
        held[name] = train.subset(cuts[name])
        keep &= ~cuts[name]
        notes += _unjudged(held[name], title)
    return Splits(train.subset(keep), held["val"], held["test"], tuple(notes + _dimness(train)))


def ranks_in_class(labels: Tensor, seed: int, purpose: str) -> tuple[Tensor, Tensor]:
    """Each image's place [N] in a shuffle of its class, and the size [N] of its class."""
    order = Streams.of(torch.arange(len(labels)), seed, purpose).shuffled()
    order = order[labels[order].argsort(stable=True)]
    counts = labels.bincount()
    ranks = torch.empty_like(labels)
    ranks[order] = torch.arange(len(labels)) - (counts.cumsum(0) - counts)[labels[order]]
    return ranks, counts[labels]


def matched(
    split: Split, classes: Sequence[str], shape: Sequence[int], title: str
) -> tuple[Split, list[str]]:
    """`split` with its labels matched to `classes` by name, and notes on what did not match."""
    pixels = conform(split.pixels, shape)
    if pixels is None:
        raise InputError(
            f"The {title} images are {describe_shape(split.shape)}, but the training images are "
            f"{describe_shape(shape)}. Convert them to match."
        )
    index = {name: label for label, name in enumerate(classes)}
    labels = torch.tensor([index.get(name, -1) for name in split.classes])[split.labels]
    if (labels < 0).all():
        raise InputError(
            f"None of the {title} classes ({some(split.classes)}) is among the training classes "
            f"({some(classes)}). Classes are matched by name, so name them alike."
        )
    notes = []
    if unknown := [
        f"{name} ({n})" for name, n in split.counts().items() if n and name not in index
    ]:
        notes.append(f"Left out the {title} images of classes never trained on: {some(unknown)}.")
    known = Split(pixels, labels, tuple(classes)).subset(labels >= 0)
    return known, notes + _unjudged(known, title)


def _unjudged(split: Split, title: str) -> list[str]:
    absent = [name for name, count in split.counts().items() if not count]
    return [f"These classes have no {title} images: {some(absent)}."] if absent else []


def _dimness(train: Split) -> list[str]:
    brightest = float(to_unit(train.pixels.max(keepdims=True)))
    if brightest > 0.25:
        return []
    return [
        f"The brightest training pixel is at {brightest:.1%} of white, and corruptions are "
        "relative to white. If these are 10- to 14-bit values in 16-bit files, scale them up."
    ]


def _check_trainable(train: Split) -> None:
    if empty := [name for name, count in train.counts().items() if not count]:
        raise InputError(
            f"These classes have no training images: {some(empty)}. Add images, or remove them."
        )
    if len(train.classes) < 2:
        raise InputError(
            f"The training images have one class only, {train.classes[0]}. Give at least two; "
            "with class folders, pass the folder that holds them."
        )
    if max(train.shape[1:]) < 2:
        raise InputError("The images are single pixels. Check the order of their axes.")
