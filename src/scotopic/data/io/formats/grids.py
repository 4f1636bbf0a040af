"""Divide the planes that were recorded into complete grids.

An acquisition that stopped early, or that skipped a channel at some depths, leaves gaps in its
grid of planes. Libraries fill such gaps with zeros, which must not be taken for measurements.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Collection, Sequence

Place = tuple[int, ...]  # A plane's index along each axis.
Grid = tuple[Sequence[int], ...]  # For each axis, the indices that the grid covers.


def complete_grids(places: Collection[Place]) -> list[Grid]:
    """Partition the recorded plane indices `places` into a few grids without gaps, largest first.

    A grid lists indices for each axis, and contains every combination of them.
    """
    if not places:
        return []
    whole = tuple(tuple(sorted(set(indices))) for indices in zip(*places, strict=True))
    if _size(whole) == len(places):
        return [whole]
    divisions = [
        sorted(_divided_along(places, axis), key=_size, reverse=True)
        for axis, indices in enumerate(whole)
        if len(indices) > 1
    ]
    return min(divisions, key=lambda grids: (len(grids), -_size(grids[0])))


def stride_of(indices: Sequence[int]) -> int:
    """Return the distance between a grid's indices along one axis, or 0 if it varies."""
    strides = {later - earlier for earlier, later in itertools.pairwise(indices)} or {1}
    return strides.pop() if len(strides) == 1 else 0


def _size(grid: Grid) -> int:
    """Return the number of planes in `grid`."""
    return math.prod(map(len, grid))


def _divided_along(places: Collection[Place], axis: int) -> list[Grid]:
    """Partition `places` into grids, joining the indices along `axis` that have the same planes."""
    recorded_at: defaultdict[int, set[Place]] = defaultdict(set)
    for place in places:
        recorded_at[place[axis]].add(place[:axis] + place[axis + 1 :])
    indices_with: defaultdict[frozenset[Place], list[int]] = defaultdict(list)
    for index in sorted(recorded_at):
        indices_with[frozenset(recorded_at[index])].append(index)
    return [
        (*grid[:axis], tuple(indices), *grid[axis:])
        for recorded, indices in indices_with.items()
        for grid in complete_grids(recorded)
    ]
