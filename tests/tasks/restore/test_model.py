import pytest
import torch

from scotopic.tasks.restore.model import (
    LoadedRestorer,
    Restorer,
    RestorerConfig,
    Scale,
    in_tiles,
)

CONFIG = RestorerConfig("unet", Scale([0.2], [0.1], 0.25, 16), Scale([0.5], [0.3], 1, 8), "pairs")


def test_an_untrained_model_maps_the_inputs_scale_to_the_targets():
    images = torch.tensor([0.05, 0.075]).view(2, 1, 1, 1).expand(2, 1, 3, 5)
    with torch.no_grad():
        assert LoadedRestorer(CONFIG)(images)[:, 0, 2, 4].tolist() == pytest.approx([0.5, 0.8])


@pytest.mark.parametrize("size", [(171, 141), (3, 300)])
def test_tiles_agree_with_the_whole_image(size):
    torch.manual_seed(0)
    model, images = Restorer(CONFIG), torch.rand(1, 1, *size)
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.05)
    whole = model.restored(images).detach()
    torch.testing.assert_close(
        in_tiles(model.restored, images, "cpu", 64), whole, rtol=0, atol=1e-4
    )
    assert (model.restored(images[..., :64]) - whole[..., :64]).abs().max() > 0.01
