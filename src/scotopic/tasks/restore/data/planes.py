"""Store decoded planes of any sizes end to end in one array, which may be memory-mapped."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from scotopic.data.context import LoadContext
from scotopic.data.io import cache
from scotopic.data.io.formats.stacks import Layout, Stack
from scotopic.data.io.images import stamp
from scotopic.data.io.store import FACTS, digest_of, facts_of
from scotopic.data.pixels.arrays import Pixels, finite_values, memory_dtype, to_unit, widened
from scotopic.data.pixels.white_level import stack_values
from scotopic.errors import InputError

# The fraction of a crop that may be unmeasured, and the number of positions tried to find such a
# crop.
_TOLERATED_UNMEASURED, _CORNERS_TRIED = 0.25, 32
_EVEN_STEPS = np.array([0.7549, 0.5698])  # Their multiples cover the unit square evenly.


class Masks(Protocol):
    """The interface for finding and filling unmeasured pixels.

    It is implemented in `masks.py`, which needs torch.
    """

    def crop(self, row: int, plane: Pixels, rows: slice, columns: slice) -> NDArray[np.bool_]:
        """Return the mask of unmeasured pixels in a crop of `plane`, whose index is `row`."""

    def filled(self, crop: Pixels, mask: NDArray[np.bool_]) -> Pixels:
        """Return `crop` with the pixels under `mask` filled from measured ones nearby."""


class UnreadableError(Exception):
    """The error raised when some stacks cannot be decoded. It holds the reason for each."""

    def __init__(self, reasons: dict[int, str]) -> None:
        self.reasons = reasons  # Keyed by the stack's index in the list that was decoded.


@dataclass(frozen=True)
class Planes:
    """The N decoded planes of a list of stacks, stored end to end in one flat array.

    A plane's index is called its `row`, and indexing with it returns the whole plane [C, H, W].
    """

    values: Pixels
    shapes: NDArray[Any]  # [N, 3]: each plane's channels, height and width.
    starts: NDArray[Any]  # [N + 1]: where each plane starts in `values`.
    bits: NDArray[Any]  # [N]: the bit depth of each plane's file, or 0 for floats.
    names: Sequence[str]
    # [N] records of type `FACTS`: each plane's hash and statistics. Their field "values" describes
    # the plane's whole stack.
    facts: NDArray[Any]
    stacks: Sequence[Layout]
    # [N]: the index of each plane's stack. A stack's planes lie together, in order.
    owners: NDArray[np.intp]
    # [N]: factors that bring files with another white level to the common units.
    gains: NDArray[Any] | None = None
    finite: bool = True  # Whether `values` are free of NaN and infinity.
    masks: Masks | None = None  # If set, the pixels without a measurement are filled.

    def __getitem__(self, row: int) -> Pixels:
        return self.part(row, 0, 0, int(self.shapes[row].max()))

    def part(self, row: int, top: int, left: int, side: int) -> Pixels:
        """Crop plane `row` at `top`, `left` to at most `side` pixels each way, as [C, H, W].

        Unmeasured pixels are filled if `masks` is set. The result never holds NaN.
        """
        plane = self._stored(row)[:, top : top + side, left : left + side]
        if self.masks is not None:
            plane = self.masks.filled(plane, self.unmeasured(row, top, left, side))
        elif not self.finite:
            plane = np.nan_to_num(plane, nan=0, posinf=0, neginf=0)
        return plane if self.gains is None else (to_unit(plane) * self.gains[row]).numpy()

    def unmeasured(
        self, row: int, top: int = 0, left: int = 0, side: int | None = None
    ) -> NDArray[np.bool_]:
        """Mark the pixels that `part` fills in this crop, or by default in the whole plane.

        The result is a boolean array [C, H, W]. It is all False unless `masks` is set.
        """
        plane = self._stored(row)
        side = side or max(plane.shape)
        rows, columns = slice(top, top + side), slice(left, left + side)
        if self.masks is None:
            return np.zeros(plane[:, rows, columns].shape, bool)
        return self.masks.crop(row, plane, rows, columns)

    def measured_corner(self, row: int, side: int, corner: Sequence[int]) -> tuple[int, int]:
        """Return the top and left of a crop of plane `row` in which most pixels are measured.

        This is `corner`, unless too much of the crop there is unmeasured. Then other positions are
        tried, and the best is returned. The crop has `side` pixels each way.
        """
        room = np.maximum(0, self.shapes[row, 1:] - side)
        top, left = corner
        best = top, left
        if self.masks is None or not room.any():
            return best
        least = np.inf
        for _ in range(_CORNERS_TRIED):
            if (share := self.unmeasured(row, top, left, side).mean()) < least:
                best, least = (top, left), share
            if least <= _TOLERATED_UNMEASURED:
                break
            moved = np.array([top, left]) + np.ceil(_EVEN_STEPS * room).astype(int)
            top, left = (moved % (room + 1)).tolist()
        return best

    def _stored(self, row: int) -> Pixels:
        """Return plane `row` as it was decoded, without filling or scaling."""
        return self.values[self.starts[row] : self.starts[row + 1]].reshape(self.shapes[row])

    def in_units_of(self, white: float, whites: NDArray[Any]) -> Self:
        """Return these planes scaled from their own white levels `whites` [N] to `white`."""
        return self if np.allclose(whites, white, 1e-6, 0) else replace(self, gains=white / whites)


def _stamp(path: str) -> tuple[Any, ...]:
    """Return a value that changes whenever the file or folder at `path` changes.

    The files in a folder are included, because the folder's own stamp does not change with them.
    """
    inner = sorted(Path(path).rglob("*")) if path and Path(path).is_dir() else ()
    return (*stamp(path), *map(stamp, inner))


def decode_planes(
    stacks: Sequence[Stack], slot: str, context: LoadContext, *, allow_nan: bool = False
) -> Planes:
    """Decode all planes of `stacks`, and return them with their hashes and statistics.

    Data that is too large for memory is kept in the disk cache under the name `slot`. If any stacks
    cannot be read, one `UnreadableError` names them all. NaN and infinity count as unreadable
    unless `allow_nan` is true.
    """
    counts = list(map(len, stacks))
    shapes = np.repeat([stack.plane_shape for stack in stacks], counts, 0)
    starts = np.concatenate([[0], shapes.prod(1).cumsum()])
    dtype = np.result_type(*{memory_dtype(stack.bits) for stack in stacks})

    def blocks() -> Iterator[cache.Arrays]:
        reasons = {}
        with context.bar() as bar:
            for place, stack in enumerate(bar.track(stacks, description="reading images")):
                try:
                    yield from ([widened(plane, dtype).ravel()] for plane in stack.planes())
                except InputError as error:
                    reasons[place] = str(error)
        if reasons:
            raise UnreadableError(reasons)

    forms, stamps = [((int(starts[-1]),), dtype)], [_stamp(stack.path) for stack in stacks]
    if cache.size_of(forms) > cache.FITS_IN_MEMORY and all(stamps):
        described = [
            (stack.name, stack.ome.get("Name"), stack.roles, version)
            for stack, version in zip(stacks, stamps, strict=True)
        ]
        signature = hashlib.sha256(ascii(described).encode()).hexdigest()
        key = cache.Key(slot, signature, [stack.path for stack in stacks])
        (values,) = cache.cached_arrays(key, forms, blocks, f"{len(shapes):,} decoded images")
    else:
        (values,) = cache.assemble_in_memory(forms, blocks())
    names = [
        f"{stack.name}, plane {plane}" if len(stack) > 1 else stack.name
        for stack in stacks
        for plane in range(len(stack))
    ]
    planes, facts = iter(np.split(values, starts[1:-1])), []
    not_finite = {}
    for place, stack in enumerate(stacks):
        stack_planes = list(islice(planes, len(stack)))
        stack_statistics = stack_values(stack_planes, stack.bits)[0]
        for plane in stack_planes:
            # Unlike the digest, this does not depend on the types of the other files.
            identity = digest_of(to_unit(plane).numpy())
            finite = finite_values(plane)
            if finite.size < plane.size or not np.isfinite(plane[0]):
                not_finite[place] = f"{stack.name} holds NaN or infinity. Replace those values."
            facts.append(
                (
                    True,
                    digest_of(plane),
                    *np.ravel(facts_of(finite[None])),
                    identity,
                    stack_statistics,
                )
            )
    if not_finite and not allow_nan:
        raise UnreadableError(not_finite)
    bits = np.repeat([stack.bits for stack in stacks], counts)
    layouts, owners = [stack.layout for stack in stacks], np.repeat(np.arange(len(stacks)), counts)
    table = np.array(facts, FACTS)
    return Planes(
        values, shapes, starts, bits, names, table, layouts, owners, finite=not not_finite
    )
