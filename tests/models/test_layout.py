import pytest
import torch
from torch import nn

from scotopic.models import layout
from scotopic.models.config import ModelConfig
from scotopic.models.image_model import ImageModel
from scotopic.tasks.restore.model import Restorer, RestorerConfig, Scale

CONFIG = ModelConfig("small", ["a", "b"], (3, 8, 8), [0.0] * 3, [1.0] * 3)
SCALE = Scale([0.0] * 3, [1.0] * 3, 1, 8)


@pytest.mark.parametrize(
    "make",
    [
        lambda: ImageModel(CONFIG),
        lambda: Restorer(RestorerConfig("unet", SCALE, SCALE, "pairs")),
    ],
)
def test_weights_and_inputs_are_contiguous_on_a_device_that_needs_it(monkeypatch, make):
    model, seen = make(), []
    model.network.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs))
    for devices, contiguous in ((("cpu",), True), (("mps",), False)):
        monkeypatch.setattr(layout, "_CONTIGUOUS_ON", devices)
        model.to("cpu")(torch.rand(2, 3, 8, 8))
        assert seen[-1].is_contiguous() == next(model.parameters()).is_contiguous() == contiguous


def test_weights_with_five_axes_are_left_as_they_are():
    model = ImageModel(CONFIG, nn.Sequential(nn.Conv2d(3, 4, 3), nn.Conv3d(2, 2, 3)))
    assert [layer.weight.is_contiguous() for layer in model.network] == [False, True]
