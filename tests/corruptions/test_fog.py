import itertools

import numpy as np
import pytest
import torch

import scotopic
from scotopic.corruptions.fog import plasma


def test_plasma_is_diamond_square_point_by_point():
    noise, side, decay = torch.rand(1, 256, dtype=torch.float64) - 0.5, 16, 1.5
    heights, draws = np.zeros((side, side)), iter(noise[0, 1:].tolist())
    corners, sides = [(-1, -1), (-1, 1), (1, -1), (1, 1)], [(-1, 0), (1, 0), (0, -1), (0, 1)]
    for level, half in enumerate((8, 4, 2, 1)):
        for top, left, around in ((half, half, corners), (0, half, sides), (half, 0, sides)):
            for y, x in itertools.product(range(top, side, 2 * half), range(left, side, 2 * half)):
                near = [heights[(y + a * half) % side, (x + b * half) % side] for a, b in around]
                heights[y, x] = np.mean(near) + next(draws) / decay ** (2 * level)
    expected = (heights - heights.min()) / np.ptp(heights)
    np.testing.assert_allclose(plasma(noise, side, decay)[0], expected, atol=1e-12)


@pytest.mark.parametrize(
    ("ladder", "density"), [("cifar", 1.5), ("imagenet64", 2), ("imagenet", 3)]
)
def test_fog_is_never_brighter_than_each_images_own_peak(ladder, density):
    peaks = torch.tensor([0, 0.2, 0.9])
    foggy = scotopic.corrupt(peaks[:, None, None, None].expand(3, 2, 32, 32), "fog", 5, ladder)
    torch.testing.assert_close(foggy.amax((1, 2, 3)), peaks)
    torch.testing.assert_close(foggy.amin((1, 2, 3)), peaks**2 / (peaks + density))
