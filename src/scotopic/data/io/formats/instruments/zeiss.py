"""Read Zeiss's CZI files. Each scene is an image, in which the tiles of a mosaic are assembled."""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import czifile
import imagecodecs
import numpy as np
from defusedxml import ElementTree

from scotopic.data.io.formats.frames import Fetch, from_frames
from scotopic.data.io.formats.grids import Place
from scotopic.data.io.formats.hyperstack import Stack, UnreadImage
from scotopic.data.io.formats.instruments.images import POSITION, Image, stacks_of
from scotopic.data.io.formats.instruments.request import Request
from scotopic.data.io.formats.ome import Channel, channel_fields
from scotopic.data.io.limits import ARCHIVE
from scotopic.data.pixels.arrays import Pixels

_AXES = {"0": "S", "S": POSITION, "H": "P", "R": "A"} | {letter: letter for letter in "TZCYX"}
_DECODED_BY_CZIFILE = (0, 1, 4)  # Uncompressed, JPEG and JPEG XR.
_ZSTD, _ZSTD_WITH_HEADER = 5, 6
_LOW_BYTES_FIRST = b"\x01\x01"  # In that header: all low bytes come before all high bytes.
_CHANNELS = "Metadata/Information/Image/Dimensions/Channels/Channel"
_SHOWN = "Metadata/DisplaySetting/Channels/Channel"


def stacks_in(path: str, _: Request) -> list[Stack | UnreadImage]:
    """List the stacks of each scene in a CZI file, with only the frames that were acquired."""
    with czifile.CziFile(path, multifile=False) as file:
        if not 0 < file.header.directory_position < Path(path).stat().st_size:
            raise ValueError("its directory of images is missing")
        root = ElementTree.fromstring(file.metadata() or "<Empty/>")
        scenes = _scenes(file)
    stacks: list[Stack | UnreadImage] = []
    for number, tiles in enumerate(scenes):
        title = f"Scene {number + 1}" if len(scenes) > 1 else ""
        if not all(_is_supported(tile, tiles[0].axes) for tile in tiles):
            reason = f"the layout or compression of {title or 'its image'} is not supported"
            stacks.append(
                UnreadImage(f"{reason}. Save it uncompressed in one file, or as OME-TIFF.")
            )
            continue
        axes = "".join(_AXES.get(letter, "Q") for letter in tiles[0].axes)
        corner, shape = _extent(tiles)
        ARCHIVE.check(math.prod(shape), "it holds at least")
        opener, recorded = partial(_fetching, path, number), _tiles_by_frame(tiles, corner).keys()
        described = _steps(root), _channels(root), title
        stacks += stacks_of(Image(axes, shape, _dtype(tiles), opener, *described, recorded), path)
    return stacks


def _is_supported(tile: Any, axes: str) -> bool:
    """Return whether a tile is in this file, and has these `axes` and a known compression."""
    is_decoded = tile.compression in (*_DECODED_BY_CZIFILE, _ZSTD, _ZSTD_WITH_HEADER)
    return is_decoded and tile.axes == axes and axes.endswith("YX0") and not tile.file_part


def _scenes(file: czifile.CziFile) -> list[list[Any]]:
    """List the full-resolution tiles of each scene, in the order in which they are drawn.

    czifile's own list leaves out the scenes that are not mosaics if any other scene is one.
    """
    scenes = defaultdict(list)
    for tile in sorted(file.subblock_directory, key=lambda tile: tile.mosaic_index or 0):
        scenes[dict(zip(tile.axes, tile.start, strict=True)).get("S", 0)].append(tile)
    full_resolution = []
    for _, tiles in sorted(scenes.items()):
        scales = [min(1, tile.stored_shape[-2] / tile.shape[-2]) for tile in tiles]
        finest = max(scales)
        full_resolution.append(
            [tile for tile, scale in zip(tiles, scales, strict=True) if scale == finest]
        )
    return full_resolution


def _dtype(tiles: list[Any]) -> np.dtype[Any]:
    """Find the type that holds the samples of every tile."""
    return np.result_type(*{np.dtype(tile.dtype).base for tile in tiles})


def _extent(tiles: list[Any]) -> tuple[Pixels, tuple[int, ...]]:
    """Return the lowest corner and the shape of the tiles' bounding box."""
    corner = np.min([tile.start for tile in tiles], 0)
    end = np.max([np.add(tile.start, tile.shape) for tile in tiles], 0)
    return corner, tuple((end - corner).tolist())


def _tiles_by_frame(tiles: list[Any], corner: Pixels) -> dict[Place, list[tuple[Any, Place]]]:
    """Map each frame's index, counted from `corner`, to the tiles that cover that frame.

    A tile may span several frames, so each comes with the index of this frame within the tile.
    """
    by_frame = defaultdict(list)
    for tile in tiles:
        for inner in np.ndindex(tile.shape[:-3]):
            place = (tile.start - corner)[:-3] + np.array(inner, int)
            by_frame[tuple(place.tolist())].append((tile, inner))
    return by_frame


@contextmanager
def _fetching(path: str, scene: int) -> Iterator[Fetch]:
    """Open the CZI file, and yield a function that indexes `scene`, assembling tiles on demand."""
    with czifile.CziFile(path, multifile=False) as file:
        tiles = _scenes(file)[scene]
        (corner, shape), dtype = _extent(tiles), _dtype(tiles)
        in_frame = _tiles_by_frame(tiles, corner)

        def frame(number: int) -> Pixels:
            pixels = np.zeros(shape[-3:], dtype)
            for tile, inner in in_frame[tuple(map(int, np.unravel_index(number, shape[:-3])))]:
                (top, left, _), (height, width, _) = (tile.start - corner)[-3:], tile.shape[-3:]
                pixels[top : top + height, left : left + width] = _decoded(tile)[inner]
            return pixels

        yield from_frames(shape, len(shape) - 3, frame)


def _decoded(tile: Any) -> Pixels:
    """Decode a tile's pixels, with any colours in RGB order.

    Zstandard is decoded here, because czifile lacks it and it is the usual compression of Zeiss's
    ZEN software.
    """
    if tile.compression in _DECODED_BY_CZIFILE:
        return np.asarray(tile.data_segment().data())
    packed, dtype = tile.data_segment().data(raw=True), np.dtype(tile.dtype).base
    header = packed[: packed[0]] if tile.compression == _ZSTD_WITH_HEADER else b""
    size = math.prod(tile.stored_shape) * dtype.itemsize
    ARCHIVE.check(size, "one of its tiles holds")
    values = np.frombuffer(imagecodecs.zstd_decode(packed[len(header) :], out=size), np.uint8)
    if header[1:] == _LOW_BYTES_FIRST and dtype.itemsize == 2:
        values = values.reshape(2, -1).T.ravel()
    pixels: Pixels = values.view(dtype).reshape(tile.shape)
    return pixels[..., [2, 1, 0, 3][: pixels.shape[-1]]] if pixels.shape[-1] > 1 else pixels


def _steps(root: Element) -> dict[str, tuple[Any, str]]:
    """Return each axis's step and unit from a CZI file's XML metadata."""
    distances = root.findall("Metadata/Scaling/Items/Distance")
    interval = root.findtext("Metadata/Information/Image/Dimensions/T/Positions/Interval/Increment")
    steps = {distance.get("Id", ""): (distance.findtext("Value"), "m") for distance in distances}
    return steps | {"T": (interval, "s")}


def _channels(root: Element) -> list[Channel]:
    """Read each channel's name, wavelengths and colour from a CZI file's XML, as OME attributes."""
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
