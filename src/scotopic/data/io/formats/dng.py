"""Read raw DNG files with LibRaw, as linear sensor values with black at 0 and white at 1."""

from typing import IO, Any

import numpy as np
from tifffile import PHOTOMETRIC, TiffFile, TiffPage

from scotopic.data.io.formats.picture import Picture, check_size
from scotopic.data.io.formats.suffixes import MAKERS_RAW_SUFFIXES, RAW_SUFFIX, why_unread
from scotopic.data.io.formats.tiff_pages import check_within_file
from scotopic.data.pixels.arrays import Pixels
from scotopic.errors import InputError

_ORIENTATIONS = (1, 2, 4, 3, 5, 8, 6, 7)  # The EXIF orientation for each of LibRaw's flip codes.


def is_raw(tiff: TiffFile, path: str) -> bool:
    """Return whether a TIFF container is a camera's raw file, judging by its name or its tags.

    The first page of a raw file is usually only a preview, so it must not be read as a plain TIFF.
    """
    named = path.lower().endswith((RAW_SUFFIX, *MAKERS_RAW_SUFFIXES))
    return named or (tiff.pages.first.is_dng and bool(_sensor_pages(tiff)))


def _sensor_pages(tiff: TiffFile) -> list[TiffPage]:
    """List the pages and sub-pages that hold full-resolution sensor data."""
    first = [page.aspage() for page in tiff.pages]
    pages = first + [child.aspage() for page in first for child in page.pages or ()]
    kinds = (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)
    return [page for page in pages if page.photometric in kinds and not page.is_reduced]


def open_dng(file: IO[bytes], tiff: TiffFile, path: str) -> Picture:
    """Open a DNG file as a `Picture` of linear floats, demosaiced but without white balance.

    `tiff` is the parsed TIFF container of `file`. A camera maker's own raw file raises
    `InputError`.
    """
    import rawpy

    if path.lower().endswith(MAKERS_RAW_SUFFIXES):
        raise InputError(why_unread(path))
    if not (pages := _sensor_pages(tiff)):
        raise ValueError("it holds no sensor data")
    for page in pages:
        check_size(1, page.imagelength, page.imagewidth)
    check_within_file(tiff, pages)
    file.seek(0)
    raw = rawpy.imread(file)  # type: ignore[arg-type]
    sizes = raw.sizes
    if abs(sizes.pixel_aspect - 1) > 0.005:
        raise InputError("its pixels are not square. Export it as a 16-bit TIFF.")
    top, left, height, width = _default_crop(sizes)

    def load(reduction: float) -> Pixels:
        with raw:
            counts = raw.postprocess(
                demosaic_algorithm=rawpy.DemosaicAlgorithm.LINEAR,
                half_size=reduction >= 2,
                user_wb=[1, 1, 1, 1],
                output_color=rawpy.ColorSpace.raw,
                gamma=(1, 1),
                no_auto_bright=True,
                adjust_maximum_thr=0,  # Otherwise a frame's own brightest value may become white.
                output_bps=16,
                user_flip=0,
            )
        # LibRaw ignores `half_size` unless the data is a mosaic.
        step = round(sizes.height / len(counts))
        part = counts[top // step :, left // step :][: -(-height // step), : -(-width // step)]
        return np.asarray(part / np.float32(65535))

    return Picture((raw.num_colors, height, width), 0, load, _ORIENTATIONS[sizes.flip])


def _default_crop(sizes: Any) -> tuple[int, int, int, int]:
    """Return the top, left, height and width of the file's default crop within LibRaw's output."""
    top = max(0, sizes.crop_top_margin - sizes.top_margin)
    left = max(0, sizes.crop_left_margin - sizes.left_margin)
    height = min(sizes.crop_height, sizes.height - top)
    width = min(sizes.crop_width, sizes.width - left)
    return (
        (top, left, height, width) if min(height, width) > 0 else (0, 0, sizes.height, sizes.width)
    )
