"""An image with named axes, whose planes [C, H, W] are read one at a time."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from scotopic.data.io.formats.decode import naming_errors
from scotopic.data.io.formats.frames import Fetch, Key
from scotopic.data.io.formats.ome import ImageFields
from scotopic.data.pixels.arrays import Pixels, Shape, held

Read = Callable[[int], Pixels]


class Layout(NamedTuple):
    """How a stack's planes lie beside each other."""

    name: str
    leading: tuple[tuple[str, int], ...]
    spacing: Mapping[str, float]
    recorded: range | None = None  # As in `Stack`.


class UnreadImage(NamedTuple):
    """An image that cannot be read, in a file whose other images may be."""

    reason: str  # The cause and the remedy, to follow "Cannot read FILE:".


@dataclass(frozen=True)
class Stack:
    """`letters` name its axes: Z, T, C, Y, X, P (known to be none of those) or Q (unknown).

    `axes` name them as tifffile does, where the file has a finer word, such as E for wavelengths.
    """

    name: str
    shape: tuple[int, ...]
    letters: str
    bits: int  # The declared depth; 0 for floats.
    open: Callable[[], AbstractContextManager[Fetch]]
    path: str = ""  # Of its file, which may hold other stacks too.
    as_stored: bool = True  # Otherwise it is held as `decode` gives it.
    spacing: Mapping[str, float] = field(default_factory=dict)  # Z, Y and X in µm; T in seconds.
    axes: str = ""
    ome: ImageFields = field(default_factory=dict)  # OME's fields, such as Name and Channel.
    # The numbers of the planes that exist, if the file begins or ends in the middle of a volume.
    recorded: range | None = None
    axes_inferred: bool = False  # They come from an acquisition's settings, and may be merged.

    @property
    def roles(self) -> str:
        """The letters, with Q for each axis that numbers planes."""
        return "".join(letter if letter in "CYX" else "Q" for letter in self.letters)

    @property
    def leading(self) -> tuple[tuple[str, int], ...]:
        """The letter and size of each axis that numbers planes. The last one changes fastest."""
        named = zip(self.letters, self.shape, strict=True)
        return tuple((letter, size) for letter, size in named if letter not in "CYX")

    @property
    def layout(self) -> Layout:
        return Layout(self.name, self.leading, self.spacing, self.recorded)

    @property
    def plane_shape(self) -> Shape:
        sizes = dict(zip(self.letters, self.shape, strict=True))
        return sizes.get("C", 1), sizes["Y"], sizes["X"]

    def __len__(self) -> int:
        return len(self.recorded or ()) or math.prod(size for _, size in self.leading)

    def key(self, index: int) -> Key:
        """What selects a plane from an array of this shape."""
        if not 0 <= index < len(self):
            raise IndexError(f"{self.name} has no plane {index}")
        number = self.recorded[index] if self.recorded else index
        place = iter(np.unravel_index(number, [size for _, size in self.leading]))
        return tuple(slice(None) if one in "CYX" else int(next(place)) for one in self.letters)

    def as_plane(self, selected: Pixels) -> Pixels:
        """A view [C, H, W] of what a key selects."""
        order = [letter for letter in self.letters if letter in "CYX"]
        if "C" not in order:
            selected, order = selected[None], ["C", *order]
        return selected.transpose([order.index(letter) for letter in "CYX"])

    def views(self, array: Pixels) -> Iterator[Pixels]:
        """Each plane of an array of this shape. Writing to one changes the array."""
        return (self.as_plane(array[self.key(index)]) for index in range(len(self)))

    @contextmanager
    def reader(self) -> Iterator[Read]:
        """Give `read(index)`, which reads any plane in bounded memory.

        NaN and infinity are passed on as the file stores them.
        """
        with ExitStack() as files:
            with naming_errors(self.name):
                fetch = files.enter_context(self.open())

            def read(index: int) -> Pixels:
                key = self.key(index)
                if not self.as_stored:  # `decode` names the file itself.
                    return fetch(key)
                with naming_errors(self.name):
                    return held(self.as_plane(fetch(key)), self.bits)

            yield read

    def planes(self) -> Iterator[Pixels]:
        with self.reader() as read:
            yield from map(read, range(len(self)))


def tiff_axes(letters: str) -> str:
    """Translate a stack's letters to tifffile's, in which positions are R."""
    return letters.replace("P", "R")


def letters_of(axes: Sequence[str]) -> str:
    """From tifffile's, in which S is a pixel's samples and I is unknown."""
    channel = "S" if "S" in axes else "C"
    known = {channel: "C", "I": "Q"} | {letter: letter for letter in "ZTYXQ"}
    return "".join(known.get(letter, "P") for letter in axes)
