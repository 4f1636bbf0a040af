"""The dataset of restoration: inputs and their targets, to be cut into patches or scored whole."""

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
from scotopic.tasks.restore.windows import planes_in_line, window

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True, eq=False)
class Pairs:
    """A split of N decoded inputs and their targets.

    `rows` selects the split's planes from `inputs` and `targets`, which several splits may share.
    An `index` or `ids` counts within the split, from 0 to N − 1. For images without targets,
    `targets` is the same object as `inputs`.
    """

    inputs: Planes
    targets: Planes
    rows: NDArray[np.intp]
    columns: Columns
    # The white levels of the inputs and of the targets.
    levels: tuple[Levels, Levels] = (Levels(), Levels())
    black: float = 0  # The inputs' black level, in units where white is 1.
    depth: int = 1  # The number of planes in a window: one plane and its neighbours.
    axis: str = ""  # The letter of the axis along which the neighbours lie.
    # The rows that may serve as neighbours. By default, only `rows` may.
    around: NDArray[np.intp] | None = None

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def classes(self) -> tuple[str, ...]:
        """Return a single class, because splitting and grouping expect labelled images."""
        return ("all",)

    @property
    def labels(self) -> Tensor:
        """Return the label 0 for every image. See `classes`."""
        return torch.zeros(len(self), dtype=torch.long)

    @property
    def origin(self) -> object:
        """Return an object that is shared by all splits that were cut from the same planes."""
        return self.inputs.facts

    @property
    def paired(self) -> bool:
        """Return whether the images have separate targets."""
        return self.targets is not self.inputs

    @property
    def sides(self) -> tuple[Planes, Planes]:
        """Return the planes of the inputs and those of the targets."""
        return self.inputs, self.targets

    @property
    def shapes(self) -> NDArray[Any]:
        """Return each image's channels, height and width, as [N, 3]."""
        return self.inputs.shapes[self.rows]

    @property
    def shape(self) -> tuple[int, int, int]:
        """Return the median channel count, height and width of the images."""
        channels, height, width = np.median(self.shapes, 0).round().astype(int).tolist()
        return channels, height, width

    @property
    def facts(self) -> NDArray[Any]:
        """Return each target's hash and pixel statistics, as [N] records of type `FACTS`."""
        return self.targets.facts[self.rows]

    @property
    def ids(self) -> NDArray[np.uint64]:
        """Return a hash [N] that identifies each pair by its pixels."""
        return ids_of(self.both_facts())

    def paths(self) -> list[str]:
        """Return the inputs' paths, or [] if the first input's name is not that of a file."""
        names = list(map(self.name, range(len(self))))
        return names if os.path.isfile(names[0]) else []  # noqa: PTH113

    def thumbnails(self) -> Tensor:
        """Return a square thumbnail of each target, for finding near-duplicates."""
        unfilled = replace(self.targets, masks=None)
        planes = (unfilled[row][None] for row in self.rows)
        return torch.cat([thumbnails(plane, square=True) for plane in planes])

    def previews(self, ids: NDArray[np.intp]) -> NDArray[np.float32]:
        """Return a small square preview image of each of the targets `ids`."""
        unfilled = replace(self.targets, masks=None)
        return np.concatenate([previews(unfilled[row][None]) for row in self.rows[ids]])

    def with_levels(self, levels: Sequence[Levels], whites: Sequence[NDArray[Any]]) -> Self:
        """Return these pairs with the white `levels` set, and each plane scaled to match them.

        `whites` holds each plane's own white level. Both arguments have an entry for the inputs,
        and a second for the targets if there are any.
        """
        sides = [
            side.in_units_of(side_levels.white, plane_whites)
            for side, side_levels, plane_whites in zip(self.sides, levels, whites, strict=False)
        ]
        return replace(self, inputs=sides[0], targets=sides[-1], levels=(levels[0], levels[-1]))

    def lit(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Split `inputs` into the light above the black level, clipped to 0..1, and the remainder.

        Corruptions are applied to the first part, and the remainder is then added back. Both have
        the shape of `inputs`, which must be scaled so that white is 1.
        """
        light = (inputs - self.black).clamp(0, 1)
        return light, inputs - light

    def both_facts(self) -> NDArray[Any]:
        """Return the hashes and pixel statistics of each input and its target, as [N, 2]."""
        return np.column_stack([side.facts[self.rows] for side in self.sides])

    def name(self, index: int) -> str:
        """Return the name of input `index`: its file, and its plane if that is in a stack."""
        return self.inputs.names[int(self.rows[index])]

    def names(self, chosen: NDArray[np.bool_]) -> list[str]:
        """Return the names of the inputs that the mask `chosen` selects, in reading order."""
        return [self.inputs.names[row] for row in np.sort(self.rows[chosen]).tolist()]

    def pixels(self, index: int) -> tuple[Pixels, Pixels]:
        """Return the whole input and target [C, H, W] of pair `index`, not yet divided by white."""
        return self.inputs[self.rows[index]], self.targets[self.rows[index]]

    def images(self, ids: Tensor, longest: int | None = None) -> tuple[Tensor, Tensor]:
        """Return the inputs and the targets `ids`, each [n, C, H, W] and scaled so that white is 1.

        The images must have one shape. With `longest`, they are cropped centrally to at most that
        many pixels each way.
        """
        sides = self.shapes[ids[0]][1:].tolist()
        rows, columns = (_centre(side, longest or side) for side in sides)
        crops = [
            [plane[:, rows, columns] for plane in self.pixels(index)] for index in ids.tolist()
        ]
        return self.in_unit(crops)

    def line(self, index: int, reach: int, stride: int = 1) -> tuple[list[int], int]:
        """Find the neighbours of plane `index` along `axis`, and return them with its position.

        The list holds the plane and its neighbours in order, as indices into `inputs`. Up to
        `reach` neighbours are taken on each side, `stride` planes apart. They end at the first
        plane that is not in this split, or in `around` if that is set.
        """
        rows, place = self._whole_line(index)
        before, after = (
            list(islice(takewhile(self._members.__contains__, direction), reach))
            for direction in (rows[place::-stride][1:], rows[place::stride][1:])
        )
        return [*reversed(before), rows[place], *after], len(before)

    def first_in_line(self, index: int) -> int:
        """Return the index in `inputs` of the first plane of the series that holds plane `index`.

        A series, or line, is the planes of a stack along `axis`. The result identifies it.
        """
        return self._whole_line(index)[0][0]

    def _whole_line(self, index: int) -> tuple[range, int]:
        """Return all planes of the series along `axis` that holds plane `index`, and its position.

        The planes are given as indices into `inputs`, whether or not they are in this split.
        """
        row = int(self.rows[index])
        owner = int(self.inputs.owners[row])
        first = int(np.searchsorted(self.inputs.owners, owner))
        planes, place = planes_in_line(self.inputs.stacks[owner], row - first, self.axis)
        return range(first + planes.start, first + planes.stop, planes.step), place

    @cached_property
    def _members(self) -> set[int]:
        """Return the set of rows that may serve as neighbours."""
        return set((self.rows if self.around is None else self.around).tolist())

    def windows(self, ids: Tensor, longest: int | None = None) -> Tensor:
        """Return the inputs `ids` with their neighbouring planes, as [n, depth·C, H, W].

        They are scaled so that white is 1. With `longest`, they are cropped centrally to at most
        that many pixels each way. If the centre of an image is masked, the crop is taken where it
        is not.
        """
        return to_unit(self._windows(self.inputs.part, ids, longest)).div_(self.levels[0].white)

    def window_masks(self, ids: Tensor, longest: int | None = None) -> Tensor:
        """Return a mask of the unmeasured pixels that `windows(ids, longest)` has filled."""
        return torch.from_numpy(self._windows(self.inputs.unmeasured, ids, longest))

    def _windows(
        self, crop: Callable[[int, int, int, int], Pixels], ids: Tensor, longest: int | None
    ) -> Pixels:
        """Stack the result of `crop(row, top, left, side)` for every plane of each window."""
        sides = self.inputs.shapes[self.rows[int(ids[0])], 1:].tolist()
        side = longest or max(sides)
        centre = [_centre(length, side).start for length in sides]
        windows = []
        for line, place in (self.line(index, self.depth // 2) for index in ids.tolist()):
            top, left = self.inputs.measured_corner(line[place], side, centre)
            places = window(torch.tensor(place), len(line), self.depth).tolist()
            windows.append(np.concatenate([crop(line[n], top, left, side) for n in places]))
        return np.stack(windows)

    def in_unit(self, crops: list[list[Pixels]]) -> tuple[Tensor, Tensor]:
        """Stack [input, target] `crops` into inputs and targets, scaled so that white is 1."""
        inputs, targets = (to_unit(np.stack(side)) for side in zip(*crops, strict=True))
        return inputs.div_(self.levels[0].white), targets.div_(self.levels[1].white)

    def sample(self, most: int) -> Tensor:
        """Return the ids of an evenly spaced sample of at most `most` pairs."""
        count = min(most, len(self))
        return torch.arange(count) * len(self) // count

    def chunks(self) -> Iterator[Tensor]:
        """Yield all ids in small chunks, in each of which the images have the same shape."""
        shapes, kinds = np.unique(self.shapes, axis=0, return_inverse=True)
        for kind, shape in enumerate(shapes.tolist()):
            size = max(1, chunk_size(shape) // self.depth) if max(shape) <= 512 else 1
            yield from torch.from_numpy(np.flatnonzero(kinds.ravel() == kind)).split(size)

    def measure(self, function: Callable[[Tensor], Tensor]) -> Tensor:
        """Apply `function` to all inputs in batches, and return its result for each, in order.

        It gets images [n, C, H, W] that are scaled so that white is 1.
        """
        chunks = list(self.chunks())
        values = torch.cat([function(self.images(ids)[0]) for ids in chunks])
        return values[torch.cat(chunks).argsort()]

    def with_columns(self, columns: Columns) -> Self:
        """Return these pairs with the metadata `columns` added or replaced."""
        return replace(self, columns={**self.columns, **columns})

    def subset(self, keep: Tensor) -> Self:
        """Return the pairs that `keep` selects, with their metadata."""
        columns = {name: values[keep.numpy()] for name, values in self.columns.items()}
        return replace(self, rows=self.rows[keep.numpy()], columns=columns)

    def fingerprint(self) -> str:
        """Return a hash of the split that changes if any pixel or image shape does."""
        content = np.column_stack(
            [self.both_facts()["digest"], self.shapes.astype(np.uint64)]
        ).astype("<u8")
        return hashlib.sha256(content.tobytes()).hexdigest()[:32]


def _centre(side: int, longest: int) -> slice:
    """Return the slice of the central `longest` pixels along an axis of `side` pixels."""
    start = max(0, side - longest) // 2
    return slice(start, start + longest)
