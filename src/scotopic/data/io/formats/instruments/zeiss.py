"""Zeiss's CZI files. Each scene is an image, in which a mosaic's tiles are laid together."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from xml.etree.ElementTree import Element

import czifile
import numpy as np
from defusedxml import ElementTree

from scotopic.data.io.formats.frames import Fetch, from_frames
from scotopic.data.io.formats.hyperstack import Stack
from scotopic.data.io.formats.instruments.images import POSITION, Image, stacks_of
from scotopic.data.io.formats.ome import Channel, channel_fields
from scotopic.data.pixels.arrays import Pixels
from scotopic.errors import InputError

_AXES = {"0": "S", "S": POSITION, "H": "P", "R": "A"} | {letter: letter for letter in "TZCYX"}
_DECODED = (0, 1, 4)  # Uncompressed, JPEG and JPEG XR.
_CHANNELS = "Metadata/Information/Image/Dimensions/Channels/Channel"
_SHOWN = "Metadata/DisplaySetting/Channels/Channel"


def stacks_in(path: str, _: str | None) -> list[Stack]:
    with czifile.CziFile(path) as file:
        root = ElementTree.fromstring(file.metadata() or "<Empty/>")
        own, dtype, scenes = file.axes, file.dtype, _scenes(file)
    if not own.endswith("YX0") or any(t.compression not in _DECODED for s in scenes for t in s):
        raise InputError(
            "its layout or compression is not supported. Save it uncompressed, or as OME-TIFF."
        )
    axes, stacks = "".join(_AXES.get(letter, "Q") for letter in own), []
    for number, tiles in enumerate(scenes):
        opener = partial(_fetching, path, number)
        title = f"Scene {number + 1}" * (len(scenes) > 1)
        image = Image(axes, _extent(tiles)[1], dtype, opener, _steps(root), _channels(root), title)
        stacks += stacks_of(image, path)
    return stacks


def _scenes(file: czifile.CziFile) -> list[list[Any]]:
    """Each one's tiles, without those of a pyramid's smaller levels."""
    scenes = defaultdict(list)
    for tile in file.filtered_subblock_directory:
        if tile.stored_shape[-2] >= tile.shape[-2]:
            scenes[dict(zip(tile.axes, tile.start, strict=True)).get("S", 0)].append(tile)
    return [scenes[number] for number in sorted(scenes)]


def _extent(tiles: list[Any]) -> tuple[Pixels, tuple[int, ...]]:
    """The corner and the shape of what they cover."""
    corner = np.min([tile.start for tile in tiles], 0)
    end = np.max([np.add(tile.start, tile.shape) for tile in tiles], 0)
    return corner, tuple((end - corner).tolist())


@contextmanager
def _fetching(path: str, scene: int) -> Iterator[Fetch]:
    with czifile.CziFile(path) as file:
        tiles, in_frame = _scenes(file)[scene], defaultdict(list)
        corner, shape = _extent(tiles)
        for tile in tiles:
            for inner in np.ndindex(tile.shape[:-3]):
                place = (tile.start - corner)[:-3] + np.array(inner, int)
                in_frame[int(np.ravel_multi_index(place, shape[:-3]))].append((tile, inner))

        def frame(number: int) -> Pixels:
            pixels = np.zeros(shape[-3:], file.dtype)
            for tile, inner in in_frame[number]:
                (top, left, _), (height, width, _) = (tile.start - corner)[-3:], tile.shape[-3:]
                pixels[top : top + height, left : left + width] = tile.data_segment().data()[inner]
            return pixels

        yield from_frames(shape, len(shape) - 3, frame)


def _steps(root: Element) -> dict[str, tuple[Any, str]]:
    distances = root.findall("Metadata/Scaling/Items/Distance")
    interval = root.findtext("Metadata/Information/Image/Dimensions/T/Positions/Interval/Increment")
    steps = {one.get("Id", ""): (one.findtext("Value"), "m") for one in distances}
    return steps | {"T": (interval, "s")}


def _channels(root: Element) -> list[Channel]:
    """Read each channel's name, wavelengths and colour, which is #AARRGGBB or #RRGGBB."""
    shown = {channel.get("Id"): channel.findtext("Color") for channel in root.findall(_SHOWN)}
    return [
        channel_fields(
            channel.get("Name"),
            bytes.fromhex((shown.get(channel.get("Id")) or channel.findtext("Color") or "")[-6:]),
            EmissionWavelength=float(channel.findtext("EmissionWavelength") or 0),
            ExcitationWavelength=float(channel.findtext("ExcitationWavelength") or 0),
        )
        for channel in root.findall(_CHANNELS) or root.findall(_SHOWN)
    ]
