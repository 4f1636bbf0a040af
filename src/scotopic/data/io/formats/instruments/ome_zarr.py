"""Read OME-Zarr folders of versions 0.4 and 0.5, with each image at its full resolution."""

import math
import re
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

import numpy as np
import zarr

from scotopic.data.io.formats.hyperstack import Stack, UnreadImage
from scotopic.data.io.formats.instruments.images import Image, stacks_of
from scotopic.data.io.formats.instruments.request import Request
from scotopic.data.io.formats.ome import Channel, channel_fields
from scotopic.data.io.limits import ARCHIVE

_KINDS = {"time": "T", "channel": "C"}


def stacks_in(path: str, request: Request) -> list[Stack | UnreadImage]:
    """List the images in an OME-Zarr folder, or the one array of a plain Zarr folder."""
    root = zarr.open(path, mode="r")
    if isinstance(root, zarr.Array):
        return stacks_of(
            _image_from_array(root, request.axes_of(root.shape, None), {}, [], ""), path
        )
    stacks: list[Stack | UnreadImage] = []
    for image in _images(root, request):
        stacks += stacks_of(image, path) if isinstance(image, Image) else [image]
    return stacks


def _images(group: zarr.Group, request: Request) -> Iterator[Image | UnreadImage]:
    """Yield the images of a Zarr group or, if it has none, of its subgroups, as in a plate.

    Label images (segmentations) under an image are not included.
    """
    attributes = _without_nulls(group.attrs.asdict())
    attributes = attributes.get("ome", attributes)
    # Several pyramids may share their first level.
    pyramids = {
        pyramid["datasets"][0]["path"]: pyramid
        for pyramid in reversed(attributes.get("multiscales", []))
    }
    wells = attributes.get("plate", {}).get("wells", [])
    fields = attributes.get("well", {}).get("images", [])
    for name in (*pyramids, *(entry["path"] for entry in (*wells, *fields))):
        if name not in group:
            reason = f"it lists {f'{group.path}/{name}'.lstrip('/')}, which is missing"
            yield UnreadImage(f"{reason}. Copy the folder again.")
    for name, pyramid in reversed(pyramids.items()):
        if name in group:
            yield _image(group, pyramid, attributes.get("omero", {}), request)
    if not pyramids:
        for _, inner in sorted(group.groups(), key=lambda named: (len(named[0]), named[0])):
            yield from _images(inner, request)


def _without_nulls(value: Any) -> Any:
    """Return a JSON `value` without the dictionary entries that are null, at any depth.

    Many programs write null where they should omit an optional entry.
    """
    if isinstance(value, dict):
        return {key: _without_nulls(entry) for key, entry in value.items() if entry is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value


def _image(
    group: zarr.Group, pyramid: dict[str, Any], omero: dict[str, Any], request: Request
) -> Image:
    """Describe the full-resolution level of a multiscale `pyramid` as an `Image`.

    `omero` is the metadata block that holds the channels' names and colours.
    """
    level = pyramid["datasets"][0]
    array = group[level["path"]]
    assert isinstance(array, zarr.Array)
    # Before version 0.4, axes were bare names, or always these five.
    named = pyramid.get("axes", "tczyx"[-array.ndim :])
    axes = [axis if isinstance(axis, dict) else {"name": axis} for axis in named]
    if len(axes) != array.ndim:
        raise ValueError(f"it names {len(axes)} axes, and has {array.ndim}")
    letters, scale = "".join(map(_letter, axes)), np.ones(array.ndim)
    for owner in (level, pyramid):
        for change in owner.get("coordinateTransformations", ()):
            scale *= change.get("scale", 1)
    steps = {
        letter: (step, axis.get("unit"))
        for letter, step, axis in zip(letters, scale, axes, strict=True)
    }
    chosen_axes = request.axes_of(array.shape, letters)
    channels = [_channel(channel or {}) for channel in omero.get("channels", ())]
    channels = channels if chosen_axes.find("C") == letters.find("C") else []
    return _image_from_array(
        array, chosen_axes, steps, channels, group.path or pyramid.get("name", "")
    )


def _letter(axis: dict[str, str]) -> str:
    """Return the letter (T, C, Z, Y or X) for an OME-Zarr axis, or Q if it is none of them."""
    name = axis["name"].upper()
    return _KINDS.get(axis.get("type", ""), name if name in {*"TCZYX"} else "Q")


def _channel(described: dict[str, Any]) -> Channel:
    """Convert a channel's label and colour from OME-Zarr's metadata to OME's attributes."""
    colour = re.search("[0-9a-fA-F]{6}$", str(described.get("color", "")))
    label = str(described.get("label", ""))
    return channel_fields(label, bytes.fromhex(colour[0]) if colour else None)


def _image_from_array(array: Any, letters: str, steps: Any, channels: Any, title: str) -> Image:
    """Wrap a Zarr array as an `Image`, after checking its chunks against the size limit."""
    ARCHIVE.check(math.prod(array.chunks) * array.dtype.itemsize, "each of its chunks holds")
    opened = nullcontext(array.__getitem__)
    return Image(letters, array.shape, array.dtype, lambda: opened, steps, channels, title)
