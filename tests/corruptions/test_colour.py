import colorsys

import numpy as np
import pytest
import torch

import scotopic
from scotopic.corruptions.suite import corrupter_for

AWKWARD = [[0, 0, 0], [1, 1, 1], [0.5, 0.5, 0.5], [1, 0, 0], [0.2, 0.2, 0.7], [1e-5, 0, 2e-5]]


def assert_edits_hsv(name, severity, ladder, edit):
    colours = torch.cat([torch.tensor(AWKWARD), torch.rand(50, 3)])
    expected = [colorsys.hsv_to_rgb(*edit(*colorsys.rgb_to_hsv(*c))) for c in colours.tolist()]
    result = scotopic.corrupt(colours.T[None, :, None], name, severity, ladder)
    np.testing.assert_allclose(result[0, :, 0].T, expected, atol=2e-6)


@pytest.mark.parametrize(
    ("ladder", "severity", "lift"), [("cifar", 1, 0.05), ("cifar", 5, 0.3), ("imagenet", 5, 0.5)]
)
def test_brightness_lifts_the_value_in_hsv(ladder, severity, lift):
    assert_edits_hsv("brightness", severity, ladder, lambda h, s, v: (h, s, min(v + lift, 1)))


@pytest.mark.parametrize("channels", [1, 5])
def test_without_rgb_brightness_lifts_each_channel(channels):
    images = torch.rand(2, channels, 6, 6)
    brighter = scotopic.corrupt(images, "brightness", 2, "imagenet")
    torch.testing.assert_close(brighter, (images + 0.2).clamp(max=1))


@pytest.mark.parametrize(
    ("ladder", "severity", "factor", "offset"),
    [
        ("cifar", 1, 0.3, 0),
        ("cifar", 5, 2.5, 0.2),
        ("imagenet64", 5, 30, 0.2),
        ("imagenet", 3, 2, 0),
        ("imagenet", 5, 20, 0.2),
    ],
)
def test_saturate_scales_the_saturation_in_hsv(ladder, severity, factor, offset):
    assert_edits_hsv(
        "saturate", severity, ladder, lambda h, s, v: (h, min(factor * s + offset, 1), v)
    )


@pytest.mark.parametrize("channels", [1, 4, 5])
def test_saturate_says_that_it_needs_colour(channels):
    with pytest.raises(scotopic.InputError, match=f"needs colour.*have {channels}"):
        corrupter_for("saturate", "cifar").check((channels, 28, 28))
    with pytest.raises(scotopic.InputError, match="needs colour"):
        scotopic.corrupt(torch.zeros(1, channels, 28, 28), "saturate", 1)


def test_contrast_draws_each_channel_towards_its_own_mean():
    image = torch.tensor([[0.0, 1.0], [0.1, 0.3]])[None, :, None]
    flatter = scotopic.corrupt(image, "contrast", 1, "imagenet")
    torch.testing.assert_close(flatter[0, :, 0], torch.tensor([[0.3, 0.7], [0.16, 0.24]]))
