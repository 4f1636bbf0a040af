"""Images that `predict` is given in memory: PIL images, arrays and tensors."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from PIL import Image

from scotopic.data.datasets.layouts.arrays import as_array
from scotopic.data.deferred import is_torch
from scotopic.data.io.formats.decode import TURNED, upright
from scotopic.data.io.formats.pillow import orientation_of
from scotopic.data.io.images import ArrayImages
from scotopic.data.pixels.arrays import Pixels, Shape, bits_of, held, held_type
from scotopic.data.pixels.axes import channels_first, names_planes
from scotopic.data.pixels.resizing import fitted, in_resized_type, resampled
from scotopic.data.pixels.strips import shrink_rows
from scotopic.errors import InputError

_WORTH_STRIPS = 2  # The factor by which a frame's height shrinks.


@dataclass(frozen=True)
class Photograph:
    """An opaque 8-bit PIL image that stands in for its upright array [C, H, W].

    Converting all of a large one to an array would take several times as long as resizing it.
    """

    image: Image.Image
    orientation: int
    dtype = np.dtype(np.uint8)

    @property
    def shape(self) -> Shape:
        width, height = self.image.size
        size = (width, height) if self.orientation in TURNED else (height, width)
        return len(self.image.getbands()), *size

    @property
    def nbytes(self) -> int:
        return len(self.image.getbands()) * self.image.width * self.image.height

    def __deepcopy__(self, _: object) -> Self:
        return type(self)(self.image.copy(), self.orientation)

    def array(self) -> Pixels:
        return _upright(_planes(self.image), self.orientation)

    def shrunk(self, height: int, width: int) -> Pixels:
        """Resize the image as it is stored, and turn only the small result upright."""

        def read_rows(rows: slice) -> Pixels:
            return _planes(self.image.crop((0, rows.start, self.image.width, rows.stop)))

        stored = (self.shape[0], self.image.height, self.image.width)
        size = (width, height) if self.orientation in TURNED else (height, width)
        return _upright(_shrunk(read_rows, stored, size), self.orientation)


Frame = Pixels | Photograph


@dataclass(frozen=True)
class FrameImages(ArrayImages):
    """Frames that are only to be labelled, of which the large ones are shrunk in strips."""

    arrays: list[Any]  # Each is a `Frame`.

    def image(self, row: int, shape: Shape) -> Pixels:
        frame: Frame = self.arrays[row]
        (channels, height, width), bits = frame.shape, bits_of(frame.dtype)
        # Whether a colour frame may pass for grey is decided on all of its pixels.
        suits = channels == shape[0] or (channels, shape[0]) == (1, 3)
        if not suits or height < _WORTH_STRIPS * shape[1] or width < _WORTH_STRIPS * shape[2]:
            return self._fitted(
                row, frame.array() if isinstance(frame, Photograph) else frame, shape
            )
        if isinstance(frame, Photograph):
            exact = frame.shrunk(*shape[1:])
        else:
            exact = _shrunk(lambda rows: held(frame[:, rows], bits), self.header(row)[0], shape[1:])
        return fitted(in_resized_type(exact, held_type(bits)), shape)


def _shrunk(read_rows: Callable[[slice], Pixels], shape: Shape, size: tuple[int, int]) -> Pixels:
    return resampled(shrink_rows(read_rows, shape, size[0]), size, None)


def _planes(image: Image.Image) -> Pixels:
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)


def _upright(pixels: Pixels, orientation: int) -> Pixels:
    return upright(pixels.transpose(1, 2, 0), orientation).transpose(2, 0, 1)


def is_pixels(given: object) -> bool:
    """Whether it is a PIL image, a tensor, or an array of numbers and not of paths."""
    kind = getattr(getattr(given, "dtype", None), "kind", "O")
    return isinstance(given, Image.Image) or is_torch(given, "Tensor") or kind in "biufc"


def images_in(given: Any, name: str, channels: int, axes: str | None) -> Iterable[Frame]:
    """Return the frames [C, H, W] of one image or a batch, for a model of so many `channels`."""
    if isinstance(given, Image.Image):
        given.load()  # Pillow turns a TIFF upright as it loads it, and then drops the tag.
        orientation = orientation_of(given)
        if given.mode in ("L", "RGB") and not given.has_transparency_data and all(given.size):
            return [Photograph(given, orientation)]
        return channels_first(upright(as_array(given, name), orientation)[None], name, "YXC")
    array = as_array(given, name)
    if array.ndim == 3 and axes and len(axes) == 3:
        return channels_first(array if names_planes(axes) else array[None], name, axes)
    if array.ndim == 3:
        return channels_first(array[None], name, _axes_of_one(array.shape, name, channels))
    return channels_first(array[None] if array.ndim == 2 else array, name, axes)


def _axes_of_one(shape: tuple[int, ...], name: str, channels: int) -> str:
    """Three axes may be one image with its channels first or last, or several grey ones."""
    first, last = shape[0] in (1, channels), shape[-1] in (1, 3, channels)
    if first != last:
        return "CYX" if first else "YXC"
    raise InputError(
        f"The layout of {name}, {list(shape)}, cannot be told for a model of {channels} "
        f"channel{'s' * (channels != 1)}. Give axes='YXC' or 'CYX' for one image, or 'TYX' for "
        "several grey ones." + " Drop an alpha channel first." * (shape[-1] == channels + 1)
    )
