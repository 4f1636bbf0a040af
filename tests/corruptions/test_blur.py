import math

import numpy as np
import pytest
import torch
from scipy import ndimage

import scotopic
from scotopic.corruptions.blur import directional_blur
from scotopic.corruptions.separable import gaussian, transposed

SIZES = [(17, 45), (2, 5)]


def pictures(size):
    return torch.rand(2, 2, *size, dtype=torch.float64)


@pytest.mark.parametrize("shape", [(1, 1, 1, 1), (2, 3, 1, 7), (2, 1, 7, 1), (2, 3, 17, 45)])
def test_transposing_swaps_rows_and_columns(shape):
    images = torch.rand(shape)
    assert torch.equal(transposed(images), images.mT)


@pytest.mark.parametrize("edge", ["nearest", "reflect", "mirror"])
@pytest.mark.parametrize("size", [*SIZES, (1, 1)])
def test_each_edge_rule_is_scipys_even_for_a_kernel_wider_than_the_image(edge, size):
    images = pictures(size)
    expected = ndimage.gaussian_filter(images, (0, 0, 3, 3), mode=edge)
    np.testing.assert_allclose(gaussian(images, 3, edge), expected)


@pytest.mark.parametrize(
    ("ladder", "sigmas"),
    [
        ("cifar", (0.4, 0.6, 0.7, 0.8, 1)),
        ("imagenet64", (0.5, 0.75, 1, 1.25, 1.5)),
        ("imagenet", (1, 2, 3, 4, 6)),
    ],
)
def test_gaussian_blur_is_scipys_at_the_published_sigma(ladder, sigmas):
    images = pictures((17, 45))
    for severity, sigma in enumerate(sigmas, start=1):
        expected = ndimage.gaussian_filter(images, (0, 0, sigma, sigma), mode="nearest")
        blurred = scotopic.corrupt(images, "gaussian_blur", severity, ladder)
        np.testing.assert_allclose(blurred, expected)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize(
    ("ladder", "severity", "radius", "softening", "half", "taps"),
    [
        ("cifar", 1, 0.3, 0.4, 8, 1),
        ("cifar", 5, 1.5, 0.1, 8, 1),
        ("imagenet64", 4, 2.5, 0.01, 8, 1),
        ("imagenet", 3, 6, 0.5, 8, 1),
        ("imagenet", 4, 8, 0.5, 8, 1),
        ("imagenet", 5, 10, 0.5, 10, 2),
    ],
)
def test_defocus_convolves_with_a_soft_disc(size, ladder, severity, radius, softening, half, taps):
    disc = np.hypot(*np.ogrid[-half : half + 1, -half : half + 1]) <= radius
    kernel = ndimage.gaussian_filter(disc / disc.sum(), softening, mode="mirror", radius=taps)
    images = pictures(size)
    padded = np.pad(images, [(0, 0), (0, 0), (half, half), (half, half)], mode="reflect")
    expected = ndimage.correlate(padded, kernel[None, None])[:, :, half:-half, half:-half]
    np.testing.assert_allclose(scotopic.corrupt(images, "defocus_blur", severity, ladder), expected)


@pytest.mark.parametrize("size", SIZES)
def test_a_streak_sums_shifted_copies_of_every_channel(size):
    images, angles = pictures(size), torch.tensor([0.6, -0.3])
    tail = np.exp(-(np.arange(9) ** 2) / 18)
    for image, angle, result in zip(
        images, angles, directional_blur(images, angles, 4, 3.0), strict=True
    ):
        shifts = np.outer(range(9), [0, math.sin(angle), math.cos(angle)]).round()
        copies = [ndimage.shift(image, -shift, order=0, mode="nearest") for shift in shifts]
        np.testing.assert_allclose(result, np.average(copies, 0, tail), rtol=1e-6)


def test_motion_blur_trails_to_the_left_at_any_angle_up_to_45_degrees():
    points = torch.zeros(200, 1, 45, 45)
    points[:, :, 22, 35] = 1
    trails = scotopic.corrupt(points, "motion_blur", 2, "imagenet")[:, 0]
    rise = trails.sum(2) @ (torch.arange(45.0) - 22)
    run = trails.sum(1) @ (35 - torch.arange(45.0))
    angles = torch.atan2(rise, run).rad2deg()
    assert (angles.min(), angles.max()) == pytest.approx((-45, 45), abs=3)
    tail = np.exp(-(np.arange(31) ** 2) / 50)
    assert rise.hypot(run).mean() == pytest.approx(np.average(range(31), weights=tail), rel=0.03)


@pytest.mark.parametrize("size", [*SIZES, (25, 50)])
@pytest.mark.parametrize(
    ("ladder", "severity", "stop", "step"),
    [
        ("cifar", 1, 1.06, 0.01),
        ("imagenet64", 5, 1.26, 0.01),
        ("imagenet", 1, 1.11, 0.01),
        ("imagenet", 4, 1.26, 0.02),
        ("imagenet", 5, 1.31, 0.03),
    ],
)
def test_zoom_blur_averages_scipys_zooms_of_the_centre(size, ladder, severity, stop, step):
    def centre(array, height, width):
        top, left = (array.shape[0] - height) // 2, (array.shape[1] - width) // 2
        return array[top : top + height, left : left + width]

    image = torch.rand(size, dtype=torch.float64)
    layers = [image.numpy()]
    for zoom in np.arange(1, stop, step):
        crop = centre(layers[0], *(math.ceil(side / zoom) for side in size))
        layers.append(centre(ndimage.zoom(crop, zoom, order=1, mode="nearest"), *size))
    blurred = scotopic.corrupt(image[None, None], "zoom_blur", severity, ladder)
    np.testing.assert_allclose(blurred[0, 0], np.mean(layers, 0))
