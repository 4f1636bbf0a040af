"""The training images as a method sees them: mixed once, then degraded and flipped by the batch."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from scotopic.corruptions import corrupter_for
from scotopic.corruptions.base import SEVERITIES, Corrupter
from scotopic.corruptions.streams import Streams
from scotopic.data.batch import Batch
from scotopic.data.split import Split
from scotopic.data.splitting import ranks_in_class
from scotopic.options.train import TrainOptions


class TrainingSet:
    """Every random choice depends on the seed, the epoch and the example, and on nothing else."""

    def __init__(self, split: Split, options: TrainOptions) -> None:
        self._options = options
        self._corrupter = corrupter_for(options.corruption, options.ladder)
        self.severities = torch.zeros_like(split.labels)
        if self._corrupter and options.mix == "poisson":
            self.severities = poisson_severities(split.labels, options.seed)
            split = _frozen(split, self.severities, self._corrupter, options.seed)
        self.split = split
        self.steps_per_epoch = math.ceil(len(split) / options.batch_size)

    def batches(self, epoch: int) -> Iterator[Batch]:
        """Each image once. The groups are the severities.

        Batch sizes differ by one at most: a last batch of a few images would take a full step on
        a noisy gradient, and upset BatchNorm's statistics just before validation.
        """
        streams = Streams.of(torch.arange(len(self.split)), self._options.seed, "train", epoch)
        own = severities = self.severities
        corrupter = self._corrupter if self._options.degrade else None
        if corrupter:
            wanted = (streams.fork("severity").uniform() * SEVERITIES).long()
            severities = corrupter.reachable(own, wanted)
        flipped = (streams.fork("flip").uniform() < 0.5) & self._options.flip
        noise = streams.fork("noise")
        for ids in streams.shuffled().tensor_split(self.steps_per_epoch):
            images = self.split.images(ids)
            if corrupter:
                images = corrupter(images, severities[ids], noise[ids], own[ids])
            rows = flipped[ids].nonzero()[:, 0]
            images.index_copy_(0, rows, images.index_select(0, rows).flip(3))
            yield Batch((images,), self.split.labels[ids], severities[ids], ids=ids)


def poisson_severities(labels: Tensor, seed: int) -> Tensor:
    """A severity for each image [N], with shares proportional to Poisson(1) within each class.

    Each class is spread evenly over the unit interval from a random offset. So every count is
    within one of its share, and small classes do not all round the rarest severity down to none.
    """
    shares = torch.tensor([1 / math.factorial(k) for k in range(SEVERITIES)], dtype=torch.float64)
    ranks, sizes = ranks_in_class(labels, seed, "mix")
    offsets = Streams.of(labels, seed, "mix", "offset").uniform().double()
    return torch.bucketize((ranks + offsets) / sizes, shares.cumsum(0)[:-1] / shares.sum())


def _frozen(split: Split, severities: Tensor, corrupter: Corrupter[Any], seed: int) -> Split:
    # float32, because thinning needs the photon counts back, and 8 bits cannot hold 500 of them.
    pixels = np.empty(split.pixels.shape, np.float32)
    for ids in split.chunks():
        images = corrupter(split.images(ids), severities[ids], Streams.of(ids, seed, "freeze"))
        pixels[ids.numpy()] = images.numpy()
    return replace(split, pixels=pixels)
