"""Find when pictures were taken, from their file names or their EXIF data."""

import hashlib
import os
import random
import re
import warnings
import zlib
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.TiffImagePlugin import TiffImageFile
from PIL.WebPImagePlugin import WebPImageFile

from scotopic.data.io import cache
from scotopic.data.io.images import stamp

# `seconds` is NaN where the time is unknown. `camera` is a hash of whatever identifies the device.
CAPTURE = np.dtype([("seconds", "f8"), ("camera", "i8")])

_UNKNOWN = (np.nan, 0)
_CLOCK = r"\D{0,4}([01]\d|2[0-3]|\d(?=\D))\D?([0-5]\d)\D?([0-5]\d)"
_YEAR_FIRST = re.compile(r"(?<!\d)((?:19|20)\d\d)\D?(0[1-9]|1[0-2])\D?([0-3]\d)" + _CLOCK)
_OTHER_DATE = re.compile(r"(?<!\d)(\d\d\D?\d\d\D?(?:\d\d){1,2})(?=\D)" + _CLOCK)
_UNIX_TIME = re.compile(r"(?<!\d)([12]\d{9})(?:\d{3}){0,3}(?!\d)")
_EPOCH = datetime(1970, 1, 1)
_OPENERS: dict[bytes, Callable[[IO[bytes]], Image.Image]] = {
    b"\xff\xd8\xff": JpegImageFile,
    b"\x89PNG": PngImageFile,
    b"RIFF": WebPImageFile,
}
_PROBED = 128  # The number of files to sample. If none has a capture time, the rest are not opened.
_WORTH_CACHING = 500  # Files.


def times_in_names(stems: Sequence[str]) -> NDArray[Any]:
    """Parse a timestamp from each file name, and return a `CAPTURE` array.

    The text before the timestamp is taken to identify the camera.
    """
    return np.array([_parse_time(stem) for stem in stems], CAPTURE)


def exif_times(paths: Sequence[str]) -> NDArray[Any]:
    """Read the EXIF capture time and camera of each file, and return a `CAPTURE` array."""
    if len(paths) <= _PROBED:
        return _read_times(paths)
    # Sample at random: an evenly spaced sample could hit only the videos of a camera that
    # alternates videos with pictures.
    if np.isnan(_read_times(random.Random(0).sample(paths, _PROBED))["seconds"]).all():
        return np.full(len(paths), np.array(_UNKNOWN, CAPTURE))
    if len(paths) < _WORTH_CACHING:
        return _read_times(paths)

    def blocks() -> Iterator[cache.Arrays]:
        yield [_read_times(paths)]

    signature = hashlib.sha256(repr([(path, stamp(path)) for path in paths]).encode())
    slot = f"capture times {os.path.abspath(min(paths))} {max(paths)}"  # noqa: PTH100
    key = cache.Key(slot, signature.hexdigest(), paths)
    return cache.cached_arrays(key, [((len(paths),), CAPTURE)], blocks, "capture times")[0]


def _parse_time(text: str) -> tuple[float, int]:
    """Find a timestamp in `text`. Return it in seconds, with a hash of the text before it.

    The time is NaN if there is no valid timestamp.
    """
    if match := _YEAR_FIRST.search(text):
        year, month, day, hour, minute, second = map(int, match.groups())
        try:
            moment = datetime(year, month, day, hour, minute, second)
        except ValueError:
            return _UNKNOWN
        return (moment - _EPOCH).total_seconds(), _hash(text[: match.start()])
    if match := _UNIX_TIME.search(text):
        return float(match[1]), _hash(text[: match.start()])
    if match := _OTHER_DATE.search(text):
        # The order of day and month is unknown, so each date only gets a day of its own.
        hour, minute, second = map(int, match.groups()[1:])
        day = int(re.sub(r"\D", "", match[1]))
        return ((day * 24 + hour) * 60 + minute) * 60.0 + second, _hash(text[: match.start()])
    return _UNKNOWN


def _read_times(paths: Sequence[str]) -> NDArray[Any]:
    """Read each file's EXIF capture time and camera into a `CAPTURE` array, without caching."""
    with warnings.catch_warnings(action="ignore"):  # Pillow warns about damaged EXIF data.
        return np.array([_read_time(path) for path in paths], CAPTURE)


def _read_time(path: str) -> tuple[float, int]:
    """Return a file's EXIF capture time in seconds (NaN if unknown), and a hash of its camera."""
    try:
        with open(path, "rb") as file:  # noqa: PTH123 (a Path costs as much as the header)
            exif = _read_exif(file)
            details = exif.get_ifd(ExifTags.IFD.Exif)
            taken = details.get(ExifTags.Base.DateTimeOriginal) or exif.get(ExifTags.Base.DateTime)
            camera = exif.get(ExifTags.Base.Model), details.get(ExifTags.Base.BodySerialNumber)
    except Exception:  # Metadata is optional, and each parser has its own errors for damage.
        return _UNKNOWN
    return _parse_time(str(taken))[0], _hash(repr(camera))


def _read_exif(file: IO[bytes]) -> Image.Exif:
    """Read the EXIF block without decoding any pixels."""
    start = file.read(12)
    file.seek(0)
    if start.startswith((b"II", b"MM")):
        return TiffImageFile(file).getexif()
    if start[4:8] == b"ftyp":
        import pillow_heif

        block = pillow_heif.open_heif(file).info.get("exif")
    else:
        openers = (opener for mark, opener in _OPENERS.items() if start.startswith(mark))
        opener = next(openers, None)
        block = opener(file).info.get("exif") if opener else None
    exif = Image.Exif()
    if block:
        exif.load(block)
    return exif


def _hash(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))
