"""The pages of a TIFF file that form one image."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tifffile import TiffPage, TiffPageSeries

from scotopic.data.io.formats.grids import Place, complete_grids
from scotopic.data.io.formats.ome import ImageFields, fields_of_part


@dataclass(frozen=True)
class TiffImage:
    series: TiffPageSeries
    ome: ImageFields = field(default_factory=dict)
    spacing: Mapping[str, float] = field(default_factory=dict)  # Where OME does not give it.
    recorded: range | None = None  # As in `Stack`. The series has None for the earlier pages.


def series_of(
    pages: Sequence[TiffPage | None], axes: str, sizes: Sequence[int], kind: str
) -> TiffPageSeries:
    """Arrange `pages` along `axes`, of which the last changes fastest."""
    page = pages[-1]
    assert page is not None
    return TiffPageSeries(pages, (*sizes, *page.shape), page.dtype, axes + page.axes, kind=kind)


def unnamed_image(pages: Sequence[TiffPage]) -> TiffImage:
    """Take the pages as planes of no known meaning."""
    return TiffImage(series_of(pages, "I", [len(pages)], "generic"))


def ome_images(pages: Mapping[Place, TiffPage], axes: str, fields: ImageFields) -> list[TiffImage]:
    """Make an image of each complete grid among the `pages` of the image that `fields` describe."""
    images = []
    for grid in complete_grids(pages):
        ordered = [pages[place] for place in itertools.product(*grid)]
        series = series_of(ordered, axes, [len(indices) for indices in grid], "ome")
        images.append(TiffImage(series, fields_of_part(fields, dict(zip(axes, grid, strict=True)))))
    return images
