"""Write stacks plane by plane, with the same axes and units as their source files."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, Literal, NamedTuple

import tifffile
from numpy.lib import format as npy

from scotopic.data.io.formats import dng, ome, tiff
from scotopic.data.io.formats.density import dots_per_inch, with_density
from scotopic.data.io.formats.encode import encoded
from scotopic.data.io.formats.given_axes import as_plane_sequence
from scotopic.data.io.formats.hyperstack import Stack, letters_of, tiff_axes
from scotopic.data.io.formats.imagej import as_imagej, described
from scotopic.data.io.formats.new_stack import NewStack as NewStack
from scotopic.data.io.formats.new_stack import write_planes
from scotopic.data.io.formats.suffixes import FITS_SUFFIXES, MRC_SUFFIXES, is_microscope_file
from scotopic.data.io.formats.tiff_layouts import scanimage
from scotopic.data.io.formats.tiff_options import TiffOptions
from scotopic.data.io.formats.tiff_pages import read_tiff_header, whole_image
from scotopic.errors import InputError

_LAYOUT_KEYS = ("shape", "axes", "truncated")
_LARGEST_CLASSIC = 2**32 - 2**25
_PAGE_HEADER = 512  # Bytes, at most.


class _TiffFormat(NamedTuple):
    """The axis order, options and TIFF variant with which one stack is written."""

    layout: Stack  # The stack, with its axes in the file's order.
    options: TiffOptions
    kind: Literal["plain", "imagej", "ome"] = "plain"


def write_stacks(file: IO[bytes], suffix: str, stacks: Sequence[NewStack]) -> None:
    """Write `stacks` to `file` as `.npy`, PNG, MRC, FITS or TIFF, chosen by `suffix`.

    The format must be able to hold the stacks. Only OME-TIFF and FITS can hold more than one.
    """
    first = stacks[0]
    if suffix.lower() == ".npy":
        header = {"descr": first.dtype.str, "fortran_order": False, "shape": first.like.shape}
        npy.write_array_header_1_0(file, header)
        write_planes(file, file.tell(), first.like, first.planes)
    elif suffix.lower() == ".png":
        (plane,) = first.planes
        file.write(with_density(encoded(plane, suffix), Path(first.like.path)))
    elif suffix.lower() in MRC_SUFFIXES:
        from scotopic.data.io.formats.instruments.mrc import write_mrc  # Its library is optional.

        write_mrc(file, first.like, first.dtype, first.planes)
    elif suffix.lower() in FITS_SUFFIXES:
        from scotopic.data.io.formats.instruments.fits import write_fits

        write_fits(file, stacks)
    else:
        _write_tiff(file, stacks)


def _write_tiff(file: IO[bytes], stacks: Sequence[NewStack]) -> None:
    """Write `stacks` as an uncompressed TIFF, holding only one plane in memory at a time.

    tifffile first writes the headers and reserves space for the pixels, which are then filled in.
    """
    formats = _tiff_formats(stacks)
    size = sum(
        math.prod(new.like.shape) * new.dtype.itemsize
        + len(new.like) * new.like.plane_shape[0] * _PAGE_HEADER
        for new in stacks
    )
    is_imagej, is_ome = formats[0].kind == "imagej", formats[0].kind == "ome"
    large, offsets = size > _LARGEST_CLASSIC, []
    with tifffile.TiffWriter(
        file, bigtiff=large and not is_imagej, imagej=is_imagej, ome=is_ome
    ) as writer:
        for new, (layout, options, _) in zip(stacks, formats, strict=True):
            written = writer.write(
                shape=layout.shape,
                dtype=new.dtype,
                returnoffset=True,
                # ImageJ writes files over 4 GB with only the first page's header.
                truncate=large and is_imagej,
                **options,
            )
            assert written is not None
            offsets.append(written[0])
    for new, (layout, _, _), offset in zip(stacks, formats, offsets, strict=True):
        write_planes(file, offset, layout, new.planes)


def _tiff_formats(stacks: Sequence[NewStack]) -> list[_TiffFormat]:
    """Choose how to write each stack, so that the file resembles its source."""
    like, source = stacks[0].like, Path(stacks[0].like.path)
    if is_microscope_file(like.path):
        return [_as_ome(new.like, {}, rgb=True) for new in stacks]
    with source.open("rb") as stream:
        is_tiff = stream.read(8).startswith(tiff.SIGNATURES)
    if not is_tiff:
        dots = dots_per_inch(source)
        return [_plain(like, {"resolution": dots, "resolutionunit": "INCH"} if dots else {})]
    with source.open("rb") as stream:
        original = read_tiff_header(stream)
        if dng.is_raw(original, like.path):
            return [_plain(like, {})]
        (page, *_), series = whole_image(original)
        if not like.as_stored:
            return [_plain(like, _resolution(page))]
        if series.kind == "ome":
            rgb = page.photometric == tifffile.PHOTOMETRIC.RGB
            resolution: TiffOptions = {} if stacks[1:] else _resolution(page)
            return [_as_ome(new.like, resolution, rgb=rgb) for new in stacks]
        layout, options, kind = _like_source(page, stacks[0])
        return [_TiffFormat(layout, options | _resolution(page), kind)]


def _plain(like: Stack, options: TiffOptions) -> _TiffFormat:
    """Choose the TIFF format for a single picture [C, H, W]: RGB if C is 3, or else grey.

    `like` is the picture's stack, and `options` are further options for tifffile.
    """
    letters = {1: "YX", 3: "YXC"}.get(like.plane_shape[0], "CYX")
    photometric = "rgb" if letters == "YXC" else "minisblack"
    return _TiffFormat(_reordered(like, letters), options | {"photometric": photometric})


def _reordered(like: Stack, letters: str) -> Stack:
    """Return `like` with its axes in the order `letters`. Only the channel axis may move."""
    leading, sizes = iter(like.leading), dict(zip("CYX", like.plane_shape, strict=True))
    shape = tuple(sizes[letter] if letter in sizes else next(leading)[1] for letter in letters)
    return replace(like, shape=shape, letters=letters)


def _resolution(page: tifffile.TiffPage) -> TiffOptions:
    """Return TIFF options that copy a page's resolution tags, if any, to the upright output."""
    across, down = (page.tags.valueof(name) for name in ("XResolution", "YResolution"))
    if not across or not down or 0 in (*across, *down):
        return {}
    resolution = (down, across) if tiff.orientation_of(page) > 4 else (across, down)
    return {"resolution": resolution, "resolutionunit": page.resolutionunit}


def _like_source(page: tifffile.TiffPage, new: NewStack) -> _TiffFormat:
    """Choose a TIFF format for `new` that keeps the metadata of its source's first `page`."""
    original = page.parent
    like = as_plane_sequence(new.like) if new.like.recorded else new.like
    # If --axes renamed the axes, the output stores the new names.
    axes = like.axes if letters_of(like.axes) == like.letters else tiff_axes(like.letters)
    if like.axes.endswith("S") and axes.endswith("C"):
        axes = axes[:-1] + "S"
    if original.is_imagej and (
        imagej := as_imagej(page, axes, like.shape, new.dtype, same_units=new.same_units)
    ):
        return _TiffFormat(
            _reordered(like, letters_of(imagej["metadata"]["axes"])), imagej, "imagej"
        )
    options = _sample_options(axes, like.shape, rgb=page.photometric == tifffile.PHOTOMETRIC.RGB)
    options["metadata"] = {"axes": axes}
    if original.is_imagej:
        options["metadata"] |= described(page, same_units=new.same_units)
    elif original.is_shaped and original.shaped_metadata:
        metadata = {
            key: value
            for key, value in original.shaped_metadata[0].items()
            if key not in _LAYOUT_KEYS
        }
        options["metadata"] |= metadata
    elif page.is_scanimage:
        options["metadata"]["ScanImage"] = scanimage.settings_text(page)
    return _TiffFormat(like, options)


def _as_ome(like: Stack, resolution: TiffOptions, *, rgb: bool) -> _TiffFormat:
    """Choose the format for writing a stack as OME-TIFF, with its spacing and channel metadata."""
    if not ome.can_hold(like.axes):
        raise InputError(
            f"Cannot restore {like.name}: OME-TIFF cannot hold the axes {like.letters}. "
            "Give --axes with T, Z and C before YX."
        )
    metadata = {"axes": like.axes, **ome.spacing_fields(like.spacing), **like.ome}
    options = _sample_options(like.axes, like.shape, rgb=rgb) | {"metadata": metadata}
    return _TiffFormat(like, options | resolution, "ome")


def _sample_options(axes: str, shape: tuple[int, ...], *, rgb: bool) -> TiffOptions:
    """Return the TIFF options that describe the colour samples, the axis S, if there is one."""
    if "S" not in axes:
        return {"photometric": "minisblack"}
    return {
        "photometric": "rgb" if rgb and shape[axes.index("S")] == 3 else "minisblack",
        "planarconfig": "contig" if axes.endswith("S") else "separate",
    }
