"""Decode one image file at its full depth. The first bytes choose the decoder, not the name."""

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
from scotopic.data.pixels.resizing import fitted
from scotopic.errors import InputError

_START = 64  # Bytes that tell the format.
# A reduced JPEG keeps this many pixels for each one wanted, so that it resizes as the whole does.
# With two, one label in 200 differed from that of the whole image.
_OVERSAMPLING = 6
# The orientations that swap the axes, and then reverse the columns or the rows.
TURNED, _MIRRORED, _UPSIDE_DOWN = (5, 6, 7, 8), (2, 3, 6, 7), (3, 4, 7, 8)
# How tifffile and Pillow word a feature that they lack. The error's type is that of damage.
_UNSUPPORTED = re.compile("not supported|unsupported|cannot handle|requires the", re.IGNORECASE)
_QUOTED_BYTES = re.compile(r" b['\"].{40,}")  # Some libraries quote what they could not parse.


class Box(NamedTuple):
    """A part of the upright image: in pixels, or if `relative` in shares of its sides."""

    left: float
    top: float
    right: float
    bottom: float
    relative: bool = False


class ImageFile(NamedTuple):
    path: str
    box: Box | None = None
    origin: str = ""  # Where it is listed, such as "row 7 of labels.csv".
    time: float | None = None  # Of a clip's frame, in seconds.
    sampled: bool = False  # It is one of several that stand for a whole clip.

    @property
    def name(self) -> str:
        return clips.frame_name(self.path, self.time)

    def __str__(self) -> str:
        return f"{self.path} ({self.origin})" if self.origin else self.path


def clip_frames(
    file: ImageFile, every: float | None = None, most: int | None = None
) -> list[ImageFile]:
    """The frames that stand for a clip. Any other file stands for itself."""
    if file.time is not None or not clips.is_clip(file.path):
        return [file]
    try:
        times = clips.sampled_times(file.path, every, most)
    except Exception:  # Reading this frame will name the cause, with the other files' faults.
        times = [0.0]
    return [file._replace(time=time, sampled=True) for time in times]


def probe(file: ImageFile, axes: str | None) -> tuple[Shape, int]:
    """The shape that `decode` gives, and the file's depth in bits, from its header alone."""
    with opened_picture(file, axes) as picture:
        channels, height, width = _upright_shape(picture)
        rows, columns = _window(file.box, height, width)
        return (channels, len(rows), len(columns)), picture.bits


def decode(
    file: ImageFile,
    axes: str | None,
    shape: Shape | None = None,
    reader: clips.ClipReader | None = None,
) -> Pixels:
    """Decode the image [C, H, W], cropped to its box and fitted to `shape`, at its own depth."""
    with opened_picture(file, axes, reader) as picture:
        _, height, width = _upright_shape(picture)
        rows, columns = _window(file.box, height, width)
        spare = min(len(rows) / shape[1], len(columns) / shape[2]) if shape else 1
        pixels = upright(picture.load(spare / _OVERSAMPLING), picture.orientation)
        pixels = pixels.transpose(2, 0, 1)
        if shape and pixels.shape[1:] != (height, width):
            top, bottom = _reduced(
                rows, height, pixels.shape[1], picture.orientation in _UPSIDE_DOWN
            )
            left, right = _reduced(
                columns, width, pixels.shape[2], picture.orientation in _MIRRORED
            )
            return fitted(pixels, shape, (left, top, right, bottom))
        pixels = pixels[:, rows.start : rows.stop, columns.start : columns.stop]
        return fitted(pixels, shape) if shape else pixels


def _reduced(span: range, whole: int, reduced: int, flipped: bool) -> tuple[float, float]:
    """`span` in a picture decoded at 1/2, 1/4 or 1/8, whose last stored pixel is partly padding."""
    scale = 2 ** round(math.log2(whole / reduced))
    start = (reduced - whole / scale) * flipped
    return start + span.start / scale, start + span.stop / scale


@contextmanager
def opened_picture(
    file: ImageFile, axes: str | None, reader: clips.ClipReader | None = None
) -> Iterator[Picture]:
    if file.path.lower().endswith(ZARR_SUFFIX):
        raise InputError(f"Cannot read {file}: {why_unread(file.path)}")
    with opened_file(file) as stream:
        start = stream.read(_START)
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
    """Whatever goes wrong in the block becomes an `InputError` that names the file."""
    try:
        stream = open(file.path, "rb")  # noqa: PTH123, SIM115 (a Path costs as much as a small PNG)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise InputError(f"Cannot read {file}: {reason}. Check the path.") from None
    with naming_errors(file), stream:
        yield stream


@contextmanager
def naming_errors(file: ImageFile | str) -> Iterator[None]:
    """As `opened_file`, for a block that opens the file itself."""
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


def _window(box: Box | None, height: int, width: int) -> tuple[range, range]:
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
