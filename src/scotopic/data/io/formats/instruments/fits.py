"""Read and write FITS files. Each image extension is an image, and output keeps every header."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning

from scotopic.data.io.formats.frames import Fetch, Key
from scotopic.data.io.formats.hyperstack import Stack, UnreadImage
from scotopic.data.io.formats.instruments.request import Request
from scotopic.data.io.formats.new_stack import NewStack, write_planes
from scotopic.data.io.limits import ARCHIVE
from scotopic.data.pixels.arrays import Pixels, bits_of

_BLOCK = 2880  # Bytes. Headers and data each fill whole blocks.
_TIME_TYPES = ("TIME", "UTC", "TAI", "TT", "TDB", "MJD")
# Extensions that describe another image's pixels. Restoring them would make them meaningless.
_COMPANIONS = ("DQ", "MASK", "FLAGS", "ERR", "VAR", "IVAR", "UNCERT", "WHT", "WEIGHT")
_VALUE_KEYWORDS = ("BSCALE", "BZERO", "BLANK", "DATAMIN", "DATAMAX", "CHECKSUM", "DATASUM")


@contextmanager
def _opened(path: str, **options: bool) -> Iterator[fits.HDUList]:
    """Open a FITS file, and yield astropy's list of its header and data units (HDUs).

    `options` are passed to astropy. Its warnings are suppressed, because many programs break some
    minor rule of the format.
    """
    with Path(path).open("rb") as stream:
        if stream.read(6) != b"SIMPLE":  # astropy would unpack an archive, whatever its size.
            raise ValueError("it does not begin with a FITS header")
        stream.seek(0)
        with warnings.catch_warnings(action="ignore", category=AstropyWarning):
            units = fits.open(stream, memmap=False, lazy_load_hdus=False, **options)
        with units:
            yield units


def stacks_in(path: str, request: Request) -> list[Stack | UnreadImage]:
    """List the file's images. Their values are scaled by BSCALE and BZERO, as astropy does."""
    _check_length(path)
    stacks: list[Stack | UnreadImage] = []
    with _opened(path) as units:
        for number in _image_numbers(units):
            unit = units[number]
            kept = _kept_axes(unit.shape)
            shape = tuple(unit.shape[axis] for axis in kept)
            ARCHIVE.check(math.prod(shape) * abs(unit.header["BITPIX"]) // 8, "it holds")
            letters = "".join(_letter(unit, axis) for axis in kept[:-2]) + "YX"
            if letters == "QYX" and shape[0] == 3 and "CTYPE3" not in unit.header:
                letters = "CYX"  # As cameras' programs save a colour image.
            letters = request.named_planes(letters)
            dtype = unit.section[(0,) * (len(unit.shape) - 1) + (slice(1),)].dtype
            opener = partial(_fetching, path, number)
            stacks.append(Stack(path, shape, letters, bits_of(dtype), opener, path))
    return stacks


def _check_length(path: str) -> None:
    """Raise `ValueError` if the FITS file is truncated.

    astropy only warns about this, and drops an extension that it cannot read.
    """
    size = Path(path).stat().st_size
    with _opened(path, disable_image_compression=True) as units:
        last = units[-1].fileinfo()
        if last["datLoc"] + units[-1].size > size:
            raise ValueError("its data runs past the end of the file")
    with Path(path).open("rb") as stream:
        stream.seek(last["datLoc"] + last["datSpan"])
        if (following := stream.read(8)) and b"XTENSION".startswith(following):
            raise ValueError("the header of its last extension is incomplete")


def _image_numbers(units: fits.HDUList) -> list[int]:
    """List the indices of the FITS header and data units (HDUs) that hold images to restore.

    Masks, error maps and the like are left out, unless the file has no other images.
    """
    images = [
        number
        for number, unit in enumerate(units)
        if unit.is_image and sum(size > 1 for size in unit.shape) >= 2 and 0 not in unit.shape
    ]
    return [number for number in images if units[number].name not in _COMPANIONS] or images


def _kept_axes(shape: tuple[int, ...]) -> list[int]:
    """List the axes of `shape` that are longer than 1."""
    return [axis for axis, size in enumerate(shape) if size > 1]


def _letter(unit: Any, axis: int) -> str:
    """Return "T" if the header of the FITS image `unit` marks `axis` as time, or else "Q"."""
    kind = str(unit.header.get(f"CTYPE{len(unit.shape) - axis}", ""))
    return "T" if kind.upper() in _TIME_TYPES else "Q"


@contextmanager
def _fetching(path: str, number: int) -> Iterator[Fetch]:
    """Open the FITS file, and yield a function that indexes the image in HDU `number`."""
    with _opened(path) as units:
        unit = units[number]

        def fetch(key: Key) -> Pixels:
            chosen = dict(zip(_kept_axes(unit.shape), key, strict=True))
            indices = tuple(chosen.get(axis, 0) for axis in range(len(unit.shape)))
            part: Pixels = unit.section[indices]
            return np.squeeze(part)  # astropy keeps some of the axes that an integer selects from.

        yield fetch


def write_fits(file: IO[bytes], stacks: Sequence[NewStack]) -> None:
    """Write a copy of the source FITS file in which the images are replaced by `stacks`.

    The new images are uncompressed. All other extensions, such as tables and masks, are copied
    unchanged.
    """
    path = stacks[0].like.path
    with (
        _opened(path) as units,
        _opened(path, disable_image_compression=True) as stored,
        Path(path).open("rb") as source,
    ):
        replaced = dict(zip(_image_numbers(units), stacks, strict=True))
        for number, unit in enumerate(units):
            if number in replaced:
                _write_image(file, unit.header, replaced[number], primary=number == 0)
                continue
            location = stored[number].fileinfo()
            source.seek(location["hdrLoc"])
            for _ in range(location["hdrLoc"], location["datLoc"] + location["datSpan"], _BLOCK):
                file.write(source.read(_BLOCK).ljust(_BLOCK, b"\0"))


def _valid_cards(header: fits.Header) -> fits.Header:
    """Copy a header with its cards repaired, and without those that astropy cannot write."""
    cards = []
    with warnings.catch_warnings(action="ignore", category=AstropyWarning):
        for card in header.copy().cards:
            with suppress(ValueError, fits.VerifyError):
                card.verify("silentfix+ignore")
                cards.append(card)
    return fits.Header(cards)


def _write_image(file: IO[bytes], header: fits.Header, new: NewStack, *, primary: bool) -> None:
    """Write one FITS image, with the planes of `new` and a copy of the source's `header`.

    `primary` says that it is the file's first header and data unit. FITS has only unsigned 8-bit
    and signed wider integers, so other integer types are offset with BZERO.
    """
    header, dtype = _valid_cards(header), new.dtype
    for name in _VALUE_KEYWORDS:
        header.remove(name, ignore_missing=True, remove_all=True)
    if not primary and "SIMPLE" in header:  # A compressed image that was a primary one before.
        header.remove("SIMPLE")
        header.remove("EXTEND", ignore_missing=True)
        header.insert(0, ("XTENSION", "IMAGE"))
        header.set("PCOUNT", 0, after=f"NAXIS{header['NAXIS']}")
        header.set("GCOUNT", 1, after="PCOUNT")
    kind = "f" if dtype.kind == "f" else "u" if dtype.itemsize == 1 else "i"
    stored = np.dtype(f">{kind}{dtype.itemsize}")
    zero = 0 if kind == "f" else int(np.iinfo(dtype).min) - int(np.iinfo(stored).min)
    header["BITPIX"] = (-8 if kind == "f" else 8) * dtype.itemsize
    if zero:
        header.update(BSCALE=1, BZERO=zero)
    file.write(header.tostring().encode("ascii", "replace"))
    start, length = file.tell(), math.prod(new.like.shape) * dtype.itemsize
    planes = ((plane - np.int64(zero) if zero else plane).astype(stored) for plane in new.planes)
    write_planes(file, start, new.like, planes)
    file.seek(start + length)
    file.write(bytes(-length % _BLOCK))
