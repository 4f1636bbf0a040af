"""Read Micro-Manager's image stack files and NDTiff files. Each stage position is an image."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import tifffile
from defusedxml import ElementTree
from tifffile import TiffFile, TiffPage

from scotopic.data.io.formats import ome
from scotopic.data.io.formats.grids import Place
from scotopic.data.io.formats.spacing import spacing_of
from scotopic.data.io.formats.tiff_layouts.images import TiffImage, ome_images, unnamed_image
from scotopic.data.io.formats.tiff_layouts.ome_files import full_description


class _Plane(NamedTuple):
    """One plane in Micro-Manager's index: its stage position, its indices and its TIFF page."""

    position: Hashable
    indices: Mapping[str, int]  # Along T, Z and C.
    page: TiffPage | None  # None if the index lists a page that the file lacks.


def find_images(tiff: TiffFile, pages: list[TiffPage]) -> list[TiffImage]:
    """List the images in a Micro-Manager file's index. The list is empty for any other file."""
    metadata = tiff.micromanager_metadata or {}
    summary = metadata.get("Summary", {})
    if "IndexMap" in metadata:
        planes, names = list(_stack_planes(metadata["IndexMap"], pages)), summary.get("ChNames")
    elif tiff.is_ndtiff:
        planes, names = _ndtiff_planes(tiff, pages)
    else:
        return []
    axes = "TZC" if summary.get("SlicesFirst", True) else "TCZ"
    by_position: defaultdict[Hashable, dict[Place, TiffPage]] = defaultdict(dict)
    for position, indices, page in planes:
        if page is None:
            raise ValueError("a plane that its index lists is missing")
        by_position[position][tuple(indices[letter] for letter in axes)] = page
    shared, described = _summary_fields(summary, names), _described_positions(tiff)
    images = []
    for position, placed in by_position.items():
        fields = described.get(position) or {**described.get(0, {}), "Name": f"Position {position}"}
        images += ome_images(placed, axes, _merged(shared, fields))
    return images or [unnamed_image(pages)]


def _stack_planes(index_map: Any, pages: list[TiffPage]) -> Iterator[_Plane]:
    """Yield each acquired plane that the index map of an image stack file lists."""
    by_offset = {page.offset: page for page in pages}
    for channel, depth, time, position, offset in index_map.tolist():
        if offset:  # The map has room for planes that were never acquired.
            yield _Plane(position, {"T": time, "Z": depth, "C": channel}, by_offset.get(offset))


def _ndtiff_planes(tiff: TiffFile, pages: list[TiffPage]) -> tuple[list[_Plane], list[str]]:
    """Return this file's planes and the channels' names, from the `NDTiff.index` next to it."""
    by_offset = {page.dataoffsets[0]: page for page in pages}
    entries = list(tifffile.read_ndtiff_index(Path(tiff.filehandle.dirname, "NDTiff.index")))
    channels = list(dict.fromkeys(entry[0].get("channel", "") for entry in entries))
    planes = []
    for coordinates, name, offset, *_ in entries:
        if name == tiff.filename:
            others = dict(coordinates)
            indices = {
                "T": int(others.pop("time", 0)),
                "Z": int(others.pop("z", 0)),
                "C": channels.index(others.pop("channel", "")),
            }
            position = " ".join(str(others[axis]) for axis in sorted(others)) or 0
            planes.append(_Plane(position, indices, by_offset.get(offset)))
    return planes, list(map(str, channels))


def _summary_fields(summary: dict[str, Any], names: list[str] | None) -> ome.ImageFields:
    """Build OME fields from the acquisition's `summary` settings and the channels' `names`.

    These are the defaults for files that lack OME-XML.
    """
    steps = dict.fromkeys("YX", (summary.get("PixelSize_um"), "µm"))
    steps |= {"Z": (summary.get("z-step_um"), "µm"), "T": (summary.get("Interval_ms"), "ms")}
    fields = ome.spacing_fields(spacing_of("TZYX", steps))
    channels = [ome.channel_fields(name, None) for name in names or ()]
    return {**fields, "Channel": channels} if channels else fields


def _described_positions(tiff: TiffFile) -> dict[Hashable, ome.ImageFields]:
    """Read the OME fields of each position, by its number."""
    with suppress(ElementTree.ParseError):
        root = full_description(tiff, ElementTree.fromstring(tiff.ome_metadata or ""))
        images = root.findall("{*}Image")
        return {number: ome.fields_of(image) for number, image in enumerate(images)}
    return {}


def _merged(shared: ome.ImageFields, position: ome.ImageFields) -> ome.ImageFields:
    """Merge OME fields, with those of one `position` overriding the `shared` ones.

    If a step is overridden, the shared unit of that step is dropped too.
    """
    kept = {name: shared[name] for name in shared if name.removesuffix("Unit") not in position}
    return {**kept, **position}
