"""Draw subsets of a split in which every class is represented."""

import torch
from torch import Tensor

from scotopic.data.datasets.dataset import ImageDataset
from scotopic.data.splits.holdout import ranks_in_class


def sample(split: ImageDataset, most: int, seed: int) -> ImageDataset:
    """Return a random, class-balanced subset of `split` with at most `most` images.

    The limit is exceeded if that is needed to keep five images per class. Rare classes keep all of
    their images.
    """
    ranks, _ = ranks_in_class(split.labels, seed, "trial")
    enough = max(5, int((ranks.bincount().cumsum(0) <= most).sum()))
    return split.subset(ranks < enough)


def stable_order(split: ImageDataset) -> Tensor:
    """Return all image indices in an order that cycles through the classes.

    Within a class, images are ordered by a hash of their pixels. The first images are therefore
    much the same for every seed, and so is any decision that is based on them.
    """
    order = torch.from_numpy(split.facts["digest"].argsort(kind="stable"))
    order = order[split.labels[order].argsort(stable=True)]
    counts = split.labels.bincount()
    ranks = torch.arange(len(split)) - (counts.cumsum(0) - counts)[split.labels[order]]
    return order[ranks.argsort(stable=True)]
