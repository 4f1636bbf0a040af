"""Leica's LIF files."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import liffile
import numpy as np

from scotopic.data.io.formats.frames import Fetch, from_frames
from scotopic.data.io.formats.hyperstack import Stack
from scotopic.data.io.formats.instruments.images import POSITION, Image, stacks_of
from scotopic.data.io.formats.ome import channel_fields
from scotopic.data.pixels.arrays import Pixels
from scotopic.errors import some

log = logging.getLogger(__name__)

_AXES = {"λ": "E", "Λ": "E", "M": POSITION} | {letter: letter for letter in "TZCYXSA"}
_COLOURS = {
    "red": (255, 0, 0),
    "green": (0, 255, 0),
    "blue": (0, 0, 255),
    "cyan": (0, 255, 255),
    "magenta": (255, 0, 255),
    "yellow": (255, 255, 0),
    "gray": (255, 255, 255),
}


def stacks_in(path: str, _: str | None) -> list[Stack]:
    stacks, others = [], []
    with liffile.LifFile(path) as file:
        for number, image in enumerate(file.images):
            if not isinstance(image, liffile.LifImage) or not {*"YX"} <= {*image.dims}:
                others.append(image.name)
                continue
            if image.memory_block.size < image.nbytes:
                raise ValueError(f"pixels of its image {image.name} are missing")
            stacks += stacks_of(_image(image, path, number), path)
    if others:
        log.warning("Left out of %s, since they are no images in Y and X: %s.", path, some(others))
    return stacks


def _image(image: liffile.LifImage, path: str, number: int) -> Image:
    steps = {
        name: (places[1] - places[0], "s" if name == "T" else "m")
        for name, places in image.coords.items()
        if name in "TZYX" and len(places) > 1
    }
    described = image.xml_element.findall("./Data/Image/ImageDescription/Channels/*")
    colours = (_COLOURS.get(one.get("LUTName", "").lower()) for one in described)
    channels = [channel_fields(None, colour) for colour in colours]
    axes = "".join(_AXES.get(name, "Q") for name in image.dims)
    opener = partial(_fetching, path, number)
    return Image(axes, image.shape, image.dtype, opener, steps, channels, image.path)


@contextmanager
def _fetching(path: str, number: int) -> Iterator[Fetch]:
    with liffile.LifFile(path) as file:
        image = file.images[number]
        assert isinstance(image, liffile.LifImage)
        outer = image.ndim - len(image.frames.frame_sizes)

        def frame(index: int) -> Pixels:
            place = map(int, np.unravel_index(index, image.shape[:outer]))
            return image.frame(out=None, **dict(zip(image.dims, place, strict=False)))

        yield from_frames(image.shape, outer, frame)
