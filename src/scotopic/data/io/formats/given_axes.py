"""Apply `--axes` to a stack whose file names axes of its own."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from scotopic.data.io.formats.frames import Fetch, Key
from scotopic.data.io.formats.hyperstack import Stack, letters_of, tiff_axes
from scotopic.data.pixels.arrays import Pixels
from scotopic.data.pixels.axes import axes_mismatch_error


def with_given_axes(stack: Stack, axes: str) -> Stack:
    """Return `stack` with its axes renamed to the user's `axes`. Rows and columns are unchanged.

    `axes` have either a letter for every axis, or a letter for every axis that enumerates planes.
    They may also name axes of length 1, which readers drop. A single picture is left as it is,
    unless `axes` have a letter for each of its axes.
    """
    fits = len(axes) == len(stack.letters) and axes.index("YX") == stack.letters.find("YX")
    if fits and not stack.recorded:
        return _renamed(stack, axes)
    plane_letters = [letter for letter in axes if letter not in "CYX"]
    if stack.axes_inferred and len(plane_letters) == 1 < len(stack.leading):
        stack = as_plane_sequence(stack)
    if len(plane_letters) == len(stack.leading):
        names = iter(plane_letters)
        letters = (letter if letter in "CYX" else next(names) for letter in stack.letters)
        return _renamed(stack, "".join(letters))
    remaining = iter(plane_letters)
    if plane_letters and not all(letter in remaining for letter, size in stack.leading if size > 1):
        raise axes_mismatch_error(stack.shape, axes)
    return stack


def as_plane_sequence(stack: Stack) -> Stack:
    """Return `stack` with all axes other than C, Y and X flattened into one unnamed axis, Q."""

    @contextmanager
    def fetching() -> Iterator[Fetch]:
        with stack.open() as fetch:

            def fetch_plane(key: Key) -> Pixels:
                assert isinstance(key[0], int)
                return fetch(stack.key(key[0]))

            yield fetch_plane

    kept = [axis for axis, letter in enumerate(stack.letters) if letter in "CYX"]
    letters = "Q" + "".join(stack.letters[axis] for axis in kept)
    shape = (len(stack), *(stack.shape[axis] for axis in kept))
    spacing = {letter: step for letter, step in stack.spacing.items() if letter in "YX"}
    sequence = replace(stack, shape=shape, letters=letters, axes=letters, spacing=spacing)
    return replace(sequence, open=fetching, recorded=None)


def _renamed(stack: Stack, letters: str) -> Stack:
    """Return `stack` with the axis names `letters`, dropping metadata that does not fit them."""
    if letters == stack.letters:
        return stack
    # The file's more specific letter for an axis, such as S for colour samples, is kept if it still
    # applies.
    file_axes = stack.axes or tiff_axes(stack.letters)
    choices = zip(file_axes, letters_of(file_axes), letters, strict=True)
    axes = "".join(specific if old == new else tiff_axes(new) for specific, old, new in choices)
    same_channels = letters.find("C") == stack.letters.find("C")
    return replace(
        stack,
        letters=letters,
        axes=axes if letters_of(axes) == letters else tiff_axes(letters),
        spacing={letter: step for letter, step in stack.spacing.items() if letter in letters},
        ome={
            name: value for name, value in stack.ome.items() if same_channels or name != "Channel"
        },
    )
