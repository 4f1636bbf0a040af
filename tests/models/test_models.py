import numpy as np
import pytest
import torch

import scotopic
from scotopic.models.image_model import ImageModel
from scotopic.models.new_config import config_for
from scotopic.models.registry import factory_for
from scotopic.options.train import TrainOptions

from helpers import split_of


def config(model, split):
    return config_for(TrainOptions(method="erm", model=model), split, split.images, split.classes)


def classifier(model, shape):
    pixels = np.random.default_rng(0).integers(0, 200, (8, *shape), dtype=np.uint8)
    split = split_of(pixels, torch.arange(8) % 2, ("a", "b"))
    return ImageModel(config(model, split)), split.images(torch.arange(8))


@pytest.mark.parametrize(
    ("name", "millions"), [("wrn-28-2", 1.5), ("wrn-40-4", 8.9), ("wrn-28-10", 36.5)]
)
def test_wide_resnets_have_their_known_sizes(name, millions):
    with torch.device("meta"):
        network = factory_for(name)((3, 32, 32), 10)
    assert round(sum(parameter.numel() for parameter in network.parameters()) / 1e6, 1) == millions


@pytest.mark.parametrize("model", ["small", "wrn-10-1"])
@pytest.mark.parametrize("shape", [(1, 28, 28), (3, 17, 45), (5, 8, 8), (1, 2, 2), (3, 1, 9)])
def test_one_image_of_any_shape_trains(model, shape):
    network, images = classifier(model, shape)
    logits = network(images[:1])
    logits[0, 0].backward()
    assert logits.shape == (1, 2)
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())


@pytest.mark.parametrize("model", ["small", "wrn-10-1"])
@pytest.mark.parametrize("channels", [1, 3])
def test_the_network_gets_standardised_images_and_works_channels_last(model, channels):
    network, images = classifier(model, (channels, 8, 8))
    seen = []
    network.network[0].register_forward_hook(lambda _, inputs, out: seen.extend([inputs[0], out]))
    network(images)
    std, mean = torch.std_mean(seen[0], (0, 2, 3), correction=0)
    torch.testing.assert_close([mean, std], [torch.zeros(channels), torch.ones(channels)])
    assert seen[1].stride(1) == 1


def test_a_constant_channel_does_not_divide_by_zero():
    split = split_of(np.full((2, 1, 4, 4), 77, np.uint8), torch.arange(2), ("a", "b"))
    assert config("small", split).std == [1]


@pytest.mark.parametrize("images", [torch.zeros(1, 3, 8, 8).byte(), torch.zeros(1, 8, 8, 3)])
def test_integer_or_channels_last_images_are_refused_rather_than_misread(trained, images):
    with pytest.raises(scotopic.InputError, match=r"floating-point images \[N, 3, H, W\]"):
        scotopic.load(trained)(images)
