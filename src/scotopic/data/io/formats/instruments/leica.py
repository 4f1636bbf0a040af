"""Read Leica's LIF files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

import liffile
import numpy as np

from scotopic.data.io.formats.frames import Fetch, Key
from scotopic.data.io.formats.hyperstack import Stack, UnreadImage
from scotopic.data.io.formats.instruments.images import POSITION, Image, stacks_of
from scotopic.data.io.formats.instruments.request import Request
from scotopic.data.io.formats.ome import channel_fields
from scotopic.data.pixels.arrays import Pixels

_DESCRIPTION = "./Data/Image/ImageDescription"
_AXES = {1: "X", 2: "Y", 3: "Z", 4: "T", 5: "E", 6: "A", 9: "E", 10: POSITION}  # By DimID.
_RGB_TAGS = ["1", "2", "3"]  # The ChannelTag of a colour camera's red, green and blue.
_COLOURS = {
    "red": (255, 0, 0),
    "green": (0, 255, 0),
    "blue": (0, 0, 255),
    "cyan": (0, 255, 255),
    "magenta": (255, 0, 255),
    "yellow": (255, 255, 0),
    "gray": (255, 255, 255),
}


class _Axis(NamedTuple):
    """One axis of a LIF series, with its stride in the file and its physical step."""

    letter: str
    size: int
    stride: int  # In bytes.
    step: float = 0


def stacks_in(path: str, _: Request) -> list[Stack | UnreadImage]:
    """List the stacks of every series in a LIF file, and an `UnreadImage` for each that fails."""
    stacks: list[Stack | UnreadImage] = []
    with liffile.LifFile(path) as file:
        # liffile lists only the last of the series that share a name.
        titles = {image.xml_element: image.path for image in file.images}
        for element in file.xml_element.iter("Element"):
            title = titles.get(element, element.get("Name", ""))
            if element.find("./Data/SingleMoleculeDetection[@IsImage='true']") is not None:
                reason = f"its series {title} holds raw lifetime data. Export that as TIFF."
                stacks.append(UnreadImage(reason))
            elif element.find(_DESCRIPTION) is not None:
                try:
                    image = _image(liffile.LifImage(file, element, title), path)
                except (ValueError, LookupError) as error:
                    reason = f"its series {title} is damaged or cut short, or not supported"
                    stacks.append(UnreadImage(f"{reason} ({error}). Export that as TIFF."))
                else:
                    stacks += stacks_of(image, path)
    return stacks


def _image(series: liffile.LifImage, path: str) -> Image:
    """Describe a LIF series as an `Image` whose pixels are read by the strides that it declares.

    liffile's own frames are not used, because they ignore row padding and channels that alternate
    row by row.
    """
    dtype, block = series.dtype, series.memory_block
    channels = sorted(series.xml_element.findall(f"{_DESCRIPTION}/Channels/*"), key=_bytes_inc)
    dimensions = series.xml_element.findall(f"{_DESCRIPTION}/Dimensions/*")
    axes = [axis for axis in map(_axis, dimensions) if axis.size != 1]
    axes += _channel_axes(channels)
    axes.sort(key=lambda axis: -abs(axis.stride))
    shape, strides = tuple(axis.size for axis in axes), [axis.stride for axis in axes]
    is_bgr = any(axis.letter == "S" and axis.stride < 0 for axis in axes)
    start = _bytes_inc(channels[2 if is_bgr else 0])
    end = start + sum((axis.size - 1) * max(axis.stride, 0) for axis in axes) + dtype.itemsize
    if end > block.size or block.offset + block.size > Path(path).stat().st_size:
        raise ValueError("pixels are missing")

    @contextmanager
    def fetching() -> Iterator[Fetch]:
        def fetch(key: Key) -> Pixels:  # Each plane is mapped anew, so that none stays resident.
            stored = np.memmap(path, mode="r", offset=block.offset, shape=block.size)
            return np.array(np.ndarray(shape, dtype, stored, start, strides)[key])

        yield fetch

    letters = "".join(axis.letter for axis in axes)
    steps: dict[str, tuple[Any, str]] = {
        axis.letter: (axis.step, "s" if axis.letter == "T" else "m")
        for axis in axes
        if axis.letter in "TZYX"
    }
    colours = (_COLOURS.get(channel.get("LUTName", "").lower()) for channel in channels)
    fields = [channel_fields(None, colour) for colour in colours]
    return Image(letters, shape, dtype, fetching, steps, fields, series.path)


def _bytes_inc(description: Element) -> int:
    """Return the attribute BytesInc: a channel's offset or a dimension's stride, in bytes."""
    return int(description.attrib["BytesInc"])


def _axis(dimension: Element) -> _Axis:
    """Parse the XML description of a dimension into its letter, size, byte stride and step."""
    size = int(dimension.attrib["NumberOfElements"])
    step = float(dimension.get("Length", 0)) / max(1, size - 1)
    return _Axis(_AXES.get(int(dimension.attrib["DimID"]), "Q"), size, _bytes_inc(dimension), step)


def _channel_axes(channels: list[Element]) -> list[_Axis]:
    """Describe the channels as an axis C, and a colour camera's samples as an axis S.

    `channels` are in their stored order. S runs from red to blue, so its stride may be negative.
    """
    offsets = np.array([_bytes_inc(channel) for channel in channels])
    tags = [channel.get("ChannelTag", "") for channel in channels[:3]]
    axes = []
    if tags in (_RGB_TAGS, _RGB_TAGS[::-1]) and len(channels) % 3 == 0:
        direction = 1 if tags == _RGB_TAGS else -1
        axes.append(_Axis("S", 3, direction * _even_stride(offsets.reshape(-1, 3))))
        offsets = offsets[::3]
    if len(offsets) > 1:
        axes.append(_Axis("C", len(offsets), _even_stride(offsets)))
    return axes


def _even_stride(offsets: Pixels) -> int:
    """Return the constant distance between `offsets`. Raise `ValueError` if it varies or is 0."""
    stride, *others = np.unique(np.diff(offsets)).tolist()
    if others or not stride:
        raise ValueError("its channels are not evenly spaced")
    return int(stride)
