"""Decoded planes of any sizes, end to end in one array that may be mapped from the cache."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from scotopic.data.context import LoadContext
from scotopic.data.io import cache
from scotopic.data.io.formats.stacks import Layout, Stack
from scotopic.data.io.images import stamp
from scotopic.data.io.store import FACTS, digest_of, facts_of
from scotopic.data.pixels.arrays import Pixels, held_type, to_unit, widened
from scotopic.data.pixels.white_level import stack_values
from scotopic.errors import InputError


class UnreadableError(Exception):
    def __init__(self, reasons: dict[int, str]) -> None:
        self.reasons = reasons  # By the stack's place.


@dataclass(frozen=True)
class Planes:
    values: Pixels
    shapes: NDArray[Any]  # [N, 3]
    starts: NDArray[Any]  # [N + 1]
    bits: NDArray[Any]  # [N]
    names: Sequence[str]
    facts: NDArray[Any]  # FACTS [N]. A plane has the `values` of its whole stack.
    stacks: Sequence[Layout]
    owners: NDArray[np.intp]  # [N]: each plane's stack. A stack's planes lie together, in order.
    gains: NDArray[Any] | None = None  # [N], which bring files of other types to the usual units.

    def __getitem__(self, row: int) -> Pixels:
        return self.part(row, 0, 0, int(self.shapes[row].max()))

    def part(self, row: int, top: int, left: int, side: int) -> Pixels:
        plane = self.values[self.starts[row] : self.starts[row + 1]].reshape(self.shapes[row])
        plane = plane[:, top : top + side, left : left + side]
        return plane if self.gains is None else (to_unit(plane) * self.gains[row]).numpy()

    def in_units_of(self, white: float, whites: NDArray[Any]) -> Self:
        """`whites` [N] are the planes' own."""
        return self if np.allclose(whites, white, 1e-6, 0) else replace(self, gains=white / whites)


def _stamp(path: str) -> tuple[Any, ...]:
    """A folder's own stamp does not change with the files in it."""
    inner = sorted(Path(path).rglob("*")) if path and Path(path).is_dir() else ()
    return (*stamp(path), *map(stamp, inner))


def decoded(stacks: Sequence[Stack], slot: str, context: LoadContext) -> Planes:
    """`slot` names this list in the cache. Raises `UnreadableError` with all that fail."""
    counts = list(map(len, stacks))
    shapes = np.repeat([stack.plane_shape for stack in stacks], counts, 0)
    starts = np.concatenate([[0], shapes.prod(1).cumsum()])
    dtype = np.result_type(*{held_type(stack.bits) for stack in stacks})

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
        (values,) = cache.kept(key, forms, blocks, f"{len(shapes):,} decoded images")
    else:
        (values,) = cache.gathered(forms, blocks())
    names = [
        stack.name + f", plane {plane}" * (len(stack) > 1)
        for stack in stacks
        for plane in range(len(stack))
    ]
    planes, facts = iter(np.split(values, starts[1:-1])), []
    for stack in stacks:
        own = list(islice(planes, len(stack)))
        whole = stack_values(own, stack.bits)[0]
        for plane in own:
            identity = digest_of(to_unit(plane).numpy())  # The same beside files of any type.
            facts.append(
                (True, digest_of(plane), *np.ravel(facts_of(plane[None])), identity, whole)
            )
    bits = np.repeat([stack.bits for stack in stacks], counts)
    layouts, owners = [stack.layout for stack in stacks], np.repeat(np.arange(len(stacks)), counts)
    return Planes(values, shapes, starts, bits, names, np.array(facts, FACTS), layouts, owners)
