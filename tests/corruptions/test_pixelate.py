import numpy as np
import pytest
import torch
from PIL import Image

import scotopic


@pytest.mark.parametrize(("height", "width"), [(32, 32), (17, 45), (224, 70), (1, 5)])
@pytest.mark.parametrize(
    ("ladder", "scales"),
    [
        ("cifar", (0.95, 0.9, 0.85, 0.75, 0.65)),
        ("imagenet64", (0.9, 0.8, 0.7, 0.6, 0.5)),
        ("imagenet", (0.6, 0.5, 0.4, 0.3, 0.25)),
    ],
)
def test_pixelate_equals_pillows_box_filter_down_and_up(height, width, ladder, scales):
    image = torch.rand(height, width)
    for severity, scale in enumerate(scales, start=1):
        size = (max(int(width * scale), 1), max(int(height * scale), 1))
        small = Image.fromarray(image.numpy()).resize(size, Image.BOX)
        result = scotopic.corrupt(image[None, None], "pixelate", severity, ladder)
        np.testing.assert_allclose(
            result[0, 0], small.resize((width, height), Image.BOX), atol=1e-6
        )
