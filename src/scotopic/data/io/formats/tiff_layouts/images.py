"""Arrange the pages of a TIFF file into multidimensional images."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tifffile import TiffPage, TiffPageSeries

from scotopic.data.io.formats.grids import Place, complete_grids
from scotopic.data.io.formats.ome import ImageFields, fields_of_part


@dataclass(frozen=True)
class TiffImage:
    """One image in a TIFF file: the `series` of pages that form it, and its metadata."""

    series: TiffPageSeries
    ome: ImageFields = field(default_factory=dict)
    # Steps along the axes that the OME fields do not give.
    spacing: Mapping[str, float] = field(default_factory=dict)
    recorded: range | None = None  # As in `Stack`. The series has None for the earlier pages.


def series_of(
    pages: Sequence[TiffPage | None], axes: str, sizes: Sequence[int], kind: str
) -> TiffPageSeries:
    """Build a tifffile series that arranges `pages` along `axes` of the given `sizes`.

    The last axis changes fastest. `kind` names the layout, such as "ome".
    """
    page = pages[-1]
    assert page is not None
    return TiffPageSeries(pages, (*sizes, *page.shape), page.dtype, axes + page.axes, kind=kind)


def unnamed_image(pages: Sequence[TiffPage]) -> TiffImage:
    """Build an image in which `pages` are a plain sequence, along an axis of unknown meaning."""
    return TiffImage(series_of(pages, "I", [len(pages)], "generic"))


def ome_images(pages: Mapping[Place, TiffPage], axes: str, fields: ImageFields) -> list[TiffImage]:
    """Build an image from each gap-free grid of `pages`, which are keyed by index along `axes`.

    `fields` is the OME metadata of the whole image, and is adjusted for each part.
    """
    images = []
    for grid in complete_grids(pages):
        ordered = [pages[place] for place in itertools.product(*grid)]
        series = series_of(ordered, axes, [len(indices) for indices in grid], "ome")
        images.append(TiffImage(series, fields_of_part(fields, dict(zip(axes, grid, strict=True)))))
    return images
