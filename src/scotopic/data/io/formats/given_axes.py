"""Apply `--axes` to a stack whose file names axes of its own."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from scotopic.data.io.formats.frames import Fetch, Key
from scotopic.data.io.formats.hyperstack import Stack, letters_of, tiff_axes
from scotopic.data.pixels.arrays import Pixels
from scotopic.data.pixels.axes import wrong_count


def with_given_axes(stack: Stack, axes: str) -> Stack:
    """Rename the stack's axes. Its rows and columns stay what they are.

    `axes` either have a letter for each axis, or one for each axis that numbers planes.
    They may also name axes of length 1, which readers drop. A single picture is left as it is,
    unless `axes` have a letter for each of its axes.
    """
    fits = len(axes) == len(stack.letters) and axes.index("YX") == stack.letters.find("YX")
    if fits and not stack.recorded:
        return _renamed(stack, axes)
    given = [letter for letter in axes if letter not in "CYX"]
    if stack.axes_inferred and len(given) == 1 < len(stack.leading):
        stack = as_plane_sequence(stack)
    if len(given) == len(stack.leading):
        names = iter(given)
        letters = (letter if letter in "CYX" else next(names) for letter in stack.letters)
        return _renamed(stack, "".join(letters))
    remaining = iter(given)
    if given and not all(letter in remaining for letter, size in stack.leading if size > 1):
        raise wrong_count(stack.shape, axes)
    return stack


def as_plane_sequence(stack: Stack) -> Stack:
    """Replace the axes that number the planes by one axis of no known meaning."""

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
    if letters == stack.letters:
        return stack
    # The file's finer word for an axis, such as S for colour samples, stays if it still applies.
    own = stack.axes or tiff_axes(stack.letters)
    choices = zip(own, letters_of(own), letters, strict=True)
    axes = "".join(finer if old == new else tiff_axes(new) for finer, old, new in choices)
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
