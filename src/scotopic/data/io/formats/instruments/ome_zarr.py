"""OME-Zarr folders, of versions 0.4 and 0.5: each image at its full resolution."""

from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

import numpy as np
import zarr

from scotopic.data.io.formats.hyperstack import Stack
from scotopic.data.io.formats.instruments.images import POSITION, Image, stacks_of
from scotopic.data.io.formats.ome import channel_fields
from scotopic.data.pixels.axes import letters_of_shape

_KINDS = {"time": "T", "channel": "C"}


def stacks_in(path: str, axes: str | None) -> list[Stack]:
    root = zarr.open(path, mode="r")
    if isinstance(root, zarr.Array):
        letters = letters_of_shape(root.shape, axes).replace("P", POSITION)
        return stacks_of(_of_array(root, letters, {}, [], ""), path)
    return [stack for image in _images(root) for stack in stacks_of(image, path)]


def _images(group: zarr.Group) -> Iterator[Image]:
    """The group's own; or those under it, as in a plate. An image's labels are left out."""
    attributes: Any = group.attrs.asdict()
    attributes = attributes.get("ome", attributes)
    if "multiscales" in attributes:
        yield _image(group, attributes)
        return
    for _, inner in sorted(group.groups(), key=lambda named: (len(named[0]), named[0])):
        yield from _images(inner)


def _image(group: zarr.Group, attributes: dict[str, Any]) -> Image:
    pyramid = attributes["multiscales"][0]
    level = pyramid["datasets"][0]
    array = group[level["path"]]
    assert isinstance(array, zarr.Array)
    # Before version 0.4, axes were bare names, or always these five.
    axes = [one if isinstance(one, dict) else {"name": one} for one in pyramid.get("axes", "tczyx")]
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
    channels = [
        channel_fields(one.get("label"), bytes.fromhex(one.get("color", "")[-6:]))
        for one in attributes.get("omero", {}).get("channels", ())
    ]
    return _of_array(array, letters, steps, channels, group.path or pyramid.get("name") or "")


def _letter(axis: dict[str, str]) -> str:
    name = axis["name"].upper()
    return _KINDS.get(axis.get("type", ""), name if name in {*"TCZYX"} else "Q")


def _of_array(array: Any, letters: str, steps: Any, channels: Any, title: str) -> Image:
    opened = nullcontext(array.__getitem__)
    return Image(letters, array.shape, array.dtype, lambda: opened, steps, channels, title)
