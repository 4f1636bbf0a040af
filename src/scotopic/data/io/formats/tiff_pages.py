"""Find the pages of a TIFF file that hold its image, and see that none is lost.

tifffile only logs such a loss. It then gives the first plane, or fills the others with zeros.
"""

import numpy as np
from tifffile import TiffFile, TiffPage, TiffPageSeries

from scotopic.errors import InputError


def whole_image(tiff: TiffFile) -> tuple[list[TiffPage], TiffPageSeries]:
    """The pages that are neither thumbnails nor masks, and the series that holds the first."""
    listed = [page.aspage() for page in tiff.pages]
    _check_chain(tiff)
    pages = list(filter(_is_frame, listed)) or _behind_thumbnails(listed) or listed
    series = _series_of(tiff, pages[0])
    # A truncated series is one page, with the other planes' pixels behind it.
    check_within_file(tiff, pages, series.nbytes if series.is_truncated else 0)
    _check_declared_planes(tiff, pages, series)
    return pages, series


def check_within_file(tiff: TiffFile, pages: list[TiffPage], length: int = 0) -> None:
    """`length` is a number of bytes that must follow the start of the first page's pixels."""
    ends = [np.add(page.dataoffsets, page.databytecounts).max() for page in pages]
    if max(*ends, pages[0].dataoffsets[0] + length) > tiff.filehandle.size:
        raise ValueError("its pixel data runs past the end of the file")


def _is_frame(page: TiffPage) -> bool:
    return not page.is_reduced and not page.is_mask


def _check_chain(tiff: TiffFile) -> None:
    """Each page points to the next, and the last holds zero."""
    if tiff.is_scanimage and not tiff.is_bigtiff:  # tifffile does not follow their chain.
        return
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    if tiff.filehandle.read(tiff.tiff.offsetsize) != bytes(tiff.tiff.offsetsize):
        raise ValueError(f"what follows page {len(tiff.pages)} is missing")


def _behind_thumbnails(thumbnails: list[TiffPage]) -> list[TiffPage]:
    """Cameras and scanners put the image in a SubIFD of its thumbnail."""
    children = [child.aspage() for page in thumbnails for child in page.pages or ()]
    if len(children) < sum(len(page.subifds or ()) for page in thumbnails):
        raise ValueError("the image behind its thumbnail is missing")
    if len(frames := list(filter(_is_frame, children))) > 1:
        raise InputError(f"it holds {len(frames)} images behind thumbnails. Save each as a file.")
    return frames


def _series_of(tiff: TiffFile, page: TiffPage) -> TiffPageSeries:
    for series in tiff.series:
        if any(one is not None and one.offset == page.offset for one in series):
            return series
    return TiffPageSeries([page])


def _check_declared_planes(tiff: TiffFile, pages: list[TiffPage], series: TiffPageSeries) -> None:
    declared, found = len(series), sum(one is not None for one in series)
    if series.kind != "ome" and (imagej := tiff.imagej_metadata):
        samples = pages[0].samplesperpixel  # Some writers count each as an image.
        declared = imagej.get("images", 1) // (samples if imagej.get("channels") == samples else 1)
        found = max(len(pages), series.size // pages[0].size)
    if found < declared:
        raise InputError(
            f"its description declares {declared} planes, and it holds {found}. If it is whole, "
            "save it without that description; otherwise replace or remove it."
        )
