"""Samples of a split that keep every class."""

import torch
from torch import Tensor

from scotopic.data.datasets.dataset import ImageDataset
from scotopic.data.splits.holdout import ranks_in_class


def sample(split: ImageDataset, most: int, seed: int) -> ImageDataset:
    """At most that many images, or five for each class. Rare classes keep all of theirs."""
    ranks, _ = ranks_in_class(split.labels, seed, "trial")
    enough = max(5, int((ranks.bincount().cumsum(0) <= most).sum()))
    return split.subset(ranks < enough)


def stable_order(split: ImageDataset) -> Tensor:
    """Return all ids, in an order that takes the classes in turn and depends only on the pixels.

    The first images are then much the same for every seed, and so is a choice that they decide.
    """
    order = torch.from_numpy(split.facts["digest"].argsort(kind="stable"))
    order = order[split.labels[order].argsort(stable=True)]
    counts = split.labels.bincount()
    ranks = torch.arange(len(split)) - (counts.cumsum(0) - counts)[split.labels[order]]
    return order[ranks.argsort(stable=True)]
