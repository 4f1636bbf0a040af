"""Read TIFF files that hold one picture, possibly with a page for each channel."""

import math

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage, TiffPageSeries

from scotopic.data.io.formats.alpha import composite_alpha
from scotopic.data.io.formats.picture import Picture, check_size
from scotopic.data.io.formats.tiff_pages import whole_image
from scotopic.data.pixels.arrays import Pixels, bits_of, to_memory_dtype, widened
from scotopic.errors import InputError

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

_ALPHA = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_ORIENTATION = 274
_AXIS_NAMES = {"Z": "depths", "T": "time points"}
_SMOOTH = 20 * 256  # ImageJ's own bound on the deviation of a display table's steps.


def alpha_of(page: TiffPage) -> list[int]:
    """Return the indices of the samples (channels) of a TIFF page that are marked as alpha."""
    if _is_array_of_four(page) and page.bitspersample != 8:
        return []
    first_extra = page.samplesperpixel - len(page.extrasamples)
    return [first_extra + index for index, kind in enumerate(page.extrasamples) if kind in _ALPHA]


def _is_array_of_four(page: TiffPage) -> bool:
    """Return whether tifffile wrote this page from an array with four channels.

    tifffile marks the last channel of any such array as alpha, whatever it holds.
    """
    marked = page.samplesperpixel == 4 and page.extrasamples == (EXTRASAMPLE.UNASSALPHA,)
    return marked and page.is_shaped


def _is_measurement(page: TiffPage, samples: Pixels) -> bool:
    """Return whether an 8-bit fourth channel that tifffile marked as alpha is really image data.

    It may be a band such as infrared. True alpha is mostly 0 or 255.
    """
    if not _is_array_of_four(page) or (samples[..., :3] == samples[0, 0, :3]).all():
        return False
    return page.axes == "SYX" or bool(np.isin(samples[..., 3], (0, 255)).mean() < 0.5)


def has_measured_fourth_channel(page: TiffPage) -> bool:
    """Return whether a fourth channel that is marked as alpha really holds image data.

    This may decode the page.
    """
    if not _is_array_of_four(page) or page.axes != "YXS":
        return False
    check_size(4, page.imagelength, page.imagewidth)
    return _is_measurement(page, page.asarray())


def is_palette(page: TiffPage, planes: int) -> bool:
    """Return whether a page's pixel values are indices into its colour table.

    In a file with several `planes`, or if the table is a smooth one from ImageJ, the values are
    intensities and the table only sets their display colour.
    """
    if page.photometric != PHOTOMETRIC.PALETTE or page.colormap is None or planes > 1:
        return False
    table = page.colormap.astype(int)
    used = table.any(0).mean() > 0.5  # A few indexed colours leave the rest black, which is smooth.
    return not (page.is_imagej and used and np.diff(table).std() < _SMOOTH)


def depth_of(page: TiffPage) -> int:
    """Return the bit depth of a page's samples, not counting a sign bit. Floats give 0."""
    assert page.dtype is not None
    return bits_of(page.dtype) and page.bitspersample - (page.dtype.kind == "i")


def orientation_of(page: TiffPage) -> int:
    """Return a page's orientation tag, from 1 to 8, or 1 (upright) if it is missing or invalid."""
    orientation = int(page.tags.valueof(_ORIENTATION, 1))
    return orientation if 1 <= orientation <= 8 else 1


def open_tiff(tiff: TiffFile, axes: str | None) -> Picture:
    """Open a TIFF file that holds one picture. Raise `InputError` if it holds a stack.

    Several pages are read as channels if the file's metadata or the user's `axes` say so.
    """
    pages, series = whole_image(tiff)
    page = pages[0]
    # ImageJ writes a large stack as one page with the other frames' pixels behind it.
    planes = max(len(pages), series.size // page.size) * page.imagedepth
    declared = {axis for axis, size in zip(series.axes, series.shape, strict=True) if size > 1}
    if (
        planes > 1
        and page.samplesperpixel == 1
        and "YXC" in (series.axes, axes)
        and _is_one_array(pages, series)
    ):
        return _with_channels_last(series, page)
    if planes == 1 and declared & {*_AXIS_NAMES}:  # tifffile stores three or four planes as RGB(A).
        raise InputError(f"it is a stack with the axes {series.axes}. Save each frame as a file.")
    if planes > 1:
        _check_planes_are_channels(pages, series, planes, axes)
    check_size(planes * page.samplesperpixel, page.imagelength, page.imagewidth)
    all_kept = "C" in declared or axes == ("CYX" if page.axes == "SYX" else "YXC")
    alpha = [] if all_kept else alpha_of(page)
    channels, bits = _colours_and_bits(page, planes * page.samplesperpixel - len(alpha), planes)

    def load(_: float) -> Pixels:
        if planes > 1:
            stack = series.asarray() if series.size > page.size else None
            stack = np.stack([other.asarray() for other in pages]) if stack is None else stack
            samples = np.moveaxis(stack.reshape(planes, page.imagelength, page.imagewidth), 0, 2)
        else:
            samples = page.asarray()
            samples = np.atleast_3d(np.moveaxis(samples, 0, -1) if page.axes == "SYX" else samples)
        colours = _colours(page, np.delete(samples, alpha, 2) if alpha else samples, bits, planes)
        if not alpha or _is_measurement(page, samples):
            return colours
        opacity = widened(to_memory_dtype(samples[..., alpha[0]], depth_of(page)), colours.dtype)
        premultiplied = EXTRASAMPLE.ASSOCALPHA in page.extrasamples
        return composite_alpha(np.dstack([colours, opacity]), premultiplied=premultiplied)

    shape = (channels, page.imagelength, page.imagewidth)
    return Picture(shape, bits, load, orientation_of(page))


def _is_one_array(pages: list[TiffPage], series: TiffPageSeries) -> bool:
    """Return whether tifffile wrote the file from one 3-D array that may have its channels last."""
    return series.kind == "shaped" and len(series) >= len(pages) and series.axes in ("YXC", "QYX")


def _with_channels_last(series: TiffPageSeries, page: TiffPage) -> Picture:
    """Open a picture [H, W, C] that tifffile has stored with one page for each row."""
    height, width, channels = series.shape
    check_size(channels, height, width)
    _, bits = _colours_and_bits(page, channels, height)
    return Picture(
        (channels, height, width), bits, lambda _: to_memory_dtype(series.asarray(), bits)
    )


def _check_planes_are_channels(
    pages: list[TiffPage], series: TiffPageSeries, planes: int, axes: str | None
) -> None:
    """Raise `InputError` unless the file's several `planes` are the channels of one picture."""
    page = pages[0]
    sizes = {
        axis: size
        for axis, size in zip(series.axes, series.shape, strict=True)
        if axis not in "YX" and size > 1
    }
    alike = all(other.hash == page.hash for other in pages)
    whole = math.prod(sizes.values()) in (1, planes) and not series.is_multifile
    possible = alike and whole and page.samplesperpixel == 1 and len(sizes) <= 1
    if possible and (axes == "CYX" or list(sizes) == ["C"]):
        return
    kinds = " and ".join(
        f"{size} {_AXIS_NAMES[axis]}" for axis, size in sizes.items() if axis in _AXIS_NAMES
    )
    problem = f"it is a stack of {planes} pages{f', at {kinds}' if kinds else ''}."
    remedy = " If they are the channels of one image, give --axes CYX." if possible else ""
    if possible and _is_one_array(pages, series):
        remedy += f" If the last axis of {list(series.shape)} holds the channels, give --axes YXC."
    raise InputError(f"{problem} Save each frame as a file.{remedy}")


def _colours_and_bits(page: TiffPage, samples: int, planes: int) -> tuple[int, int]:
    """Return the number of channels and the bit depth that a page has after decoding.

    `samples` is the number of stored channels without alpha. Raise `InputError` if the page's
    colour space is not supported.
    """
    kind = page.photometric
    if page.dtype is None:
        raise InputError("its type of samples is unknown. Save it with 8, 16 or 32 bits.")
    if is_palette(page, planes):
        return 3, 16
    bits = depth_of(page)
    if kind == PHOTOMETRIC.SEPARATED and samples == 4:
        return 3, 0
    # tifffile converts a JPEG's YCbCr to RGB only if the three channels are interleaved and there
    # are no others.
    together = page.axes.endswith("S") and not page.extrasamples
    decoded_to_rgb = kind == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG and together
    plain = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE)
    if kind not in plain and not decoded_to_rgb:
        raise InputError(f"its colours are {getattr(kind, 'name', kind)}. Save it as grey or RGB.")
    return samples, bits


def _colours(page: TiffPage, samples: Pixels, bits: int, planes: int) -> Pixels:
    """Convert a page's raw `samples` [H, W, C] to grey or RGB intensities.

    This applies a palette, converts CMYK, and inverts images in which zero is white.
    """
    if is_palette(page, planes):
        assert page.colormap is not None
        palette = page.colormap.T
        scale = 257 if palette.max() < 256 else 1  # Some writers leave an 8-bit palette unscaled.
        colours: Pixels = (palette * np.uint16(scale))[samples[..., 0].astype(np.intp)]
        return colours
    if page.photometric == PHOTOMETRIC.SEPARATED:
        full = 2**page.bitspersample - 1 if samples.dtype.kind == "u" else 1
        light = 1 - samples.astype(np.float32) / full
        return np.asarray(light[..., :3] * light[..., 3:])
    samples = to_memory_dtype(samples, bits)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        return ~samples if samples.dtype.kind == "u" else 1 - samples
    return samples
