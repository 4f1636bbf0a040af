"""JPEG compression, with the qualities of Hendrycks and Dietterich (2019)."""

import io

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from scotopic.corruptions.base import Corruption
from scotopic.corruptions.streams import Streams


def _jpeg(images: Tensor, quality: int, _: Streams) -> Tensor:
    """Encode and decode with libjpeg, as the benchmark did: so on the CPU, and through 8 bits.

    Three channels are taken for RGB. Any other number is compressed channel by channel.
    """
    pixels = (images * 255).round().to("cpu", torch.uint8)
    colour = images.shape[1] == 3
    pictures = pixels.permute(0, 2, 3, 1) if colour else pixels.flatten(0, 1)
    decoded = torch.from_numpy(np.stack([_round_trip(one, quality) for one in pictures.numpy()]))
    decoded = decoded.permute(0, 3, 1, 2) if colour else decoded.view(images.shape)
    return decoded.to(images) / 255


def _round_trip(picture: NDArray[np.uint8], quality: int) -> NDArray[np.uint8]:
    file = io.BytesIO()
    Image.fromarray(picture).save(file, "JPEG", quality=quality)
    return np.asarray(Image.open(file))


JPEG_COMPRESSION = Corruption(
    {
        "cifar": (80, 65, 58, 50, 40),
        "imagenet64": (65, 58, 50, 40, 25),
        "imagenet": (25, 18, 15, 10, 7),
    },
    _jpeg,
)
