"""The stacks in a TIFF file: one, or in an OME-TIFF one for each position."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from tifffile import PHOTOMETRIC, TiffFile, TiffPage, TiffPageSeries

from scotopic.data.io.formats import dng, ome, tiff
from scotopic.data.io.formats.frames import Fetch, from_bytes, from_frames
from scotopic.data.io.formats.hyperstack import Stack, letters_of
from scotopic.data.io.formats.spacing import spacing_of
from scotopic.data.io.formats.tiff_pages import whole_image
from scotopic.data.io.limits import ARCHIVE
from scotopic.data.pixels.axes import names_planes, wrong_count
from scotopic.errors import InputError

_UNLIKE = "its pages differ in size or type, or lie in other files. Save one stack."


def tiff_stacks(opened: TiffFile, path: str, axes: str | None) -> list[Stack]:
    """Empty for one picture whose stored samples are not its colours."""
    if dng.is_raw(opened, path):
        return []
    pages, series = whole_image(opened)
    if series.kind != "ome":
        stack = _stack(pages, series, path, axes, alone=True)
        return [replace(stack, spacing=_imagej_spacing(pages[0], stack.letters))] if stack else []
    stacks, described = [], ome.fields_in(opened.ome_metadata or "")
    if len(described) != len(opened.series):  # Some images' pixels are in other files.
        by_name = {fields.get("Name"): fields for fields in described}
        described = [by_name.get(one.name, {}) for one in opened.series]
    own = [one for one in opened.series if one.keyframe.parent is opened]
    for one in own:
        if any(page is None for page in one):
            raise ValueError(f"planes of its image {one.name} are missing")
        frames = pages if len(own) == 1 else [one.keyframe]
        if stack := _stack(frames, one, path, axes, alone=len(own) == 1):
            fields = described[opened.series.index(one)]
            stacks.append(replace(stack, spacing=ome.spacing_in(fields, stack.letters), ome=fields))
    return stacks


def _stack(
    pages: list[TiffPage], series: TiffPageSeries, path: str, axes: str | None, *, alone: bool
) -> Stack | None:
    page = pages[0]
    if series.is_multifile or any(one.hash != page.hash for one in pages):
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
    if not plain or (one_picture and as_shown and tiff.alpha_of(page)):
        return None
    ARCHIVE.check(math.prod(shape) * series.dtype.itemsize, "it holds")
    letters = _letters(own, shape, page, axes)
    offset = None if apart else series.dataoffset
    dtype, size = series.dtype.newbyteorder(page.parent.byteorder), page.size
    frames = pages if apart else series if offset is None else []
    places = [one.treeindex for one in frames if one is not None]

    @contextmanager
    def fetching() -> Iterator[Fetch]:
        with Path(path).open("rb") as stream:
            if offset is not None:
                yield from_bytes(stream, offset, shape, letters, dtype)
                return
            again = TiffFile(stream)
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
    for letter in "YX":
        pixels, length = page.tags.valueof(f"{letter}Resolution", (0, 0))
        steps[letter] = (pixels and length / pixels, known.get(f"{letter.lower()}unit", unit))
    return spacing_of(letters, steps)
