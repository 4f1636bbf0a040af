"""A multidimensional image with named axes, whose planes [C, H, W] are read one at a time."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from scotopic.data.io.formats.decode import naming_errors
from scotopic.data.io.formats.frames import Fetch, Key
from scotopic.data.io.formats.ome import ImageFields
from scotopic.data.pixels.arrays import Pixels, Shape, to_memory_dtype

Read = Callable[[int], Pixels]


class Layout(NamedTuple):
    """The arrangement of a stack's planes, without its pixels.

    `leading` gives the letter and size of each axis that enumerates planes, such as time or depth,
    and `spacing` gives the physical step along each axis.
    """

    name: str
    leading: tuple[tuple[str, int], ...]
    spacing: Mapping[str, float]
    recorded: range | None = None  # As in `Stack`.


class UnreadImage(NamedTuple):
    """A placeholder for an unreadable image in a file whose other images may be readable."""

    reason: str  # The cause and the remedy, to follow "Cannot read FILE:".


@dataclass(frozen=True)
class Stack:
    """A multidimensional image, such as a z-stack or a movie, whose planes are read on demand.

    `letters` name its axes: Z (depth), T (time), C (channels), Y (rows), X (columns), P (known to
    be none of those) or Q (unknown). `axes` name them as tifffile does, where the file is more
    specific, such as E for wavelengths. `open` gives a function that indexes the stored array.
    """

    name: str
    shape: tuple[int, ...]
    letters: str
    bits: int  # The declared depth; 0 for floats.
    open: Callable[[], AbstractContextManager[Fetch]]
    path: str = ""  # The path of its file, which may hold other stacks too.
    as_stored: bool = True  # If false, `open` gives pixels that `decode` has already converted.
    spacing: Mapping[str, float] = field(default_factory=dict)  # Z, Y and X in µm; T in seconds.
    axes: str = ""
    ome: ImageFields = field(default_factory=dict)  # OME's fields, such as Name and Channel.
    # The numbers of the planes that exist, if the file begins or ends in the middle of a volume.
    recorded: range | None = None
    # True if the axes come from an acquisition's settings, so that --axes may merge them.
    axes_inferred: bool = False

    @property
    def roles(self) -> str:
        """Return the axis `letters` with depth, time and every other plane axis replaced by Q.

        Only C, Y and X are kept, so "TZCYX" gives "QQCYX".
        """
        return "".join(letter if letter in "CYX" else "Q" for letter in self.letters)

    @property
    def leading(self) -> tuple[tuple[str, int], ...]:
        """Return the letter and size of each axis other than C, Y and X.

        These axes enumerate the planes, and the last of them changes fastest.
        """
        named = zip(self.letters, self.shape, strict=True)
        return tuple((letter, size) for letter, size in named if letter not in "CYX")

    @property
    def layout(self) -> Layout:
        """Return the stack's name, plane axes and spacing, without any access to its pixels."""
        return Layout(self.name, self.leading, self.spacing, self.recorded)

    @property
    def plane_shape(self) -> Shape:
        """Return the (C, H, W) of one plane. C is 1 if the stack has no channel axis."""
        sizes = dict(zip(self.letters, self.shape, strict=True))
        return sizes.get("C", 1), sizes["Y"], sizes["X"]

    def __len__(self) -> int:
        """Return the number of planes [C, H, W] that were recorded."""
        return len(self.recorded or ()) or math.prod(size for _, size in self.leading)

    def key(self, index: int) -> Key:
        """Return the array index that selects plane number `index` from an array of this shape."""
        if not 0 <= index < len(self):
            raise IndexError(f"{self.name} has no plane {index}")
        number = self.recorded[index] if self.recorded else index
        coordinates = iter(np.unravel_index(number, [size for _, size in self.leading]))
        return tuple(
            slice(None) if letter in "CYX" else int(next(coordinates)) for letter in self.letters
        )

    def as_plane(self, selected: Pixels) -> Pixels:
        """Rearrange one plane from the stack's own axis order to [C, H, W], without copying it.

        `selected` is the result of indexing an array of the stack's shape with `key`.
        """
        order = [letter for letter in self.letters if letter in "CYX"]
        if "C" not in order:
            selected, order = selected[None], ["C", *order]
        return selected.transpose([order.index(letter) for letter in "CYX"])

    def views(self, array: Pixels) -> Iterator[Pixels]:
        """Yield a writable view [C, H, W] of each plane in an `array` of this stack's shape."""
        return (self.as_plane(array[self.key(index)]) for index in range(len(self)))

    @contextmanager
    def reader(self) -> Iterator[Read]:
        """Open the file, and yield a function `read(index)` that returns one plane [C, H, W].

        Memory use is bounded. NaN and infinity are passed on as the file stores them.
        """
        with ExitStack() as files:
            with naming_errors(self.name):
                fetch = files.enter_context(self.open())

            def read(index: int) -> Pixels:
                key = self.key(index)
                if not self.as_stored:  # `decode` already names the file in its errors.
                    return fetch(key)
                with naming_errors(self.name):
                    return to_memory_dtype(self.as_plane(fetch(key)), self.bits)

            yield read

    def planes(self) -> Iterator[Pixels]:
        """Yield each plane [C, H, W] in order, reading one at a time."""
        with self.reader() as read:
            yield from map(read, range(len(self)))


def tiff_axes(letters: str) -> str:
    """Translate a stack's letters to tifffile's, in which positions are R."""
    return letters.replace("P", "R")


def letters_of(axes: Sequence[str]) -> str:
    """Translate tifffile's axis letters to those of a `Stack`.

    In tifffile's letters, S is a pixel's colour samples and I is an unknown axis.
    """
    channel = "S" if "S" in axes else "C"
    known = {channel: "C", "I": "Q"} | {letter: letter for letter in "ZTYXQ"}
    return "".join(known.get(letter, "P") for letter in axes)
