"""Open a TIFF file as stacks: a single one, or one for each image that its metadata describes."""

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
from scotopic.data.pixels.axes import axes_mismatch_error, has_stack_axes
from scotopic.errors import InputError

_MIXED_PAGES_MESSAGE = "its pages differ in size or type. Save each stack as a file."


def tiff_stacks(opened: TiffFile, path: str, axes: str | None) -> list[Stack | UnreadImage]:
    """List the stacks in a TIFF file, with an `UnreadImage` for any pages that belong to none.

    The list is empty for a single picture that `decode` has to convert, such as a raw, palette or
    transparent one.
    """
    if dng.is_raw(opened, path):
        return []
    pages, images = find_images(opened)
    # In these kinds of file, the metadata assigns each page to an image. In other files, `_stack`
    # either takes all pages or raises an error.
    is_listed = images[0].series.kind in ("ome", scanimage.KIND)
    stacks: list[Stack | UnreadImage] = []
    unused = {page.offset: page for page in pages}
    for image in images:
        image_pages = pages
        if is_listed:
            offsets = [page.offset for page in image.series if page is not None]
            image_pages = [unused.pop(offset) for offset in offsets if offset in unused]
        alone = len(image_pages) == len(pages)
        if stack := _stack(
            image_pages or [image.series.keyframe], image.series, path, axes, alone=alone
        ):
            stacks.append(_with_description(stack, image, pages[0]))
    if is_listed and unused:
        stacks.append(
            UnreadImage(
                f"{len(unused)} of its {len(pages)} pages belong to no complete image that it "
                "describes. To restore them, save them as a file of their own."
            )
        )
    return stacks


def _with_description(stack: Stack, image: TiffImage, first: TiffPage) -> Stack:
    """Return `stack` with the spacing, channel names and other metadata that the file gives."""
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
    """Build a `Stack` from the `pages` of one TIFF `series`.

    `alone` says that they are all of the file's pages. Return None for a single picture that
    `decode` has to convert.
    """
    page = pages[0]
    if series.is_multifile:
        raise InputError("its planes lie in several files. Save them as one stack.")
    if any(other.hash != page.hash for other in pages):
        raise InputError(_MIXED_PAGES_MESSAGE)
    # Pages that were written one at a time are each a series of their own.
    separate_pages = len(pages) * page.size > series.size
    if separate_pages and series.size > page.size:
        raise InputError(f"it holds {len(page.parent.series)} stacks. Save each as a file.")
    shape = (len(pages), *series.shape) if separate_pages else series.shape
    file_axes = "Q" + series.axes if separate_pages else series.axes
    stacked = not alone or math.prod(shape) > page.size or bool({*file_axes} & {*"ZTQC"})
    palette_is_display = stacked or not tiff.is_palette(page, 1)
    kinds = (
        PHOTOMETRIC.MINISBLACK,
        PHOTOMETRIC.RGB,
        *([PHOTOMETRIC.PALETTE] if palette_is_display else []),
    )
    plain = page.photometric in kinds and tiff.orientation_of(page) == 1 and page.dtype is not None
    if not plain and stacked:
        raise InputError(
            "it is a stack that has an orientation tag, or that is neither grey nor RGB. "
            "Save it as grey or RGB, without an orientation tag."
        )
    one_picture = alone and (file_axes == "YXS" or (file_axes == "SYX" and not page.is_shaped))
    as_shown = axes is None or has_stack_axes(axes)
    has_alpha = one_picture and as_shown and tiff.alpha_of(page)
    if not plain or (has_alpha and not tiff.has_measured_fourth_channel(page)):
        return None
    ARCHIVE.check(math.prod(shape) * series.dtype.itemsize, "it holds")
    letters = _letters(file_axes, shape, page, axes)
    offset = None if separate_pages else series.dataoffset
    dtype, size = series.dtype.newbyteorder(page.parent.byteorder), page.size
    frames = pages if separate_pages else series if offset is None else []
    page_paths = [() if frame is None else frame.treeindex for frame in frames]

    @contextmanager
    def fetching() -> Iterator[Fetch]:
        with Path(path).open("rb") as stream:
            if offset is not None:
                yield from_bytes(stream, offset, shape, letters, dtype)
                return
            reopened = read_tiff_header(stream)
            outer = next(n for n in range(len(shape)) if math.prod(shape[n:]) == size)
            yield from_frames(shape, outer, lambda n: _page_at(reopened, page_paths[n]).asarray())

    return Stack(path, shape, letters, tiff.depth_of(page), fetching, path, axes=file_axes)


def _page_at(opened: TiffFile, page_path: tuple[int, ...]) -> Any:
    """Return the page at `page_path`: a page number, followed by the numbers of any sub-pages."""
    page: Any = opened
    for number in page_path:
        page = page.pages[number]
    return page


def _letters(file_axes: str, shape: tuple[int, ...], page: TiffPage, axes: str | None) -> str:
    """Return a stack's axis letters, using the user's `axes` where `file_axes` are unknown.

    tifffile stores any 3 or 4 planes as colour samples, S, so such an axis counts as unknown too.
    """
    letters = letters_of(file_axes)
    bare = page.is_shaped and '"axes"' not in (page.shaped_description or "")
    guessed = bare and file_axes.endswith("SYX")
    if not axes or not ("Q" in letters or guessed):
        return letters
    if len(axes) != len(file_axes):
        if has_stack_axes(axes) and "Q" in letters:
            raise axes_mismatch_error(shape, axes)
        return letters
    fits = re.fullmatch(letters.replace("Q", "[^YX]"), axes) or (guessed and axes.endswith("YX"))
    return axes if fits or re.fullmatch("Q+YX", letters) else letters


def _imagej_spacing(page: TiffPage, letters: str) -> dict[str, float]:
    """Return the step along each axis, in µm or seconds, from a file's ImageJ metadata."""
    metadata = page.parent.imagej_metadata or {}
    unit = metadata.get("unit")
    steps = {
        "Z": (metadata.get("spacing"), metadata.get("zunit", unit)),
        "T": (metadata.get("finterval"), metadata.get("tunit", "s")),
    }
    # Micro-Manager gives pixels per centimetre beside the unit um, and ImageJ converts them.
    in_centimetres = unit == "um" and page.resolutionunit == RESUNIT.CENTIMETER
    for letter in "YX":
        pixels, length = page.tags.valueof(f"{letter}Resolution", (0, 0))
        axis_unit = "cm" if in_centimetres else metadata.get(f"{letter.lower()}unit", unit)
        steps[letter] = (pixels and length / pixels, axis_unit)
    return spacing_of(letters, steps)
