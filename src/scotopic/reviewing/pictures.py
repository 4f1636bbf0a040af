"""Encode the pictures of the review page, as recorded and brightened."""

import base64
import io
import math

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from scotopic.data.conditions.darkness import DARK_MEAN
from scotopic.data.pixels.arrays import unit_array
from scotopic.data.pixels.resizing import resize_to_shape, shrunk_size
from scotopic.reviewing.findings import Item

Picture = NDArray[np.float32]  # [C, H, W] in 0..1.

_THUMBNAIL_SIDE, _LARGE_SIDE = 112, 1280  # The longest side, in pixels.
_LOSSLESS_SIDE = 48  # JPEG's blocks would show when a picture this small is enlarged.
_JPEG_QUALITY = 85
_BRIGHTENED_MEAN = 0.4
_WHITE_PERCENTILE = 99.5
_LOWEST_GAMMA = 0.4


def thumbnails(item: Item) -> list[str]:
    """Return a thumbnail as a data URL, followed by a brightened one if the image is dark."""
    image = item.split.images(torch.tensor([item.place]))[0].numpy()
    return _versions(_shrunk(image, _THUMBNAIL_SIDE), brighten_below=DARK_MEAN)


def large_pictures(item: Item, max_bytes: int) -> list[str]:
    """Return the image as a data URL, followed by a brightened one unless it is bright already.

    The image is read from its source again, since the model's input may be too small to label.
    It is shrunk until the URLs together fit in `max_bytes`, or it is as small as a thumbnail.
    """
    image = _read_large(item)
    side = max(image.shape[1:])
    while True:
        urls = _versions(_shrunk(image, side), brighten_below=_BRIGHTENED_MEAN)
        size = sum(map(len, urls))
        if size <= max_bytes or side <= _THUMBNAIL_SIDE:
            return urls
        side = max(_THUMBNAIL_SIDE, int(0.95 * side * math.sqrt(max_bytes / size)))


def brightened(image: Picture) -> Picture:
    """Scale the highlights to white, then lift the shadows with a gamma curve."""
    white = float(np.percentile(image, _WHITE_PERCENTILE)) or float(image.max())
    if not white:
        return image
    scaled = (image / white).clip(0, 1)
    mean = float(scaled.mean())
    if mean >= _BRIGHTENED_MEAN:
        return scaled
    gamma = max(_LOWEST_GAMMA, math.log(_BRIGHTENED_MEAN) / math.log(mean))
    return np.asarray(scaled**gamma, np.float32)


def _read_large(item: Item) -> Picture:
    """Decode the item's file, crop or video frame, and apply the dataset's white level."""
    images, row = item.split.store.images, int(item.split.rows[item.place])
    (channels, *size), _ = images.header(row)
    pixels = images.image(row, (channels, *shrunk_size(size, _LARGE_SIDE)))
    scaled = unit_array(pixels) / item.split.white_levels_of(np.array([row]))[0]
    return np.asarray(np.nan_to_num(scaled).clip(0, 1), np.float32)


def _shrunk(image: Picture, side: int) -> Picture:
    """Shrink `image` so that its longer side is at most `side` pixels."""
    return resize_to_shape(image, (len(image), *shrunk_size(image.shape[1:], side)))


def _versions(image: Picture, *, brighten_below: float) -> list[str]:
    """Return the data URL of `image`, and of a brightened copy if its mean is below the limit."""
    shown = [image, brightened(image)] if image.mean() < brighten_below else [image]
    return [_data_url(picture) for picture in shown]


def _data_url(image: Picture) -> str:
    """Encode a picture. Unless it has three channels, it is shown as their mean."""
    values = image.transpose(1, 2, 0) if len(image) == 3 else image.mean(0)
    picture, file = Image.fromarray((values * 255).round().astype(np.uint8)), io.BytesIO()
    kind = "png" if max(picture.size) <= _LOSSLESS_SIDE else "jpeg"
    picture.save(file, kind, quality=_JPEG_QUALITY)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
