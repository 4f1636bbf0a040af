"""JPEG compression, with the qualities of Hendrycks and Dietterich (2019)."""

from collections.abc import Sequence

import imagecodecs
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from scotopic.corruptions.base import Corruption
from scotopic.corruptions.streams import Streams
from scotopic.errors import InputError

_LONGEST_SIDE = 65_500


def _jpeg(images: Tensor, quality: int, _: Streams) -> Tensor:
    """Compress and decompress `images` with libjpeg, as the benchmark did, overwriting them.

    This runs on the CPU, and rounds the images to 8 bits. Three channels are treated as RGB. Any
    other number of channels is compressed one channel at a time.
    """
    # Converting to 8 bits through 16, and interleaving the channels in NumPy, are both vectorised.
    pixels = images.mul_(255).round_().short().to("cpu", torch.uint8).numpy()
    if images.shape[1] == 3:
        pictures = np.ascontiguousarray(np.stack(tuple(pixels.swapaxes(0, 1)), 3))
        decoded = pictures.transpose(0, 3, 1, 2)
    else:
        pictures = np.ascontiguousarray(pixels).reshape(-1, *images.shape[2:])
        decoded = pictures.reshape(images.shape)
    for picture in pictures:
        _round_trip(picture, quality)
    return images.copy_(torch.from_numpy(decoded)).div_(255)


def _round_trip(picture: NDArray[np.uint8], quality: int) -> None:
    """Encode `picture` as JPEG and decode it again, in place.

    The pixels are the same as with Pillow's default settings, and take half the time.
    """
    subsampling = "420" if picture.ndim == 3 else None
    file = imagecodecs.jpeg8_encode(picture, quality, subsampling=subsampling)
    imagecodecs.jpeg8_decode(file, out=picture)


def _check_size(shape: Sequence[int]) -> None:
    """Raise InputError if images of `shape` (C, H, W) have a side that is too long for JPEG."""
    if max(shape[1:]) > _LONGEST_SIDE:
        raise InputError(
            f"jpeg_compression takes at most {_LONGEST_SIDE:,} pixels a side, but these images are "
            f"{shape[1]}×{shape[2]}. Cut them into tiles, or choose another corruption."
        )


JPEG_COMPRESSION = Corruption(
    {
        "cifar": (80, 65, 58, 50, 40),
        "imagenet64": (65, 58, 50, 40, 25),
        "imagenet": (25, 18, 15, 10, 7),
    },
    _jpeg,
    check=_check_size,
)
