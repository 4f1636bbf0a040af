"""Find the pages of a TIFF file that hold its images, and check that none is missing.

tifffile only logs missing pages. It then returns the first plane, or fills the others with zeros.
"""

import struct
from typing import IO

import numpy as np
from tifffile import TiffFile, TiffPage, TiffPageSeries

from scotopic.data.io.formats import ome
from scotopic.data.io.formats.tiff_layouts import micromanager, ome_files, scanimage
from scotopic.data.io.formats.tiff_layouts.images import TiffImage
from scotopic.errors import InputError


def read_tiff_header(stream: IO[bytes]) -> TiffFile:
    """Open a TIFF file from `stream`, which the caller must close.

    tifffile's special handling of ScanImage is turned off, because it guesses where the pages of an
    old ScanImage file lie and can miss the last one.
    """
    return TiffFile(stream, is_scanimage=False)


def whole_image(tiff: TiffFile) -> tuple[list[TiffPage], TiffPageSeries]:
    """Check that a TIFF file is complete, and return its pages and its first image's series.

    Thumbnails and masks are left out of the pages.
    """
    pages, images = find_images(tiff)
    return pages, images[0].series


def find_images(tiff: TiffFile) -> tuple[list[TiffPage], list[TiffImage]]:
    """Return the pages that are neither thumbnails nor masks, and the images that they form.

    An error is raised if the file is truncated, or lacks planes that its metadata declares.
    """
    listed = [page.aspage() for page in tiff.pages]
    _check_chain(tiff)
    pages = list(filter(_is_frame, listed)) or _behind_thumbnails(listed) or listed
    for layout in (micromanager, ome_files, scanimage):
        if images := layout.find_images(tiff, listed):
            check_within_file(tiff, pages)
            return pages, images
    series = _series_of(tiff, pages[0])
    # A truncated series is one page, with the other planes' pixels behind it.
    check_within_file(tiff, pages, series.nbytes if series.is_truncated else 0)
    _check_declared_planes(tiff, pages, series)
    return pages, _ome_images(tiff) if series.kind == "ome" else [TiffImage(series)]


def _ome_images(tiff: TiffFile) -> list[TiffImage]:
    """List the images of an OME-TIFF that is complete in one file."""
    described = ome.fields_in(tiff.ome_metadata or "")
    if len(described) != len(tiff.series):  # tifffile leaves out images that have no pages.
        by_name = {fields.get("Name"): fields for fields in described}
        described = [by_name.get(series.name, {}) for series in tiff.series]
    for series in tiff.series:
        if any(page is None for page in series):
            raise ValueError(f"planes of its image {series.name} are missing")
    return list(map(TiffImage, tiff.series, described))


def check_within_file(tiff: TiffFile, pages: list[TiffPage], length: int = 0) -> None:
    """Raise `ValueError` if the pixel data of any of the `pages` runs past the end of the file.

    `length` is a number of bytes that must follow the start of the first page's pixels.
    """
    ends = [np.add(page.dataoffsets, page.databytecounts).max() for page in pages]
    if max(*ends, pages[0].dataoffsets[0] + length) > tiff.filehandle.size:
        raise ValueError("its pixel data runs past the end of the file")


def _is_frame(page: TiffPage) -> bool:
    """Return whether a page holds a full image, and not a thumbnail or a mask."""
    return not page.is_reduced and not page.is_mask


def _check_chain(tiff: TiffFile) -> None:
    """Raise `ValueError` if the file's linked list of pages is truncated.

    Each page points to the next, and the pointer of the last page must be zero.
    """
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    endings = [bytes(tiff.tiff.offsetsize)]
    if tiff.pages.first.is_scanimage and not tiff.is_bigtiff:  # These may point to the file's end.
        endings.append(struct.pack(tiff.tiff.offsetformat, tiff.filehandle.size % 2**32))
    if tiff.filehandle.read(tiff.tiff.offsetsize) not in endings:
        raise ValueError(f"what follows page {len(tiff.pages)} is missing")


def _behind_thumbnails(thumbnails: list[TiffPage]) -> list[TiffPage]:
    """Return the full-size page that is stored under one of the `thumbnails`, as a list of 0 or 1.

    Some cameras and scanners put the image in a sub-directory (SubIFD) of its thumbnail.
    """
    children = [child.aspage() for page in thumbnails for child in page.pages or ()]
    if len(children) < sum(len(page.subifds or ()) for page in thumbnails):
        raise ValueError("the image behind its thumbnail is missing")
    if len(frames := list(filter(_is_frame, children))) > 1:
        raise InputError(f"it holds {len(frames)} images behind thumbnails. Save each as a file.")
    return frames


def _series_of(tiff: TiffFile, page: TiffPage) -> TiffPageSeries:
    """Return the tifffile series that contains `page`, or a new series of that page alone."""
    for series in tiff.series:
        if any(member is not None and member.offset == page.offset for member in series):
            return series
    return TiffPageSeries([page])


def _check_declared_planes(tiff: TiffFile, pages: list[TiffPage], series: TiffPageSeries) -> None:
    """Raise `InputError` if the file holds fewer planes than its metadata declares."""
    declared, present = len(series), sum(page is not None for page in series)
    if series.kind != "ome" and (imagej := tiff.imagej_metadata):
        samples = pages[0].samplesperpixel  # Some writers count each as an image.
        declared = imagej.get("images", 1) // (samples if imagej.get("channels") == samples else 1)
        present = max(len(pages), series.size // pages[0].size)
    if present < declared:
        raise InputError(
            f"its description declares {declared} planes, and it holds {present}. If no planes are "
            "missing, save it again without that metadata. Otherwise replace or remove it."
        )
