"""An instrument's image as stacks that an OME-TIFF can hold."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from scotopic.data.io.formats.frames import Fetch, Key
from scotopic.data.io.formats.hyperstack import Stack, letters_of
from scotopic.data.io.formats.ome import Channel, ImageFields
from scotopic.data.io.formats.spacing import spacing_of
from scotopic.data.io.limits import ARCHIVE
from scotopic.data.pixels.arrays import Pixels, bits_of

POSITION = "R"


@dataclass(frozen=True)
class Image:
    """As its library reads it. `axes` are in tifffile's letters."""

    axes: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    open: Callable[[], AbstractContextManager[Fetch]]
    steps: Mapping[str, tuple[Any, Any]]  # By letter, each step and its unit.
    channels: Sequence[Channel] = field(default_factory=list)
    title: str = ""


def stacks_of(image: Image, path: str) -> list[Stack]:
    """Make a stack for each position in the image. Axes of length 1 are dropped."""
    ARCHIVE.check(math.prod(image.shape) * image.dtype.itemsize, "it holds")
    kept = _kept_axes(image)
    axes = "".join(image.axes[axis] for axis in kept)
    shape, letters = tuple(image.shape[axis] for axis in kept), letters_of(axes)
    others = [1 if axis in kept else size for axis, size in enumerate(image.shape)]
    stacks = []
    for number, place in enumerate(np.ndindex(*others)):
        title = f"{image.title} {number + 1}".strip() if math.prod(others) > 1 else image.title
        fields: ImageFields = {"Name": title, "Channel": _channels(image, axes, shape)}
        stack = Stack(
            path,
            shape,
            letters,
            bits_of(image.dtype),
            partial(_fetching, image, kept, place),
            path,
            spacing=spacing_of(letters, image.steps),
            axes=axes,
            ome={name: value for name, value in fields.items() if value},
        )
        stacks.append(stack)
    return stacks


def _kept_axes(image: Image) -> list[int]:
    """OME has only T, Z and C. Another axis is folded into the one before it, or an unused one."""
    longer = [n for n, size in enumerate(image.shape) if size > 1 or image.axes[n] in "YX"]
    inner = [n for letter in "YXS" for n in longer if image.axes[n] == letter]
    outer = [n for n in longer if n not in inner and image.axes[n] != POSITION]
    letters = "".join(image.axes[n] for n in outer)
    spare = bool({*"TZC"} - {*letters})
    fits = (
        letter in "TZC" or (letters[place - 1] in "TZC" if place else spare)
        for place, letter in enumerate(letters)
    )
    return [n for n, fit in zip(outer, fits, strict=True) if fit] + inner


def _channels(image: Image, axes: str, shape: tuple[int, ...]) -> list[Channel]:
    """List the stack's channels. An axis that is folded into C repeats each of them."""
    sizes, after = dict(zip(axes, shape, strict=True)), axes.find("C") + 1
    if len(image.channels) != sizes.get("C", 1):
        return []
    repeats = shape[after] if after and axes[after] not in "TZY" else 1
    return [channel for channel in image.channels for _ in range(repeats)]


@contextmanager
def _fetching(image: Image, kept: list[int], place: tuple[int, ...]) -> Iterator[Fetch]:
    with image.open() as whole:

        def fetch(key: Key) -> Pixels:
            chosen = dict(zip(kept, key, strict=True))
            left = [axis for axis in kept if isinstance(chosen[axis], slice)]
            part = whole(tuple(chosen.get(axis, at) for axis, at in enumerate(place)))
            return part.transpose([sorted(left).index(axis) for axis in left])

        yield fetch
