"""Inputs and their targets, ready to be cut into patches or scored whole."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, takewhile
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from scotopic.data.datasets.dataset import Columns, chunk_size
from scotopic.data.deferred import torch
from scotopic.data.io.store import ids_of
from scotopic.data.pixels.arrays import Pixels, to_unit
from scotopic.data.pixels.thumbnails import previews
from scotopic.data.pixels.thumbnails import thumbnail_tensor as thumbnails
from scotopic.data.pixels.white_level import Levels
from scotopic.tasks.restore.data.planes import Planes
from scotopic.tasks.restore.windows import line_of, window

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True, eq=False)
class Pairs:
    """N of the planes' `rows`. Clean images are their own targets."""

    inputs: Planes
    targets: Planes
    rows: NDArray[np.intp]
    columns: Columns
    levels: tuple[Levels, Levels] = (Levels(), Levels())  # Of inputs and targets.
    black: float = 0  # Of the inputs, with white at 1.
    depth: int = 1  # Of a window of neighbouring planes.
    axis: str = ""  # The stacks' axis along which it lies.
    around: NDArray[np.intp] | None = None  # The rows that may be neighbours, if not `rows` alone.

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def classes(self) -> tuple[str, ...]:
        """To splitting and grouping, all images are of one class."""
        return ("all",)

    @property
    def labels(self) -> Tensor:
        return torch.zeros(len(self), dtype=torch.long)

    @property
    def origin(self) -> object:
        return self.inputs.facts

    @property
    def paired(self) -> bool:
        return self.targets is not self.inputs

    @property
    def sides(self) -> tuple[Planes, Planes]:
        return self.inputs, self.targets

    @property
    def shapes(self) -> NDArray[Any]:
        """[N, 3]"""
        return self.inputs.shapes[self.rows]

    @property
    def shape(self) -> tuple[int, int, int]:
        """The median one."""
        channels, height, width = np.median(self.shapes, 0).round().astype(int).tolist()
        return channels, height, width

    @property
    def facts(self) -> NDArray[Any]:
        """Of the targets."""
        return self.targets.facts[self.rows]

    @property
    def ids(self) -> NDArray[np.uint64]:
        return ids_of(self.both_facts())

    def paths(self) -> list[str]:
        names = list(map(self.name, range(len(self))))
        return names if os.path.isfile(names[0]) else []  # noqa: PTH113

    def thumbnails(self) -> Tensor:
        """Of the targets."""
        unfilled = replace(self.targets, masks=None)
        planes = (unfilled[row][None] for row in self.rows)
        return torch.cat([thumbnails(plane, square=True) for plane in planes])

    def previews(self, ids: NDArray[np.intp]) -> NDArray[np.float32]:
        """Return small square versions of some of the targets."""
        unfilled = replace(self.targets, masks=None)
        return np.concatenate([previews(unfilled[row][None]) for row in self.rows[ids]])

    def with_levels(self, levels: Sequence[Levels], whites: Sequence[NDArray[Any]]) -> Self:
        """Each is given for the inputs, and if there are targets for them too."""
        sides = [
            side.in_units_of(one.white, own)
            for side, one, own in zip(self.sides, levels, whites, strict=False)
        ]
        return replace(self, inputs=sides[0], targets=sides[-1], levels=(levels[0], levels[-1]))

    def lit(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The part of `inputs` that corruptions take, in 0..1; and the rest, to add back."""
        light = (inputs - self.black).clamp(0, 1)
        return light, inputs - light

    def both_facts(self) -> NDArray[Any]:
        """[N, 2]: of inputs and targets."""
        return np.column_stack([side.facts[self.rows] for side in self.sides])

    def name(self, index: int) -> str:
        return self.inputs.names[int(self.rows[index])]

    def names(self, chosen: NDArray[np.bool_]) -> list[str]:
        return [self.inputs.names[row] for row in np.sort(self.rows[chosen]).tolist()]

    def pixels(self, index: int) -> tuple[Pixels, Pixels]:
        return self.inputs[self.rows[index]], self.targets[self.rows[index]]

    def images(self, ids: Tensor, longest: int | None = None) -> tuple[Tensor, Tensor]:
        """Inputs and targets of one shape, [n, C, H, W] with white at 1: whole, or the centres."""
        sides = self.shapes[ids[0]][1:].tolist()
        rows, columns = (_centre(side, longest or side) for side in sides)
        crops = [[one[:, rows, columns] for one in self.pixels(index)] for index in ids.tolist()]
        return self.in_unit(crops)

    def line(self, index: int, reach: int, stride: int = 1) -> tuple[list[int], int]:
        """The rows of a plane's neighbours in this split, at most `reach` a side; and its place."""
        rows, place = self._whole_line(index)
        before, after = (
            list(islice(takewhile(self._members.__contains__, one), reach))
            for one in (rows[place::-stride][1:], rows[place::stride][1:])
        )
        return [*reversed(before), rows[place], *after], len(before)

    def first_in_line(self, index: int) -> int:
        return self._whole_line(index)[0][0]

    def _whole_line(self, index: int) -> tuple[range, int]:
        row = int(self.rows[index])
        owner = int(self.inputs.owners[row])
        first = int(np.searchsorted(self.inputs.owners, owner))
        planes, place = line_of(self.inputs.stacks[owner], row - first, self.axis)
        return range(first + planes.start, first + planes.stop, planes.step), place

    @cached_property
    def _members(self) -> set[int]:
        return set((self.rows if self.around is None else self.around).tolist())

    def windows(self, ids: Tensor, longest: int | None = None) -> Tensor:
        """Return the inputs with their neighbours, [n, depth·C, H, W]: whole, or central crops.

        If the centre of an image is masked, the crop is taken where it is not.
        """
        return to_unit(self._windows(self.inputs.part, ids, longest)).div_(self.levels[0].white)

    def window_masks(self, ids: Tensor, longest: int | None = None) -> Tensor:
        """Mark the pixels of `windows` that hold no measurement, and have been filled."""
        return torch.from_numpy(self._windows(self.inputs.unmeasured, ids, longest))

    def _windows(
        self, crop: Callable[[int, int, int, int], Pixels], ids: Tensor, longest: int | None
    ) -> Pixels:
        sides = self.inputs.shapes[self.rows[int(ids[0])], 1:].tolist()
        side = longest or max(sides)
        centre = [_centre(length, side).start for length in sides]
        found = []
        for line, place in (self.line(index, self.depth // 2) for index in ids.tolist()):
            top, left = self.inputs.measured_corner(line[place], side, centre)
            places = window(torch.tensor(place), len(line), self.depth).tolist()
            found.append(np.concatenate([crop(line[n], top, left, side) for n in places]))
        return np.stack(found)

    def in_unit(self, crops: list[list[Pixels]]) -> tuple[Tensor, Tensor]:
        inputs, targets = (to_unit(np.stack(side)) for side in zip(*crops, strict=True))
        return inputs.div_(self.levels[0].white), targets.div_(self.levels[1].white)

    def sample(self, most: int) -> Tensor:
        """The ids of an even sample."""
        count = min(most, len(self))
        return torch.arange(count) * len(self) // count

    def chunks(self) -> Iterator[Tensor]:
        """All ids, a few of one shape at a time."""
        shapes, kinds = np.unique(self.shapes, axis=0, return_inverse=True)
        for kind, shape in enumerate(shapes.tolist()):
            size = max(1, chunk_size(shape) // self.depth) if max(shape) <= 512 else 1
            yield from torch.from_numpy(np.flatnonzero(kinds.ravel() == kind)).split(size)

    def measure(self, function: Callable[[Tensor], Tensor]) -> Tensor:
        chunks = list(self.chunks())
        values = torch.cat([function(self.images(ids)[0]) for ids in chunks])
        return values[torch.cat(chunks).argsort()]

    def with_columns(self, columns: Columns) -> Self:
        return replace(self, columns={**self.columns, **columns})

    def subset(self, keep: Tensor) -> Self:
        columns = {name: values[keep.numpy()] for name, values in self.columns.items()}
        return replace(self, rows=self.rows[keep.numpy()], columns=columns)

    def fingerprint(self) -> str:
        """Changes with any pixel."""
        content = np.column_stack(
            [self.both_facts()["digest"], self.shapes.astype(np.uint64)]
        ).astype("<u8")
        return hashlib.sha256(content.tobytes()).hexdigest()[:32]


def _centre(side: int, longest: int) -> slice:
    start = max(0, side - longest) // 2
    return slice(start, start + longest)
