import itertools

import numpy as np
import pytest
import torch
from scipy import ndimage, stats

from scotopic.corruptions.glass import random_neighbours, resolve_copies
from scotopic.corruptions.streams import Streams
from scotopic.corruptions.suite import corrupter_for


@pytest.mark.parametrize(
    ("ladder", "severity", "sigma", "reach", "sweeps"),
    [("cifar", 5, 0.4, 1, 2), ("imagenet", 3, 1, 2, 3), ("imagenet", 5, 1.5, 4, 2)],
)
def test_glass_blur_equals_a_loop_over_the_pixels(ladder, severity, sigma, reach, sweeps):
    images, streams = torch.rand(2, 3, 17, 23, dtype=torch.float64), Streams.of(torch.arange(2), 0)
    expected = ndimage.gaussian_filter(images, (0, 0, sigma, sigma), mode="nearest")
    for sweep in range(sweeps):
        chosen = random_neighbours(17, 23, reach, streams.fork(sweep)).numpy()
        rows, columns = range(17 - reach, reach, -1), range(23 - reach, reach, -1)
        for image, y, x in itertools.product(range(2), rows, columns):
            _, from_y, from_x = np.unravel_index(chosen[image, y, x], chosen.shape)
            expected[image, :, y, x] = expected[image, :, from_y, from_x]
    expected = ndimage.gaussian_filter(expected, (0, 0, sigma, sigma), mode="nearest")
    result = corrupter_for("glass_blur", ladder)(images, torch.full((2,), severity), streams)
    np.testing.assert_allclose(result, expected)


def test_neighbours_are_drawn_evenly_from_the_half_open_square():
    chosen = random_neighbours(100, 100, 3, Streams.of(torch.arange(1), 0))
    offsets = (chosen[0] - torch.arange(10_000).view(100, 100))[4:98, 4:98]
    values, counts = offsets.unique(return_counts=True)
    assert values.tolist() == [100 * y + x for y in range(-3, 3) for x in range(-3, 3)]
    assert stats.chisquare(counts.numpy()).pvalue > 1e-3


def test_one_value_runs_down_a_chain_of_any_length():
    chosen = torch.arange(1, 1001)
    chosen[-1] = 7
    assert resolve_copies(chosen).tolist() == [7] * 1000
