"""Convert the in-memory images that `predict` accepts: PIL images, arrays and tensors."""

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
from scotopic.data.pixels.arrays import Pixels, Shape, bits_of, memory_dtype, to_memory_dtype
from scotopic.data.pixels.axes import channels_first, has_stack_axes
from scotopic.data.pixels.resizing import in_resized_type, resampled, resize_to_shape
from scotopic.data.pixels.strips import shrink_rows
from scotopic.errors import InputError

# An image is shrunk in strips if both of its sides shrink by at least this factor.
_MIN_SHRINK_FOR_STRIPS = 2


@dataclass(frozen=True)
class Photograph:
    """An opaque 8-bit PIL image that stands in for its upright array [C, H, W].

    Converting a large image to an array would take several times as long as resizing it, so the
    conversion is put off. `orientation` is the EXIF orientation code.
    """

    image: Image.Image
    orientation: int
    dtype = np.dtype(np.uint8)

    @property
    def shape(self) -> Shape:
        """Return the image's (C, H, W) after its EXIF orientation has been applied."""
        width, height = self.image.size
        size = (width, height) if self.orientation in TURNED else (height, width)
        return len(self.image.getbands()), *size

    @property
    def nbytes(self) -> int:
        """Return the size in bytes that the image would have as an array."""
        return len(self.image.getbands()) * self.image.width * self.image.height

    def __deepcopy__(self, _: object) -> Self:
        return type(self)(self.image.copy(), self.orientation)

    def array(self) -> Pixels:
        """Convert the whole image to an upright array [C, H, W]."""
        return _upright(_planes(self.image), self.orientation)

    def shrunk(self, height: int, width: int) -> Pixels:
        """Return the image shrunk to an upright array [C, height, width].

        The image is resized as it is stored, and only the small result is rotated upright.
        """

        def read_rows(rows: slice) -> Pixels:
            return _planes(self.image.crop((0, rows.start, self.image.width, rows.stop)))

        stored = (self.shape[0], self.image.height, self.image.width)
        size = (width, height) if self.orientation in TURNED else (height, width)
        return _upright(_shrunk(read_rows, stored, size), self.orientation)


Frame = Pixels | Photograph


@dataclass(frozen=True)
class FrameImages(ArrayImages):
    """In-memory images for prediction, of which large ones are shrunk one strip at a time."""

    arrays: list[Any]  # Each is a `Frame`.

    def image(self, row: int, shape: Shape) -> Pixels:
        """Return the image at `row`, resized to `shape` (C, H, W)."""
        frame: Frame = self.arrays[row]
        (channels, height, width), bits = frame.shape, bits_of(frame.dtype)
        # Deciding whether a colour image can be treated as grey needs all of its pixels, so strips
        # are used only if no such decision arises.
        channels_match = channels == shape[0] or (channels, shape[0]) == (1, 3)
        if (
            not channels_match
            or height < _MIN_SHRINK_FOR_STRIPS * shape[1]
            or width < _MIN_SHRINK_FOR_STRIPS * shape[2]
        ):
            return self._fitted(
                row, frame.array() if isinstance(frame, Photograph) else frame, shape
            )
        if isinstance(frame, Photograph):
            exact = frame.shrunk(*shape[1:])
        else:
            exact = _shrunk(
                lambda rows: to_memory_dtype(frame[:, rows], bits), self.header(row)[0], shape[1:]
            )
        return resize_to_shape(in_resized_type(exact, memory_dtype(bits)), shape)


def _shrunk(read_rows: Callable[[slice], Pixels], shape: Shape, size: tuple[int, int]) -> Pixels:
    """Shrink an image of `shape` to `size` (H, W), reading strips of it with `read_rows`."""
    return resampled(shrink_rows(read_rows, shape, size[0]), size, None)


def _planes(image: Image.Image) -> Pixels:
    """Convert a PIL image to an array [C, H, W]."""
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)


def _upright(pixels: Pixels, orientation: int) -> Pixels:
    """Apply an EXIF `orientation` to an array [C, H, W]."""
    return upright(pixels.transpose(1, 2, 0), orientation).transpose(2, 0, 1)


def is_pixels(value: object) -> bool:
    """Return whether `value` is image data (a PIL image, a tensor or a numeric array)."""
    kind = getattr(getattr(value, "dtype", None), "kind", "O")
    return isinstance(value, Image.Image) or is_torch(value, "Tensor") or kind in "biufc"


def images_in(data: Any, name: str, channels: int, axes: str | None) -> Iterable[Frame]:
    """Split one image or a batch into a sequence of images [C, H, W].

    `channels` is the model's number of input channels, which helps to find the channel axis if
    `axes` does not name it. `name` describes the data in error messages.
    """
    if isinstance(data, Image.Image):
        data.load()  # Pillow turns a TIFF upright as it loads it, and then drops the tag.
        orientation = orientation_of(data)
        if data.mode in ("L", "RGB") and not data.has_transparency_data and all(data.size):
            return [Photograph(data, orientation)]
        return channels_first(upright(as_array(data, name), orientation)[None], name, "YXC")
    array = as_array(data, name)
    if array.ndim == 3 and axes and len(axes) == 3:
        return channels_first(array if has_stack_axes(axes) else array[None], name, axes)
    if array.ndim == 3:
        return channels_first(array[None], name, _infer_axes(array.shape, name, channels))
    return channels_first(array[None] if array.ndim == 2 else array, name, axes)


def _infer_axes(shape: tuple[int, ...], name: str, channels: int) -> str:
    """Infer whether a three-dimensional array is one image with its channels first or last.

    Return "CYX" or "YXC". Raise an error if the shape fits both or neither, since the array could
    also be a batch of grey images.
    """
    first, last = shape[0] in (1, channels), shape[-1] in (1, 3, channels)
    if first != last:
        return "CYX" if first else "YXC"
    noun = "channel" if channels == 1 else "channels"
    message = (
        f"The layout of {name}, {list(shape)}, cannot be told for a model of {channels} "
        f"{noun}. Give axes='YXC' or 'CYX' for one image, or 'TYX' for "
        "several grey ones."
    )
    if shape[-1] == channels + 1:
        message += " Drop an alpha channel first."
    raise InputError(message)
