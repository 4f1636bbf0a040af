import itertools

import numpy as np
import torch

from scotopic.corruptions.streams import Streams
from scotopic.options.train import TrainOptions
from scotopic.training.image_batches import TrainingSet
from scotopic.training.sampler import shifted

from helpers import split_of


def test_every_window_of_the_mirrored_image_occurs_and_no_other():
    image = torch.arange(2 * 4 * 8.0).reshape(2, 4, 8)
    padded = np.pad(image, ((0, 0), (1, 1), (2, 2)), "reflect")
    corners = itertools.product(range(3), range(5))
    expected = {padded[:, y : y + 4, x : x + 8].tobytes() for y, x in corners}
    moved = shifted(image.expand(300, -1, -1, -1), 0.25, Streams.of(torch.arange(300), 0))
    assert {window.numpy().tobytes() for window in moved} == expected


def test_training_shifts_afresh_in_each_epoch():
    pixels = np.tile(np.arange(64, dtype=np.uint8).reshape(8, 8), (20, 1, 1, 1))
    options = TrainOptions(method="erm", corruption="none", flip=False, shift=0.25)
    data = TrainingSet(split_of(pixels, np.arange(20) % 2, ["a", "b"]), options)
    first, second = (next(data.batches(epoch)) for epoch in (1, 2))
    assert not first.views[0][first.ids.argsort()].equal(second.views[0][second.ids.argsort()])
