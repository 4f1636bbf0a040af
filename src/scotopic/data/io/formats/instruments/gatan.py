"""Read the DM3 and DM4 files of Gatan's Digital Micrograph."""

import itertools
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from ncempy.io.dm import fileDM

from scotopic.data.io.formats.frames import Fetch, from_bytes
from scotopic.data.io.formats.hyperstack import Stack, UnreadImage, tiff_axes
from scotopic.data.io.formats.instruments.images import Image, stacks_of
from scotopic.data.io.formats.instruments.request import Request
from scotopic.data.io.formats.spacing import spacing_of

_TYPES = {1: "<i2", 2: "<f4", 6: "u1", 7: "<i4", 9: "i1", 10: "<u2", 11: "<u4", 12: "<f8", 14: "?"}
_COLOUR = 23  # The type whose pixels are the bytes blue, green, red and alpha.


def stacks_in(path: str, request: Request) -> list[Stack | UnreadImage]:
    """List the file's images, without its thumbnails."""
    # ncempy counts the tags of a group in one byte, which can overflow. That is harmless, because
    # the count only labels tags that have no name.
    with Path(path).open("rb") as stream, np.errstate(over="ignore"):
        tags = fileDM(stream).allTags
    types = _listed(tags, ".ImageList.{}.ImageData.DataType")
    thumbnails = _listed(tags, ".Thumbnails.{}.ImageIndex")
    if not thumbnails and len(types) > 1 and types[0] == _COLOUR:
        thumbnails = [0]
    stacks: list[Stack | UnreadImage] = []
    for number, kind in enumerate(types):
        if number in thumbnails:
            continue
        prefix = f".ImageList.{number + 1}."
        image_tags = {
            name.removeprefix(prefix): tags[name] for name in tags if name.startswith(prefix)
        }
        if kind in _TYPES or kind == _COLOUR:
            stacks += stacks_of(_image(image_tags, path, request), path)
        else:
            reason = f"its image {image_tags.get('Name') or number} holds complex or unknown values"
            stacks.append(UnreadImage(f"{reason}. Save real numbers."))
    return stacks


def _listed(tags: dict[str, Any], pattern: str) -> list[int]:
    """Read a numbered series of integer `tags`, such as the sizes of an image's dimensions.

    `pattern` is the tags' name with `{}` in place of the number. ncempy counts from 1, and the
    series ends at the first number that is missing.
    """
    names = itertools.takewhile(tags.__contains__, map(pattern.format, itertools.count(1)))
    return [int(tags[name]) for name in names]


def _image(tags: dict[str, Any], path: str, request: Request) -> Image:
    """Describe one image of a DM file from its `tags`, without reading its pixels."""
    shape = tuple(reversed(_listed(tags, "ImageData.Dimensions.{}")))
    calibrations = [
        (tags.get(f"{prefix}.Scale"), tags.get(f"{prefix}.Units"))
        for prefix in map("ImageData.Calibrations.Dimension.{}".format, range(len(shape), 0, -1))
    ]
    axes = "".join(_letter(unit) for _, unit in calibrations[:-2]) + "YX"[-len(shape) :]
    steps = dict(zip(axes, calibrations, strict=True))
    axes = tiff_axes(request.named_planes(axes))
    is_colour = tags["ImageData.DataType"] == _COLOUR
    dtype = np.dtype("u1" if is_colour else _TYPES[int(tags["ImageData.DataType"])])
    stored_shape, offset = (*shape, 4 if is_colour else 1), int(tags["ImageData.Data.arrayOffset"])
    length = math.prod(stored_shape) * dtype.itemsize
    if length != tags["ImageData.Data.arraySize"] or offset + length > Path(path).stat().st_size:
        raise ValueError("its pixels do not have the size that its tags declare")

    @contextmanager
    def fetching() -> Iterator[Fetch]:
        with Path(path).open("rb") as file:
            fetch = from_bytes(file, offset, stored_shape, axes + "S", dtype)
            samples = slice(2, None, -1) if is_colour else slice(None)
            yield lambda key: fetch((*key[:-1], samples))[..., key[-1]]

    shape = (*shape, 3 if is_colour else 1)
    return Image(axes + "S", shape, dtype, fetching, steps, title=tags.get("Name") or "")


def _letter(unit: str | None) -> str:
    """Infer an axis's letter from its physical `unit`: T (time), Z (length), E (energy) or Q."""
    if unit in ("eV", "keV"):
        return "E"
    return next(iter(spacing_of("TZ", dict.fromkeys("TZ", (1, unit)))), "Q")
