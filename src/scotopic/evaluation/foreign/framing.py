"""Resize and crop images as a model that was trained elsewhere expects them."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from scotopic.data.datasets.sources import Source
from scotopic.data.io.cache import Key
from scotopic.data.io.images import ArrayImages, FileImages, Images
from scotopic.data.pixels.arrays import Pixels, Shape, to_unit
from scotopic.data.pixels.resizing import resampled, resize_to_shape, resized_type


@dataclass(frozen=True)
class Framing:
    """A resize and centre crop, like torchvision's `Resize` followed by `CenterCrop`.

    The image is resized to the model's input size divided by `crop`. If `resize` is "crop", its
    aspect ratio is kept. A few of timm's models have a `crop` above 1, which leaves a black border.
    """

    resize: str = "stretch"
    crop: float = 1
    interpolation: str = "bilinear"

    def __call__(self, pixels: Pixels, shape: Shape) -> Pixels:
        """Resize and crop `pixels` [C, H, W] to `shape`. An image of that size is not cropped."""
        (_, height, width), (_, own_height, own_width) = shape, pixels.shape
        if (own_height, own_width) == (height, width):
            return resize_to_shape(pixels, shape)
        tall, wide = math.floor(height / self.crop), math.floor(width / self.crop)
        if self.resize == "crop":
            tall, wide = (
                max(tall, wide * own_height // own_width),
                max(wide, tall * own_width // own_height),
            )
        rows, columns = min(tall, height), min(wide, width)
        top, left = round((tall - rows) / 2), round((wide - columns) / 2)
        box = (
            left * own_width / wide,
            top * own_height / tall,
            (left + columns) * own_width / wide,
            (top + rows) * own_height / tall,
        )
        exact = resampled(to_unit(pixels).numpy(), (rows, columns), box, self.interpolation)
        borders = [(gap // 2, gap - gap // 2) for gap in (0, height - rows, width - columns)]
        exact = np.pad(exact, borders)
        if pixels.dtype.kind == "u":  # Bicubic weights overshoot.
            exact = exact.clip(0, 1)
        if resized_type(pixels.dtype) == np.uint16:
            exact = (exact * 65535).round().astype(np.uint16)
        return resize_to_shape(exact, shape)


def framed(source: Source, framing: Framing) -> Source:
    """Return `source` with its images resized and cropped by `framing` as they are read."""
    if framing == Framing():
        return source
    listings = {
        name: replace(listing, images=_framed(listing.images, framing))
        for name, listing in source.listings.items()
    }
    return replace(source, listings=listings)


def _framed(images: Images, framing: Framing) -> Images:
    """Wrap image files or arrays so that `framing` resizes and crops each as it is read."""
    if isinstance(images, FileImages):
        return _FramedFiles(images.files, images.source, images.axes, framing)
    return _FramedArrays(images.arrays, images.source, framing)


@dataclass(frozen=True)
class _FramedFiles(FileImages):
    """Image files that are resized and cropped by `framing` as they are read."""

    framing: Framing

    def image(self, row: int, shape: Shape) -> Pixels:
        """Decode the image at index `row`, and return it resized and cropped to `shape`."""
        # Read with the model's channel count, so that the error for a mismatch names the file.
        whole = super().image(row, (shape[0], *self.header(row)[0][1:]))
        return self.framing(whole, shape)

    def resized(self, row: int, original: Pixels, shape: Shape) -> Pixels:
        """Resize and crop `original`, the already decoded image at index `row`, to `shape`."""
        _, height, width = original.shape
        return self.framing(super().resized(row, original, (shape[0], height, width)), shape)

    @cached_property
    def key(self) -> Key:
        """Return the key in the cache of decoded images, which differs for each framing."""
        plain = FileImages(self.files, self.source, self.axes).key
        return Key(f"{plain.slot} {self.framing}", plain.signature, plain.sources)


@dataclass(frozen=True)
class _FramedArrays(ArrayImages):
    """Images in arrays that are resized and cropped by `framing` as they are read."""

    framing: Framing

    def image(self, row: int, shape: Shape) -> Pixels:
        """Return the image at index `row`, resized and cropped to `shape`."""
        return self.framing(super().image(row, (shape[0], *self.header(row)[0][1:])), shape)
