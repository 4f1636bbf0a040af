import numpy as np
import pytest
import torch
from scipy import ndimage

import scotopic
from scotopic.corruptions.elastic import affine_warp, displaced, smoothed


@pytest.mark.parametrize("sigma", [0.1, 2.4, 14, 60])
def test_smoothing_is_scipys_by_taps_and_by_fourier_transform(sigma):
    noise = torch.randn(2, 2, 17, 45, dtype=torch.float64)
    expected = ndimage.gaussian_filter(noise, (0, 0, sigma, sigma), mode="reflect", truncate=3)
    np.testing.assert_allclose(smoothed(noise, sigma), expected, atol=1e-12)


def test_displacing_is_scipys_linear_interpolation():
    image = torch.rand(17, 45, dtype=torch.float64)
    shifts = 4 * torch.randn(2, 17, 45, dtype=torch.float64)
    places = np.indices(image.shape) + shifts.flip(0).numpy()
    expected = ndimage.map_coordinates(image, places, order=1, mode="reflect")
    np.testing.assert_allclose(displaced(image[None, None], shifts[None])[0, 0], expected)


def test_tilting_takes_each_corner_along_its_move():
    image, moves = torch.rand(18, 45, dtype=torch.float64), [[1, -2], [3, 0], [-1, 2]]
    result = affine_warp(image[None, None], torch.tensor([moves]).double())[0, 0]
    for (x, y), (right, down) in zip([(28, 15), (28, 3), (16, 3)], moves, strict=True):
        assert result[y + down, x + right] == pytest.approx(image[y, x])


def test_tilting_mirrors_the_picture_at_its_edge():
    image = torch.rand(18, 45, dtype=torch.float64)
    result = affine_warp(image[None, None], torch.tensor([[[3.0, 0]] * 3]).double())[0, 0]
    np.testing.assert_allclose(result, np.pad(image, [(0, 0), (3, 0)], "reflect")[:, :45])


def test_pixels_move_as_far_as_the_published_constants_imply():
    # A ramp's change is the displacement. Here α = 10.24, σ = 1.92 and the jitter is 1.28 pixels.
    ramp = (torch.arange(64.0) / 64).expand(100, 1, 64, 64)
    moved = (scotopic.corrupt(ramp, "elastic_transform", 5, "imagenet64") - ramp) * 64
    smoothed_uniform = 10.24**2 / 3 / (4 * np.pi * 1.92**2)
    affine_at_centre = 1.28**2 / 3 / 2
    variance = moved[:, :, 26:38, 26:38].var()
    assert variance == pytest.approx(smoothed_uniform + affine_at_centre, rel=0.12)
