"""Read OME-TIFF images that span several files, such as a file for each channel or time point."""

from pathlib import Path, PureWindowsPath
from xml.etree.ElementTree import Element

import numpy as np
from defusedxml import ElementTree
from tifffile import TiffFile, TiffPage

from scotopic.data.io.formats.grids import Place
from scotopic.data.io.formats.ome import fields_of
from scotopic.data.io.formats.tiff_layouts.images import TiffImage, ome_images, unnamed_image
from scotopic.data.io.limits import MANIFEST


def find_images(tiff: TiffFile, pages: list[TiffPage]) -> list[TiffImage]:
    """List the images that this file's `pages` form, if it belongs to a multi-file OME-TIFF.

    Each image has only the planes that this file holds. The list is empty if the file is not
    OME-TIFF, or refers to no other file.
    """
    if not tiff.ome_metadata or tiff.is_shaped:
        return []
    try:
        embedded = ElementTree.fromstring(tiff.ome_metadata)
    except ElementTree.ParseError:
        return []
    root = full_description(tiff, embedded)
    references = root.findall(".//{*}TiffData/{*}UUID")
    if root.find("{*}BinaryOnly") is not None:
        return [unnamed_image(pages)]
    if root is embedded and all(reference.text == embedded.get("UUID") for reference in references):
        return []
    uuids = _own_uuids(references, embedded.get("UUID"), tiff.filename)
    images = []
    for image in root.findall("{*}Image"):
        for pixels in image.findall("{*}Pixels"):
            axes = pixels.attrib["DimensionOrder"][:1:-1]
            images += ome_images(_own_pages(pixels, axes, uuids, pages), axes, fields_of(image))
    return images or [unnamed_image(pages)]


def full_description(tiff: TiffFile, root: Element) -> Element:
    """Return the full OME-XML of a file whose embedded XML is `root`.

    That is the XML of a companion file, if `root` refers to one that exists, or else `root` itself.
    """
    reference = root.find("{*}BinaryOnly")
    if reference is None:
        return root
    path = Path(tiff.filehandle.dirname, PureWindowsPath(reference.get("MetadataFile", "")).name)
    if not path.is_file():
        return root
    if path.suffix.lower() in (".ome", ".xml"):
        MANIFEST.check(path.stat().st_size, f"its description {path.name} holds")
        return ElementTree.fromstring(path.read_bytes())
    with TiffFile(path) as other:
        return ElementTree.fromstring(other.ome_metadata) if other.ome_metadata else root


def _own_uuids(references: list[Element], uuid: str | None, name: str) -> set[str | None]:
    """Return the UUIDs among the OME `references` that denote this file.

    They are matched by the file's `uuid`, or else by its `name`. If all references have the same
    UUID, it is taken to be this file's.
    """
    every = {reference.text for reference in references}
    if uuid in every or len(every) == 1:
        return {uuid} & every or every
    return {
        reference.text
        for reference in references
        if PureWindowsPath(reference.get("FileName", "")).name.casefold() == name.casefold()
    }


def _own_pages(
    pixels: Element, axes: str, uuids: set[str | None], pages: list[TiffPage]
) -> dict[Place, TiffPage]:
    """Map each plane's indices along `axes` to its page, for the planes that this file holds.

    `pixels` is one image's OME Pixels element, and `uuids` are those that denote this file.
    """
    sizes = [int(pixels.attrib[f"Size{letter}"]) for letter in axes]
    by_index = {}
    for data in pixels.findall("{*}TiffData"):
        reference = data.find("{*}UUID")
        if reference is not None and reference.text not in uuids:
            continue
        first = int(data.get("IFD", 0))
        default = 1 if "IFD" in data.attrib else len(pages)
        count = int(data.get("PlaneCount") or data.get("NumPlanes") or default)
        if first + count > len(pages):
            raise ValueError(f"its description declares page {first + count} of {len(pages)}")
        shape = [
            max(1, size // pages[first].samplesperpixel) if letter == "C" else size
            for letter, size in zip(axes, sizes, strict=True)
        ]
        start = np.ravel_multi_index([int(data.get(f"First{axis}", 0)) for axis in axes], shape)
        for step, page in enumerate(pages[first : first + count]):
            by_index[tuple(map(int, np.unravel_index(start + step, shape)))] = page
    return by_index
