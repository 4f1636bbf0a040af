"""The stacks in a TIFF file: one, or one for each image that its metadata describes."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from tifffile import PHOTOMETRIC, RESUNIT, TiffFile, TiffPage, TiffPageSeries

from scotopic.data.io.formats import dng, ome, tiff
from scotopic.data.io.formats.frames import Fetch, from_bytes, from_frames
from scotopic.data.io.formats.hyperstack import Stack, UnreadImage, letters_of
from scotopic.data.io.formats.spacing import spacing_of
from scotopic.data.io.formats.tiff_layouts import scanimage
from scotopic.data.io.formats.tiff_layouts.images import TiffImage
from scotopic.data.io.formats.tiff_pages import find_images, read_tiff_header
from scotopic.data.io.limits import ARCHIVE
from scotopic.data.pixels.axes import names_planes, wrong_count
from scotopic.errors import InputError

_UNLIKE = "its pages differ in size or type. Save each stack as a file."


def tiff_stacks(opened: TiffFile, path: str, axes: str | None) -> list[Stack | UnreadImage]:
    """List the file's images. Return none for one picture that needs `decode` for its colours."""
    if dng.is_raw(opened, path):
        return []
    pages, images = find_images(opened)
    # These kinds name each page. Of other files, `_stack` takes all pages or refuses.
    is_listed = images[0].series.kind in ("ome", scanimage.KIND)
    found: list[Stack | UnreadImage] = []
    unused = {page.offset: page for page in pages}
    for image in images:
        own = pages
        if is_listed:
            offsets = [page.offset for page in image.series if page is not None]
            own = [unused.pop(offset) for offset in offsets if offset in unused]
        alone = len(own) == len(pages)
        if stack := _stack(own or [image.series.keyframe], image.series, path, axes, alone=alone):
            found.append(_with_description(stack, image, pages[0]))
    if is_listed and unused:
        found.append(
            UnreadImage(
                f"{len(unused)} of its {len(pages)} pages belong to no complete image that it "
                "describes. To restore them, save them as a file of their own."
            )
        )
    return found


def _with_description(stack: Stack, image: TiffImage, first: TiffPage) -> Stack:
    """Add the spacing, the channels' names and whatever else the file says of the image."""
    spacing = _imagej_spacing(first, stack.letters) | ome.spacing_in(image.ome, stack.letters)
    return replace(
        stack,
        spacing=spacing | dict(image.spacing),
        ome=image.ome,
        recorded=image.recorded,
        axes_inferred=image.series.kind == scanimage.KIND,
    )


def _stack(
    pages: list[TiffPage], series: TiffPageSeries, path: str, axes: str | None, *, alone: bool
) -> Stack | None:
    page = pages[0]
    if series.is_multifile:
        raise InputError("its planes lie in several files. Save them as one stack.")
    if any(other.hash != page.hash for other in pages):
        raise InputError(_UNLIKE)
    # Pages that were written one at a time are each a series of their own.
    apart = len(pages) * page.size > series.size
    if apart and series.size > page.size:
        raise InputError(f"it holds {len(page.parent.series)} stacks. Save each as a file.")
    shape = (len(pages), *series.shape) if apart else series.shape
    own = "Q" * apart + series.axes
    stacked = not alone or math.prod(shape) > page.size or bool({*own} & {*"ZTQC"})
    tinted = stacked or not tiff.is_palette(page, 1)
    kinds = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB, *[PHOTOMETRIC.PALETTE] * tinted)
    plain = page.photometric in kinds and tiff.orientation_of(page) == 1 and page.dtype is not None
    if not plain and stacked:
        raise InputError("it is a stack that is turned, or neither grey nor RGB. Save it plainly.")
    one_picture = alone and (own == "YXS" or (own == "SYX" and not page.is_shaped))
    as_shown = axes is None or names_planes(axes)
    has_alpha = one_picture and as_shown and tiff.alpha_of(page)
    if not plain or (has_alpha and not tiff.has_measured_fourth_channel(page)):
        return None
    ARCHIVE.check(math.prod(shape) * series.dtype.itemsize, "it holds")
    letters = _letters(own, shape, page, axes)
    offset = None if apart else series.dataoffset
    dtype, size = series.dtype.newbyteorder(page.parent.byteorder), page.size
    frames = pages if apart else series if offset is None else []
    places = [() if frame is None else frame.treeindex for frame in frames]

    @contextmanager
    def fetching() -> Iterator[Fetch]:
        with Path(path).open("rb") as stream:
            if offset is not None:
                yield from_bytes(stream, offset, shape, letters, dtype)
                return
            again = read_tiff_header(stream)
            outer = next(n for n in range(len(shape)) if math.prod(shape[n:]) == size)
            yield from_frames(shape, outer, lambda n: _page_at(again, places[n]).asarray())

    return Stack(path, shape, letters, tiff.depth_of(page), fetching, path, axes=own)


def _page_at(opened: TiffFile, place: tuple[int, ...]) -> Any:
    """`place` is a page's number, and then that of any page under it."""
    page: Any = opened
    for number in place:
        page = page.pages[number]
    return page


def _letters(own: str, shape: tuple[int, ...], page: TiffPage, axes: str | None) -> str:
    """`axes` name what the file does not. tifffile stores any 3 or 4 planes as samples, S."""
    letters = letters_of(own)
    bare = page.is_shaped and '"axes"' not in (page.shaped_description or "")
    guessed = bare and own.endswith("SYX")
    if not axes or not ("Q" in letters or guessed):
        return letters
    if len(axes) != len(own):
        if names_planes(axes) and "Q" in letters:
            raise wrong_count(shape, axes)
        return letters
    fits = re.fullmatch(letters.replace("Q", "[^YX]"), axes) or (guessed and axes.endswith("YX"))
    return axes if fits or re.fullmatch("Q+YX", letters) else letters


def _imagej_spacing(page: TiffPage, letters: str) -> dict[str, float]:
    known = page.parent.imagej_metadata or {}
    unit = known.get("unit")
    steps = {
        "Z": (known.get("spacing"), known.get("zunit", unit)),
        "T": (known.get("finterval"), known.get("tunit", "s")),
    }
    # Micro-Manager gives pixels per centimetre beside the unit um, and ImageJ converts them.
    in_centimetres = unit == "um" and page.resolutionunit == RESUNIT.CENTIMETER
    for letter in "YX":
        pixels, length = page.tags.valueof(f"{letter}Resolution", (0, 0))
        own_unit = "cm" if in_centimetres else known.get(f"{letter.lower()}unit", unit)
        steps[letter] = (pixels and length / pixels, own_unit)
    return spacing_of(letters, steps)
