"""Turn an instrument's image into stacks that an OME-TIFF can hold."""

import itertools
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from scotopic.data.io.formats import ome
from scotopic.data.io.formats.frames import Fetch, Key
from scotopic.data.io.formats.grids import Grid, Place, complete_grids, stride_of
from scotopic.data.io.formats.hyperstack import Stack, UnreadImage, letters_of
from scotopic.data.io.formats.spacing import spacing_of
from scotopic.data.io.limits import ARCHIVE
from scotopic.data.pixels.arrays import Pixels, bits_of

POSITION = "R"


@dataclass(frozen=True)
class Image:
    """An image in an instrument's file, as that format's library describes it.

    `axes` are in tifffile's letters, and `open` gives a function that indexes the stored array.
    """

    axes: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    open: Callable[[], AbstractContextManager[Fetch]]
    steps: Mapping[str, tuple[Any, Any]]  # By letter, each step and its unit.
    channels: Sequence[ome.Channel] = field(default_factory=list)
    title: str = ""
    # The indices, along the first axes, of the frames that exist. None means all of them.
    recorded: Collection[Place] | None = None


def stacks_of(image: Image, path: str) -> list[Stack | UnreadImage]:
    """Divide an instrument's image into stacks that can each be written as one OME-TIFF image.

    Each stage position, and each gap-free part of an incomplete recording, becomes a stack. Axes of
    length 1 are dropped. `path` is the image's file. An image that has no rows and columns, or no
    real values, gives one `UnreadImage` instead.
    """
    subject = f"its image {image.title}".strip()
    if image.dtype.kind not in "buif":
        return [UnreadImage(f"{subject} has values of type {image.dtype}. Save real numbers.")]
    ARCHIVE.check(math.prod(image.shape) * image.dtype.itemsize, "it holds")
    image = _with_rows_and_columns(image)
    if not {*"YX"} <= {*image.axes} or 0 in image.shape:
        return [
            UnreadImage(f"{subject} has no rows and columns. Save the other images without it.")
        ]
    parts = [part for grid in _recorded_grids(image) for part in _ome_parts(image.axes, grid)]
    titles = [f"{image.title} {number + 1}".strip() for number in range(len(parts))]
    return [
        _stack(image, part, title if len(parts) > 1 else image.title, path)
        for part, title in zip(parts, titles, strict=True)
    ]


def _with_rows_and_columns(image: Image) -> Image:
    """Return `image` with another axis, such as Z or T, renamed to replace a missing Y or X axis.

    An axis of length 1 counts as missing. This makes XZ and XT scans readable as images.
    """
    for letter in "YX":
        sizes = dict(zip(image.axes, image.shape, strict=True))
        others = [other for other in "ZTEQ" if sizes.get(other, 1) > 1]
        if sizes.get(letter, 1) == 1 and others:
            before, _, after = image.axes.replace(letter, POSITION).rpartition(others[0])
            steps = {**image.steps, letter: image.steps.get(others[0], (None, None))}
            image = replace(image, axes=before + letter + after, steps=steps)
    return image


def _recorded_grids(image: Image) -> list[Grid]:
    """Divide an incomplete recording into grids of indices at which every frame exists.

    A grid lists the indices along each axis. A complete recording gives one grid of all indices.
    """
    grids: list[Grid] = [()]
    if image.recorded is not None:
        by_position: dict[Place, list[Place]] = {}
        for place in sorted(image.recorded):
            named = zip(image.axes, place, strict=False)
            position = tuple(index for letter, index in named if letter == POSITION)
            by_position.setdefault(position, []).append(place)
        is_usable = not {*"YXS"} & {*image.axes[: len(min(image.recorded))]}
        if is_usable:  # Frames that are the rows of a line scan cannot be taken apart.
            grids = [grid for places in by_position.values() for grid in complete_grids(places)]
    return [(*grid, *map(range, image.shape[len(grid) :])) for grid in grids]


def _kept_axes(axes: str, grid: Grid) -> list[int]:
    """Return the indices of the axes of `grid` that fit in one OME image, in OME's order."""
    longer = [n for n, indices in enumerate(grid) if len(indices) > 1 or axes[n] in "YX"]
    inner = [n for letter in "YXS" for n in longer if axes[n] == letter]
    kept = {*{axes[n]: n for n in longer if axes[n] in "TZC"}.values()}  # Of two Zs, the last.
    for axis in reversed(longer):
        tried = "".join(axes[n] for n in (*sorted({*kept, axis}), *inner))
        if axes[axis] != POSITION and axis not in inner and ome.can_hold(tried):
            kept.add(axis)
    return [*sorted(kept), *inner]


def _ome_parts(axes: str, grid: Grid) -> Iterator[Grid]:
    """Split `grid` into parts that each fit in one OME image.

    An axis that does not fit gives a separate part for each of its indices.
    """
    kept = _kept_axes(axes, grid)
    choices = [
        [indices] if axis in kept else [(index,) for index in indices]
        for axis, indices in enumerate(grid)
    ]
    return itertools.product(*choices)


def _stack(image: Image, grid: Grid, title: str, path: str) -> Stack:
    """Build the `Stack` for the part of `image` that `grid` selects."""
    kept = _kept_axes(image.axes, grid)
    axes = "".join(image.axes[axis] for axis in kept)
    shape, letters = tuple(len(grid[axis]) for axis in kept), letters_of(axes)
    indices = dict(zip(image.axes, grid, strict=True))
    spacing = {
        letter: step * stride
        for letter, step in spacing_of(letters, image.steps).items()
        if (stride := stride_of(indices[letter]))
    }
    channels = _channels(image, indices.get("C", [0]), axes, shape)
    fields: ome.ImageFields = {"Name": title, "Channel": channels}
    return Stack(
        path,
        shape,
        letters,
        bits_of(image.dtype),
        partial(_fetching, image, kept, grid),
        path,
        spacing=spacing,
        axes=axes,
        ome={name: value for name, value in fields.items() if value},
    )


def _channels(
    image: Image, indices: Sequence[int], axes: str, shape: tuple[int, ...]
) -> list[ome.Channel]:
    """Return the OME metadata of the channels at `indices`, or [] if the metadata does not fit.

    If OME folds another axis into C, each channel is repeated for every step of that axis.
    """
    if len(image.channels) != dict(zip(image.axes, image.shape, strict=True)).get("C", 1):
        return []
    after = axes.find("C") + 1
    repeats = shape[after] if after and axes[after] not in "TZY" else 1
    return [image.channels[index] for index in indices for _ in range(repeats)]


@contextmanager
def _fetching(image: Image, kept: list[int], grid: Grid) -> Iterator[Fetch]:
    """Open `image`, and yield a function that indexes the part that `grid` selects.

    The function's indices refer to the `kept` axes, in that order.
    """
    with image.open() as fetch_whole:

        def fetch(key: Key) -> Pixels:
            chosen = dict(zip(kept, key, strict=True))
            places = [chosen.get(axis, 0) for axis in range(len(grid))]
            sliced = [axis for axis, place in enumerate(places) if isinstance(place, slice)]
            part = fetch_whole(
                tuple(
                    place if isinstance(place, slice) else indices[place]
                    for place, indices in zip(places, grid, strict=True)
                )
            )
            for number, axis in enumerate(sliced):
                if len(grid[axis]) < image.shape[axis]:
                    part = part.take(grid[axis], number)
            return part.transpose([sliced.index(axis) for axis in kept if axis in sliced])

        yield fetch
