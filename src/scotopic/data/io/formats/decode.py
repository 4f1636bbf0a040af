"""Decode one image file at its full bit depth, with a decoder chosen by the file's first bytes."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, NamedTuple

from scotopic.data.io.formats import clips, dng, heif, jpeg2000, npy, pillow, png, pnm, tiff
from scotopic.data.io.formats.picture import Picture
from scotopic.data.io.formats.suffixes import IMAGE_SUFFIXES as IMAGE_SUFFIXES
from scotopic.data.io.formats.suffixes import ZARR_SUFFIX, why_unread
from scotopic.data.io.formats.tiff_pages import read_tiff_header
from scotopic.data.pixels.arrays import Pixels, Shape
from scotopic.data.pixels.resizing import resize_to_shape
from scotopic.errors import InputError

_SIGNATURE_BYTES = 64  # The number of leading bytes that identify the format.
# A JPEG that is decoded at a reduced scale keeps this many pixels, along each side, for each output
# pixel, so that it resizes as the full image does. With a value of two, one predicted label in 200
# differed from that of the full image.
_OVERSAMPLING = 6
# The EXIF orientations that swap the axes, that then reverse the columns, and that then reverse the
# rows.
TURNED, _MIRRORED, _UPSIDE_DOWN = (5, 6, 7, 8), (2, 3, 6, 7), (3, 4, 7, 8)
# The words with which tifffile and Pillow report a missing feature. They raise the same type of
# error for a damaged file, so only the text tells the two apart.
_UNSUPPORTED = re.compile("not supported|unsupported|cannot handle|requires the", re.IGNORECASE)
_QUOTED_BYTES = re.compile(r" b['\"].{40,}")  # Some libraries quote what they could not parse.


class Box(NamedTuple):
    """A crop box in the upright image: in pixels or, if `relative`, in fractions of its sides."""

    left: float
    top: float
    right: float
    bottom: float
    relative: bool = False


class ImageFile(NamedTuple):
    """A reference to one image: a file, optionally with a crop box or the time of a video frame."""

    path: str
    box: Box | None = None
    origin: str = ""  # Where it is listed, such as "row 7 of labels.csv".
    time: float | None = None  # The time of a clip's frame, in seconds.
    # True if this is one of several frames that were sampled from a whole clip.
    sampled: bool = False

    @property
    def name(self) -> str:
        """Return the path, followed by the frame's time (as in `#t=1.500`) for a clip's frame."""
        return clips.frame_name(self.path, self.time)

    def __str__(self) -> str:
        return f"{self.path} ({self.origin})" if self.origin else self.path


def clip_frames(
    file: ImageFile, every: float | None = None, most: int | None = None
) -> list[ImageFile]:
    """Sample frames from a video or an animation. For any other `file`, return just `[file]`.

    `every` is the interval in seconds, and `most` limits the number of frames.
    """
    if file.time is not None or not clips.is_clip(file.path):
        return [file]
    try:
        times = clips.sampled_times(file.path, every, most)
    # Reading this frame later fails too, and the cause is then reported together with the other
    # unreadable files.
    except Exception:
        times = [0.0]
    return [file._replace(time=time, sampled=True) for time in times]


def probe(file: ImageFile, axes: str | None) -> tuple[Shape, int]:
    """Read an image's header, and return its upright, cropped shape (C, H, W) and its bit depth.

    The depth is 0 for floats. `axes` is the user's `--axes`.
    """
    with opened_picture(file, axes) as picture:
        channels, height, width = _upright_shape(picture)
        rows, columns = _crop_ranges(file.box, height, width)
        return (channels, len(rows), len(columns)), picture.bits


def decode(
    file: ImageFile,
    axes: str | None,
    shape: Shape | None = None,
    reader: clips.ClipReader | None = None,
) -> Pixels:
    """Decode an image to an upright array [C, H, W] at its full bit depth.

    The image is cropped to `file.box`, if there is one, and resized to `shape`, if that is given.
    `axes` is the user's `--axes`. Pass the same `reader` to decode several frames of one video.
    """
    with opened_picture(file, axes, reader) as picture:
        _, height, width = _upright_shape(picture)
        rows, columns = _crop_ranges(file.box, height, width)
        downscale = min(len(rows) / shape[1], len(columns) / shape[2]) if shape else 1
        pixels = upright(picture.load(downscale / _OVERSAMPLING), picture.orientation)
        pixels = pixels.transpose(2, 0, 1)
        if shape and pixels.shape[1:] != (height, width):
            top, bottom = _span_at_reduced_scale(
                rows, height, pixels.shape[1], picture.orientation in _UPSIDE_DOWN
            )
            left, right = _span_at_reduced_scale(
                columns, width, pixels.shape[2], picture.orientation in _MIRRORED
            )
            return resize_to_shape(pixels, shape, (left, top, right, bottom))
        pixels = pixels[:, rows.start : rows.stop, columns.start : columns.stop]
        return resize_to_shape(pixels, shape) if shape else pixels


def _span_at_reduced_scale(
    span: range, whole: int, reduced: int, flipped: bool
) -> tuple[float, float]:
    """Convert a `span` of rows or columns to coordinates in a picture decoded at a reduced scale.

    `whole` and `reduced` are the axis's lengths at full scale and at 1/2, 1/4 or 1/8. The last
    reduced pixel is partly padding, and that padding comes first if the axis is `flipped`.
    """
    scale = 2 ** round(math.log2(whole / reduced))
    start = reduced - whole / scale if flipped else 0.0
    return start + span.start / scale, start + span.stop / scale


@contextmanager
def opened_picture(
    file: ImageFile, axes: str | None, reader: clips.ClipReader | None = None
) -> Iterator[Picture]:
    """Open a file with the decoder for its format, and yield a `Picture` that can load its pixels.

    Any error within the block becomes an `InputError` that names the file.
    """
    if file.path.lower().endswith(ZARR_SUFFIX):
        raise InputError(f"Cannot read {file}: {why_unread(file.path)}")
    with opened_file(file) as stream:
        start = stream.read(_SIGNATURE_BYTES)
        stream.seek(0)
        if file.time is not None:
            yield clips.open_frame(file.path, file.time, reader)
        elif start.startswith(png.SIGNATURE):
            yield png.open_png(stream)
        elif start.startswith(tiff.SIGNATURES):
            opened = read_tiff_header(stream)
            raw = dng.is_raw(opened, file.path)
            yield dng.open_dng(stream, opened, file.path) if raw else tiff.open_tiff(opened, axes)
        elif start.startswith(npy.SIGNATURE):
            yield npy.open_npy(stream, axes)
        elif pillow.opens(start):
            yield pillow.open_with_pillow(stream, start)
        elif heif.is_heif(start):
            yield heif.open_heif(stream, start)
        elif start.startswith(pnm.SIGNATURES):
            yield pnm.open_pnm(stream)
        elif start.startswith(jpeg2000.SIGNATURES):
            yield jpeg2000.open_jpeg2000(stream)
        else:
            raise InputError(why_unread(file.path))


@contextmanager
def opened_file(file: ImageFile) -> Iterator[IO[bytes]]:
    """Open a file for binary reading, and yield the stream.

    Any error within the block becomes an `InputError` that names the file.
    """
    try:
        stream = open(file.path, "rb")  # noqa: PTH123, SIM115 (a Path costs as much as a small PNG)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise InputError(f"Cannot read {file}: {reason}. Check the path.") from None
    with naming_errors(file), stream:
        yield stream


@contextmanager
def naming_errors(file: ImageFile | str) -> Iterator[None]:
    """Convert any error within the block to an `InputError` that names `file` and the cause."""
    try:
        yield
    except InputError as error:
        raise InputError(f"Cannot read {file}: {error}") from None
    except MemoryError:
        raise InputError(f"Cannot read {file}: memory ran out. Shrink or remove it.") from None
    except Exception as error:  # Each decoder has errors of its own for a damaged file.
        cause = ascii(_QUOTED_BYTES.sub("", str(error)))[1:-1]
        if isinstance(error, ImportError | NotImplementedError) or _UNSUPPORTED.search(cause):
            raise InputError(
                f"Cannot read {file}: its encoding is not supported ({cause}). "
                "Save it as PNG or as an uncompressed TIFF, or remove it."
            ) from None
        raise InputError(
            f"Cannot read {file}: it is damaged or cut short ({cause}). Replace or remove it."
        ) from None


def _crop_ranges(box: Box | None, height: int, width: int) -> tuple[range, range]:
    """Return the rows and columns that `box` covers in an image, or all of them if it is None."""
    if box is None:
        return range(height), range(width)
    down, across = (height, width) if box.relative else (1, 1)
    rows = range(max(0, round(box.top * down)), min(height, math.ceil(box.bottom * down - 1e-6)))
    columns = range(
        max(0, round(box.left * across)), min(width, math.ceil(box.right * across - 1e-6))
    )
    if not rows or not columns:
        raise InputError(f"its box lies outside its {width}×{height} pixels. Correct the box.")
    return rows, columns


def _upright_shape(picture: Picture) -> Shape:
    """Return a picture's shape (C, H, W) after its orientation has been applied."""
    channels, height, width = picture.shape
    return (channels, width, height) if picture.orientation in TURNED else picture.shape


def upright(pixels: Pixels, orientation: int) -> Pixels:
    """Apply an EXIF or TIFF orientation, 1 to 8, to `pixels` [H, W, C]."""
    if orientation in TURNED:
        pixels = pixels.swapaxes(0, 1)
    if orientation in _MIRRORED:
        pixels = pixels[:, ::-1]
    if orientation in _UPSIDE_DOWN:
        pixels = pixels[::-1]
    return pixels
