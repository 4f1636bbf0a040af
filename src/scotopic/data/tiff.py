"""Decode a TIFF file that holds one picture. What cannot be read rightly is refused."""

import io

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage

from scotopic.data.pixels import Pixels
from scotopic.errors import InputError

TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

_ALPHA = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)


def decode_tiff(content: bytes) -> tuple[Pixels, int]:
    """The pixels [H, W, C] without alpha, and the orientation tag."""
    with TiffFile(io.BytesIO(content)) as file:
        page = _only_page(file)
        ends = np.add(page.dataoffsets, page.databytecounts)
        if ends.max() > len(content):  # tifffile would fill some such files in with zeros.
            raise ValueError("its pixel data runs past the end of the file")
        pixels = page.asarray()
        pixels = np.atleast_3d(np.moveaxis(pixels, 0, -1) if page.axes == "SYX" else pixels)
        first_extra = pixels.shape[2] - len(page.extrasamples)
        alpha = [first_extra + i for i, kind in enumerate(page.extrasamples) if kind in _ALPHA]
        return _colours(page, np.delete(pixels, alpha, 2)), int(page.tags.valueof(274, 1))


def _only_page(file: TiffFile) -> TiffPage:
    pages = [page.aspage() for page in file.pages]
    pages = [page for page in pages if not page.is_reduced] or pages  # Thumbnails are no frames.
    # ImageJ writes a large stack as one page with the other frames' pixels behind it.
    count = max(len(pages), pages[0].imagedepth, file.series[0].size // pages[0].size)
    if count > 1:
        raise InputError(f"it is a stack of {count} pages. Save each frame as a file.")
    return pages[0]


def _colours(page: TiffPage, samples: Pixels) -> Pixels:
    kind = page.photometric
    if kind == PHOTOMETRIC.PALETTE and page.colormap is not None:
        palette = page.colormap.T
        if palette.max() < 256:  # Some writers leave an 8-bit palette unscaled.
            palette = palette.astype(np.uint8)
        return palette[samples[..., 0].astype(np.intp)]
    if samples.dtype.kind == "c":
        raise InputError("its values are complex. Save their magnitude instead.")
    samples = _scaled(samples, page.bitspersample)
    white = np.iinfo(samples.dtype).max if samples.dtype.kind == "u" else 1
    decoded_to_rgb = kind == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG
    if kind in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB) or decoded_to_rgb:
        return samples
    if kind == PHOTOMETRIC.MINISWHITE:
        return white - samples
    if kind == PHOTOMETRIC.SEPARATED and samples.shape[2] == 4:
        light = 1 - samples.astype(np.float32) / white
        return light[..., :3] * light[..., 3:]
    raise InputError(f"its colours are {getattr(kind, 'name', kind)}. Save it as grey or RGB.")


def _scaled(samples: Pixels, bits: int) -> Pixels:
    """Whole bytes and words stay as they are. Other integers are divided by their maximum."""
    if samples.dtype.kind == "f":
        return samples.astype(np.float32)
    if samples.dtype.kind == "u" and bits in (8, 16):
        return samples
    white = 2 ** (bits - (samples.dtype.kind == "i")) - 1
    return np.asarray(samples / white, np.float32)
