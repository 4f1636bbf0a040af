import math

import numpy as np
import pytest
import torch
from scipy import ndimage

import scotopic
from scotopic.corruptions.blur import directional_blur
from scotopic.corruptions.snow import magnify_centre


@pytest.mark.parametrize("zoom", [1, 1.25, 1.75, 2.25, 4.5])
def test_magnifying_equals_scipys_zoom_of_the_centre(zoom):
    field = torch.rand(32, 32, dtype=torch.float64)
    side = math.ceil(32 / zoom)
    centre = slice((32 - side) // 2, (32 - side) // 2 + side)
    large = ndimage.zoom(field[centre, centre].numpy(), zoom, order=1, mode="nearest")
    frame = slice((len(large) - 32) // 2, (len(large) - 32) // 2 + 32)
    np.testing.assert_allclose(magnify_centre(field[None, None], zoom)[0, 0], large[frame, frame])


def test_a_flake_becomes_half_a_gaussian_along_its_own_angle():
    flakes = torch.zeros(2, 1, 15, 15)
    flakes[:, :, 5, 7] = 1
    angles = torch.deg2rad(torch.tensor([-90, -45]))
    straight, slanted = directional_blur(flakes, angles, 2, 3.0)[:, 0]
    tail = np.exp(-(np.arange(5) ** 2) / 18)
    np.testing.assert_allclose(straight[5:10, 7], tail / tail.sum(), rtol=1e-6)
    assert slanted.nonzero().tolist() == [[5, 7], [6, 6], [7, 5], [8, 4]]
    assert slanted.sum() == pytest.approx(1)


@pytest.mark.parametrize(("ladder", "blend"), [("cifar", 0.95), ("imagenet64", 0.8)])
def test_between_the_flakes_the_picture_is_whitened(ladder, blend):
    colour = torch.tensor([0.2, 0.1, 0.9])
    snowy = scotopic.corrupt(colour[:, None, None].expand(4, 3, 32, 32), "snow", 1, ladder)
    grey = 0.299 * 0.2 + 0.587 * 0.1 + 0.114 * 0.9
    expected = blend * colour + (1 - blend) * colour.clamp(min=1.5 * grey + 0.5)
    torch.testing.assert_close(snowy.amin((0, 2, 3)), expected)


def test_the_flakes_have_the_fields_mass_and_are_symmetric_under_a_half_turn():
    flakes = scotopic.corrupt(torch.zeros(200, 1, 32, 32), "snow", 2, "cifar") - 0.1 * 0.5
    torch.testing.assert_close(flakes, flakes.flip(2, 3))
    # Twice E[x; x > 0.5] for x ~ N(0.1, 0.2²): blurring keeps the mean.
    tail, density = math.erfc(2 / math.sqrt(2)) / 2, math.exp(-2) / math.sqrt(2 * math.pi)
    assert flakes.mean() == pytest.approx(2 * (0.1 * tail + 0.2 * density), rel=0.1)
